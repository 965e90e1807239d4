"""Text that a terminal shows and does not obey."""

import re
from typing import Any

from yobu import exact

# Controls could repaint the screen or fake an approval prompt; bidirectional overrides could reorder one.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The escapes are JSON's, so JSON keeps its meaning."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def json_line(value: Any) -> str:
    line = printable(exact.dumps(value))
    return line.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")  # some readers split lines at these
