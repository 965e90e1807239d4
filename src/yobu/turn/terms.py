"""Text as terms to match, in languages with spaces and without."""

import re
import unicodedata

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"([{_UNSPACED}]+)|([A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z{_UNSPACED}]+)")
_ACCENT = re.compile("[\u0300-\u036f]")
_STEM = 6  # letters


def unaccented(text: str) -> str:
    """José as Jose, and full-width letters and digits as plain ones."""
    return (
        text if text.isascii() else unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    )


def terms(text: str) -> tuple[str, ...]:
    """Japanese, Chinese and Korean go by pairs of characters; other words by their first letters, as a crude stem."""
    found: list[str] = []
    for unspaced, word in _WORD.findall(unaccented(text)):
        if unspaced:
            found += (unspaced[at : at + 2] for at in range(max(1, len(unspaced) - 1)))
        elif stem := word.casefold().removesuffix("s")[:_STEM]:
            found.append(stem)
    return tuple(found)
