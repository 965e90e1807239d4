"""Every word that yobu itself writes into a prompt, for templates that do not show tools or results themselves."""

import json
from collections.abc import Iterator, Sequence

from yobu.messages import Call, Message
from yobu.prompt.listing import list_tools
from yobu.prompt.profile import PromptStyle
from yobu.request import JsonForm, Request, Schema, ToolSpec
from yobu.schema.forms import with_forms
from yobu.syntax.family import Family

# From the model card of HuggingFaceTB/SmolLM2-1.7B-Instruct (Apache-2.0), which the model was trained on. With the
# tools at its end, all the fixed words could be cached, but fewer calls are right.
SMOLLM2_PROMPT = """\
You are an expert in composing functions. You are given a question and a set of possible functions.\x20
Based on the question, you will need to make one or more function/tool calls to achieve the purpose.\x20
If none of the functions can be used, point it out and refuse to answer.\x20
If the given question lacks the parameters required by the function, also point it out.

$tools

The output MUST strictly adhere to the following format, and NO other text MUST be included.
The example format is as follows. Please make sure the parameter type is correct. \
If no function call is needed, please make the tool calls an empty list '[]'.
<tool_call>[
{"name": "func_name1", "arguments": {"argument1": "value1", "argument2": "value2"}},
... (more tool calls as required)
]</tool_call>"""

# A model with no tool training learns more from examples than from rules.
_GENERIC = """\
You can call tools. Call a tool once for each thing that the user asks for, with the values that the user gave. \
If no tool fits, or you have the results, answer in plain text.

Here are examples, with other tools:
<tools>
find_room: Find a free meeting room.
- building (string): The building.
- seats (integer): How many seats.
- floor (integer, optional): The floor.
order_lunch: Order lunch.
- dish (string): The dish.
- size (string, optional, one of ["small", "large"]): The portion.
</tools>

User: Find a room for 6 in North Hall and one for 12 in the Annex, and order a large curry.
Assistant: {several}

User: Who designed North Hall?
Assistant: I do not know who designed it.

User: I'd like noodles for lunch.
Assistant: {one}

$tools"""
_SEVERAL = (
    Call("find_room", {"building": "North Hall", "seats": 6}),
    Call("find_room", {"building": "Annex", "seats": 12}),
    Call("order_lunch", {"dish": "curry", "size": "large"}),
)
_ONE = (Call("order_lunch", {"dish": "noodles"}),)

_SHORT_QUESTION = 200  # characters


def system_text(style: PromptStyle, family: Family, tools: Sequence[ToolSpec], system: str, in_words: bool) -> str:
    """The system message that shows `tools`, with the user's own `system` text, which may be empty."""
    examples = {"several": family.write(_SEVERAL), "one": family.write(_ONE)}
    rules = SMOLLM2_PROMPT if style == "smollm2" else _GENERIC.format(**examples)
    if in_words:  # what follows the tools forbids words
        rules = "".join(rules.partition("$tools")[:2])
    shown = rules.replace("$tools", f"You have access to the following tools:\n<tools>\n{list_tools(tools)}\n</tools>")
    return f"{shown}\n\n{system}" if system else shown


def results_text(results: Sequence[tuple[str, str]]) -> str:
    """The user message that shows one turn's results, each a tool's name and what it returned.

    Plain words: shown results in tags, a model that was never trained on them writes the tags itself.
    """
    return "\n".join(f"{name or 'The tool'} returned: {content}" for name, content in results)


def with_schema(messages: Sequence[Message], schema: Schema) -> Sequence[Message]:
    """A grammar cannot tell the model what the fields mean. The schema goes first, where the prefix cache finds it."""
    text = json.dumps(schema, ensure_ascii=False)
    shown = json.dumps(with_forms(schema), ensure_ascii=False)
    if shown == text and any(message.role == "system" and text in message.content for message in messages):
        return messages
    return [Message("system", f"Answer with JSON of this schema: {shown}"), *messages]


def with_cues(request: Request) -> Iterator[Message]:
    """For a model whose prompt forbids plain text. It answers from results only on a cue.

    Its past answers are quoted in the user's turns. Left in its own, they would teach it to talk instead of calling.
    """
    for message in request.messages:
        is_answer = message.role == "assistant" and not message.calls
        yield Message("user", f"(You answered: {message.content})") if is_answer else message
    if request.choice == "none" and not isinstance(request.form, JsonForm):
        yield _cue(request.question)


def _cue(question: str) -> Message:
    """It ends with something to answer. Left with only an instruction, the model would promise the user to obey it."""
    if 0 < len(question) <= _SHORT_QUESTION:  # repeating it keeps the answer in the user's language
        return Message("user", f"With this information, reply in plain words to: {question}")
    return Message("user", "What is the outcome, and the answer to my question?")
