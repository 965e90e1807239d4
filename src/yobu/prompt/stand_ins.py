"""Templates for models that come without one."""

from yobu.syntax.family import Family
from yobu.vocabulary import Vocabulary

_CHATML = """\
{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content }}<|im_end|>
{% endfor %}<|im_start|>assistant
{{ "" }}"""

_PLAIN = """\
{% for message in messages %}{{ message.role | capitalize }}: {{ message.content }}
{%- if message.role == "assistant" %}{{ eos_token }}{% endif %}


{% endfor %}Assistant:"""

# The layout that NexusRaven-V2's model card gives: Python signatures with docstrings, then the query.
_NEXUSRAVEN = '''\
{% set types = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "array": "list",
                "object": "dict"} %}
{% for tool in tools or [] %}
{% set parameters = tool.function.parameters %}
{% set properties = parameters.get("properties", {}) %}
Function:
def {{ tool.function.name }}(
{%- for key, schema in properties.items() %}
{{ key }}{{ ": " ~ types[schema.type] if schema.type is string and schema.type in types }}
{{- " = " ~ (schema.default | pprint if "default" in schema else "None") if key not in parameters.get("required", []) }}
{{- ", " if not loop.last }}
{%- endfor %}):
    """
    {{ tool.function.description }}
{% for key, schema in properties.items() %}
{% if loop.first %}

    Args:
{% endif %}
{% set rules = dict(schema.items() | rejectattr("0", "in", ["type", "description", "default", "title"])) %}
    {{ key }}: {{ schema.description }}{{ " " ~ rules | tojson if rules }}
{% endfor %}
{% if "$defs" in parameters %}

    Types: {{ parameters["$defs"] | tojson }}
{% endif %}
    """

{% endfor %}
{% for message in messages %}
{% if message.role == "user" %}
User Query: {{ message.content }}<human_end>
{% else %}
{{ message.content }}

{% endif %}
{% endfor %}
'''


def stand_in_template(vocabulary: Vocabulary, family: Family | None) -> str:
    start = "{{ bos_token }}" if vocabulary.add_bos else ""
    if (family and family.name == "nexusraven") or "<human_end>" in vocabulary.controls:
        return start + _NEXUSRAVEN
    return start + (_CHATML if "<|im_start|>" in vocabulary.controls else _PLAIN)
