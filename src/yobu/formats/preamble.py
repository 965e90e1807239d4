"""Every word that yobu itself writes into a prompt, for templates that do not show tools or results themselves."""

import json
from collections.abc import Sequence

from yobu.formats.family import Family
from yobu.messages import Call
from yobu.request import ToolSpec

# From the model card of HuggingFaceTB/SmolLM2-1.7B-Instruct (Apache-2.0), which the model was trained on.
_SMOLLM2 = """\
You are an expert in composing functions. You are given a question and a set of possible functions.\x20
Based on the question, you will need to make one or more function/tool calls to achieve the purpose.\x20
If none of the functions can be used, point it out and refuse to answer.\x20
If the given question lacks the parameters required by the function, also point it out.

You have access to the following tools:
<tools>$tools</tools>

The output MUST strictly adhere to the following format, and NO other text MUST be included.
The example format is as follows. Please make sure the parameter type is correct. \
If no function call is needed, please make the tool calls an empty list '[]'.
<tool_call>[
{"name": "func_name1", "arguments": {"argument1": "value1", "argument2": "value2"}},
... (more tool calls as required)
]</tool_call>"""

_GENERIC = """\
You can call these tools:
<tools>
{tools}
</tools>

To call a tool, reply in this form:
{example}

If no tool is needed, or you have the results, answer in plain text."""


def system_text(family: Family, tools: Sequence[ToolSpec], system: str) -> str:
    """The system message that shows `tools`, with the user's own `system` text, which may be empty."""
    if family.preamble == "smollm2":
        shown = _SMOLLM2.replace("$tools", json.dumps([tool.to_dict() for tool in tools], ensure_ascii=False))
    else:
        listed = "\n".join(json.dumps(tool.to_dict()["function"], ensure_ascii=False) for tool in tools)
        shown = _GENERIC.format(tools=listed, example=family.write([Call("tool_name", {"argument": "value"})]))
    return f"{system}\n\n{shown}" if system else shown


def results_text(family: Family, results: Sequence[tuple[str, str]]) -> str:
    """The user message that shows one turn's results, each a tool's name and what it returned."""
    return "\n".join(f"<tool_response>{content}</tool_response>" for _, content in results)
