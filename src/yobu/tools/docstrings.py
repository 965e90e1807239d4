"""A docstring as a tool's description and its parameters' notes. Nothing that the author wrote is left out."""

import re
from collections.abc import Iterable

import docstring_parser

_INDENTED = r"(?:\n*^[ \t]+.*\n)"


def read_docstring(text: str, names: Iterable[str]) -> tuple[str, dict[str, str]]:
    """docstring_parser drops text that follows a section, so it is given only the sections on parameters."""
    name = rf"\**(?:{'|'.join(names) or '(?!)'})\b"
    google = rf"^(?:Args|Arguments|Parameters|Params):[ \t]*\n(?:{_INDENTED}|\n*^{name}(?: \(.*\))?:.*\n)+"
    numpy = rf"^Parameters\n-+\n(?:\n*^(?:{name}(?:, *[*\w]+)*(?: ?:.*)?|[*\w]+ : .*)\n{_INDENTED}*)+"
    sphinx = rf"(?:^[:@](?:param|parameter|arg|argument|type) .*\n{_INDENTED}*)+"
    notes: dict[str, str] = {}

    def take(section: re.Match[str]) -> str:
        lines = section[0]
        if section["google"] and re.search(rf"^{name}", lines, re.MULTILINE):  # as under a heading on the first line
            lines = lines.replace("\n", "\n    ")
        parameters = docstring_parser.parse(f"Summary.\n\n{lines}").params
        for each in parameters:
            for key in each.arg_name.split(","):
                notes[key.strip("* ")] = " ".join((each.description or "").split())
        return "" if parameters else section[0]

    rest = re.sub(f"(?P<google>{google})|{numpy}|{sphinx}", take, f"{text}\n", flags=re.MULTILINE)
    return re.sub(r"\n{3,}", "\n\n", rest).strip(), notes
