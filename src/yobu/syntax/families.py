"""The families, as data. Where several records read a template's probe call, the first one wins."""

from dataclasses import replace

from yobu.errors import LoadError
from yobu.syntax.codecs import JsonObject, Keywords, Tagged
from yobu.syntax.dialect import LOOSE_JSON, PYTHON, PYTHON_REPR, Dialect
from yobu.syntax.family import Family, Markers

# A template that has one of these closing markers belongs to a model that reasons between the pair.
REASONING_MARKERS = (
    Markers("<think>", "</think>"),
    Markers("<seed:think>", "</seed:think>"),
    Markers("<mm:think>", "</mm:think>"),
    Markers("[THINK]", "[/THINK]"),
    Markers("Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]"),
)

_OBJECT = '{"name": "$name", "arguments": $arguments}'
_OBJECT_WITH_ID = '{"name": "$name", "arguments": $arguments, "id": "$id"}'
_LLAMA_OBJECT = '{"name": "$name", "parameters": $arguments}'
_PYTHON_CALL = "$name($arguments)"
_GEMMA = Dialect(",", ":", constants=LOOSE_JSON.constants, delimiter='<|"|>')


def _listed(name: str, before: str, after: str = "", call: str = _OBJECT) -> Family:
    """A family whose calls make up one list."""
    return Family(name, call, open=f"{before}[", separator=", ", close=f"]{after}", anchored=not before)


def _deepseek_markup(name: str, section: str) -> Family:
    return Family(
        name,
        '<｜DSML｜invoke name="$name">\n$arguments</｜DSML｜invoke>\n',
        Tagged('<｜DSML｜parameter name="', '" string="false">', "</｜DSML｜parameter>\n", '" string="true">'),
        open=f"<｜DSML｜{section}>\n",
        close=f"</｜DSML｜{section}>",
    )


_HERMES = Family("hermes", f"<tool_call>\n{_OBJECT}\n</tool_call>", separator="\n")
_COMMAND_R = Family(
    "command-r",
    '{"tool_call_id": "$index", "tool_name": "$name", "parameters": $arguments}',
    open="<|START_ACTION|>[\n    ",
    separator=",\n    ",
    close="\n]<|END_ACTION|>",
    reasoning=Markers("<|START_THINKING|>", "<|END_THINKING|>"),
    answer=Markers("<|START_RESPONSE|>", "<|END_RESPONSE|>"),
)

_JSON_FAMILIES = (
    _HERMES,
    replace(
        _listed("smollm2", "<tool_call>", "</tool_call>"),
        empty_list=True,
        fingerprints=("named SmolLM, trained by Hugging Face<|im_end|>",),
    ),
    replace(_HERMES, name="smollm3", fingerprints=("named SmolLM", "</think>")),
    _listed("mistral-nemo", "[TOOL_CALLS]", call=_OBJECT_WITH_ID),
    _listed("mistral-v3", "[TOOL_CALLS] ", call=_OBJECT_WITH_ID),
    Family("mistral-small", "[TOOL_CALLS]$name[CALL_ID]$id[ARGS]$arguments"),
    Family("mistral", "[TOOL_CALLS]$name[ARGS]$arguments"),
    Family(
        "deepseek-r1",
        "<｜tool▁call▁begin｜>function<｜tool▁sep｜>$name\n```json\n$arguments\n```<｜tool▁call▁end｜>",
        open="<｜tool▁calls▁begin｜>",
        separator="\n",
        close="<｜tool▁calls▁end｜>",
        fingerprints=("<｜tool▁sep｜>", "```json"),
    ),
    Family(
        "deepseek-v3.1",
        "<｜tool▁call▁begin｜>$name<｜tool▁sep｜>$arguments<｜tool▁call▁end｜>",
        open="<｜tool▁calls▁begin｜>",
        close="<｜tool▁calls▁end｜>",
    ),
    Family(
        "kimi-k2",
        "<|tool_call_begin|>functions.$name:$index<|tool_call_argument_begin|>$arguments<|tool_call_end|>",
        open="<|tool_calls_section_begin|>",
        close="<|tool_calls_section_end|>",
        history_id="functions.$name:$index",
    ),
    Family(
        "gpt-oss",  # its template puts the recipient before the channel, but the model puts it after
        "<|channel|>commentary to=functions.$name <|constrain|>json<|message|>$arguments",
        JsonObject(Dialect(",", ":")),
        separator=None,
        reasoning=Markers("<|channel|>analysis<|message|>", "<|end|><|start|>assistant"),
        answer=Markers("<|channel|>final<|message|>", ""),
        fingerprints=("<|channel|>commentary", "<|call|>"),
    ),
    _COMMAND_R,
    replace(_COMMAND_R, name="cohere2-moe", answer=Markers("<|START_TEXT|>", "<|END_TEXT|>")),
    Family(
        "command-r-plus",
        '{"tool_name": "$name", "parameters": $arguments}',
        open="Action:\n```json\n[",
        separator=", ",
        close="]\n```",
    ),
    Family("functionary-v3.1", "<function=$name>$arguments</function>"),
    Family("functionary-v3.2", ">>>$name\n$arguments", answer=Markers(">>>all\n", "")),
    _listed("nemotron", "<TOOLCALL>", "</TOOLCALL>"),
    _listed("apriel", "<tool_calls>", "</tool_calls>", _OBJECT_WITH_ID),
    _listed("hunyuan", "<tool_calls>", "</tool_calls>"),
    Family("minimax-m1", _OBJECT, open="<tool_calls>\n", separator="\n", close="\n</tool_calls>"),
    replace(_listed("granite-3", "<|tool_call|>"), fingerprints=("<|start_of_role|>", "<|tool_call|>")),
    Family("granite-20b", f"<function_call> {_OBJECT}", separator=" "),
    replace(_listed("phi-4-mini", "<|tool_call|>", "<|/tool_call|>"), fingerprints=("<|tool|>", "<|/tool|>")),
    _listed("firefunction", "functools"),
    _listed("apertus", "<|tools_prefix|>", "<|tools_suffix|>", '{"$name": $arguments}'),
    Family("internlm2", f"<|action_start|><|plugin|>\n{_OBJECT}<|action_end|>"),
    Family("gigachat-3.1", f"<|function_call|>{_OBJECT}", separator=None),
    Family(
        "solar-open",
        "<|tool_call:begin|>$id<|tool_call:name|>$name<|tool_call:args|>$arguments<|tool_call:end|>",
        open="<|tool_calls|>",
        reasoning=Markers("<|think|>", "<|end|><|begin|>assistant"),
        answer=Markers("<|content|>", ""),
    ),
)

