"""`yobu inspect`: what the model is shown, and what it is held to."""

# ruff: noqa: B008  (the option groups are frozen)

from yobu.cli.options import GenerationOptions, ModelOptions, ToolOptions
from yobu.cli.terminal import reserved_stdout
from yobu.printable import printable
from yobu.texts import read_argument


def inspect(
    model: str | None = None,
    question: str = "Hello.",
    /,
    *,
    tools: ToolOptions = ToolOptions(),
    generation: GenerationOptions = GenerationOptions(),
    loading: ModelOptions = ModelOptions(),
) -> None:
    """Show a model's format and profile, the exact prompt, the grammar, and what the grammar cannot enforce.

    Args:
        model: A Hugging Face id, a folder, a .gguf file, REPO:QUANT or a server's URL.
        question: The question to put in the prompt.
    """
    from yobu.cli.session import open_tools
    from yobu.messages import read_messages
    from yobu.options import make_request
    from yobu.turn.planning import Planner

    question = read_argument(question, "The question")
    with reserved_stdout() as output, open_tools(tools) as (listed, _), loading.load(model) as loaded:
        messages = read_messages([*tools.opening(), {"role": "user", "content": question}])
        request = make_request(tools.keywords() | generation.keywords(), listed, messages=messages, nested=True)
        context = loaded.generator.context
        planned = Planner(loaded.format, loaded.generator).first(request)
        shown = ", ".join(tool.name for tool in planned.request.tools)
        unenforced = [f"{name}: {each}" for name, listed in planned.grammar.unenforced.items() for each in listed]
        sections = {
            "Format": loaded.format.family.name,
            "Profile": "\n".join(f"{name}: {value}" for name, value in vars(loaded.format.profile).items()),
            f"Tools shown ({len(planned.request.tools)} of {len(listed)})": shown,
            f"Prompt ({len(planned.prompt.tokens):,} of {context:,} tokens)": planned.prompt.text,
            "Grammar": planned.grammar.lark,
            "Checked after generation, as the grammar cannot enforce it": "\n".join(unenforced),
        }
        print(
            printable("\n\n".join(f"── {title} ──\n{body or 'None.'}" for title, body in sections.items())), file=output
        )
