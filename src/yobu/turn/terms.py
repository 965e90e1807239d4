"""Text as terms to match, in languages with spaces and without."""

import re
import unicodedata

from yobu.request import Request

LONGEST = 4000  # characters of a message that are looked at; the drafts that copy see all of it

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"([{_UNSPACED}]+)|([A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z{_UNSPACED}]+)")


def terms(text: str) -> tuple[str, ...]:
    """Japanese, Chinese and Korean go by pairs of characters; other words by their first letters, as a crude stem."""
    found: list[str] = []
    for unspaced, word in _WORD.findall(unicodedata.normalize("NFKC", text)):
        pairs = (unspaced[at : at + 2] for at in range(max(1, len(unspaced) - 1)))
        found += pairs if unspaced else [word.casefold().removesuffix("s")[:6]]
    return tuple(found)


def asked_in(request: Request) -> set[str]:
    return set(terms(request.question[-LONGEST:]))


def said_in(request: Request) -> set[str]:
    """The terms of the latest messages, whoever wrote them."""
    return set(terms(" ".join(message.content[-LONGEST:] for message in request.messages[-8:])))