_TAGGED_FAMILIES = (
    Family(
        "qwen3-coder",
        "<tool_call>\n<function=$name>\n$arguments</function>\n</tool_call>",
        Tagged("<parameter=", ">\n", "\n</parameter>\n"),
        separator="\n",
    ),
    Family(
        "seed-oss",
        "<seed:tool_call>\n<function=$name>\n$arguments</function>\n</seed:tool_call>",
        Tagged("<parameter=", ">", "</parameter>\n", dialect=PYTHON_REPR),
        separator="\n",
    ),
    Family(
        "glm-4.5",
        "<tool_call>$name\n$arguments</tool_call>",
        Tagged("<arg_key>", "</arg_key>\n<arg_value>", "</arg_value>\n"),
        separator="\n",
    ),
    Family(
        "glm-4.7",
        "<tool_call>$name$arguments</tool_call>",
        Tagged("<arg_key>", "</arg_key><arg_value>", "</arg_value>"),
    ),
    Family(
        "hy3",
        "<tool_call:opensource>$name<tool_sep:opensource>\n$arguments</tool_call:opensource>\n",
        Tagged("<arg_key:opensource>", "</arg_key:opensource>\n<arg_value:opensource>", "</arg_value:opensource>\n"),
        open="<tool_calls:opensource>\n",
        close="</tool_calls:opensource>",
        reasoning=Markers("<think:opensource>", "</think:opensource>"),
    ),
    Family(
        "minicpm5",
        '<function name="$name">$arguments</function>',
        Tagged('<param name="', '">', "</param>", dialect=PYTHON_REPR, cdata=True),
        separator="\n",
    ),
    Family(
        "minimax-m2",
        '<invoke name="$name">\n$arguments</invoke>\n',
        Tagged('<parameter name="', '">', "</parameter>\n"),
        open="<minimax:tool_call>\n",
        close="</minimax:tool_call>",
    ),
    _deepseek_markup("deepseek-v3.2", "function_calls"),
    _deepseek_markup("deepseek-v4", "tool_calls"),
)

_LITERAL_FAMILIES = (
    Family(
        "gemma-4",
        "<|tool_call>call:$name$arguments<tool_call|>",
        JsonObject(_GEMMA),
        reasoning=Markers("<|channel>thought", "<channel|>"),
    ),
    Family(
        "functiongemma",
        "<start_function_call>call:$name$arguments<end_function_call>",
        JsonObject(replace(_GEMMA, delimiter="<escape>")),
    ),
    replace(
        _listed("lfm2", "<|tool_call_start|>", "<|tool_call_end|>", _PYTHON_CALL),
        arguments=Keywords(PYTHON),
        fingerprints=("List of tools: ", "<|im_start|>"),
    ),
    Family(
        "minicpm3",
        _PYTHON_CALL,
        Keywords(PYTHON, commas=(",", ", ")),
        open="<|tool_call_start|>\n```python\n",
        separator="\n",
        close="\n```\n<|tool_call_end|>",
        text_last=True,
        reasoning=Markers("<|thought_start|>", "<|thought_end|>"),
    ),
    Family(
        "nexusraven",
        _PYTHON_CALL,
        Keywords(PYTHON_REPR),
        open="Call: ",
        separator="; ",
        close="<bot_end>",
        nests=True,
        fingerprints=("<human_end>",),
    ),
    Family("olmo-3", _PYTHON_CALL, Keywords(PYTHON), "<function_calls>", "\n", "</function_calls>"),
)

# These have no marker, so they come last: another family's call may contain one of theirs.
_BARE_FAMILIES = (
    Family("llama-4", _LLAMA_OBJECT, anchored=True),
    Family("llama-3", _LLAMA_OBJECT, separator=None, anchored=True),
    _listed("xlam", ""),
    replace(_listed("pythonic", "", call=_PYTHON_CALL), arguments=Keywords(PYTHON)),
)

GENERIC = replace(_HERMES, name="generic")  # for models with no tool training

FAMILIES = {
    family.name: family for family in (*_JSON_FAMILIES, *_TAGGED_FAMILIES, *_LITERAL_FAMILIES, *_BARE_FAMILIES, GENERIC)
}


def family_named(name: str) -> Family:
    if name not in FAMILIES:
        raise LoadError(f"Unknown format {name!r}; use one of {', '.join(sorted(FAMILIES))}.")
    return FAMILIES[name]
