"""A docstring as a tool's description and its parameters' notes. Nothing that the author wrote is left out."""

import re

import docstring_parser

_PARAMETERS = re.compile(
    "|".join(
        [
            r"^(?:Args|Arguments|Parameters|Params):[ \t]*\n(?:\n*^[ \t]+.*\n)+",  # Google
            r"^Parameters\n-+\n(?:\n*^[*\w, ]+(?::.*)?\n(?!-+\n)(?:\n*^[ \t]+.*\n)*)+",  # NumPy
            r"(?:^[:@](?:param|parameter|arg|argument|type) .*\n(?:\n*^[ \t]+.*\n)*)+",  # Sphinx and Epydoc
        ]
    ),
    re.MULTILINE,
)


def read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """docstring_parser drops text that follows a section, so it is given only the sections on parameters."""
    notes: dict[str, str] = {}

    def take(section: re.Match[str]) -> str:
        parameters = docstring_parser.parse(f"Summary.\n\n{section[0]}").params
        for each in parameters:
            for name in each.arg_name.split(","):
                notes[name.strip("* ")] = " ".join((each.description or "").split())
        return "" if parameters or section[0][1:].startswith("type") else section[0]

    # Python takes away the indentation that follows a heading on the first line.
    text = re.sub(r"\AArgs:\n((?:.+\n)+)", lambda found: "Args:\n" + re.sub("(?m)^(?=.)", "  ", found[1]), f"{text}\n")
    return re.sub(r"\n{3,}", "\n\n", _PARAMETERS.sub(take, text)).strip(), notes
