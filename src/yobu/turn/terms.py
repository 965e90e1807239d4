"""Text as terms to match, in languages with spaces and without."""

import re
import unicodedata

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"([{_UNSPACED}]+)|([A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z{_UNSPACED}]+)")


def terms(text: str) -> tuple[str, ...]:
    """Japanese, Chinese and Korean go by pairs of characters; other words by their first letters, as a crude stem."""
    found: list[str] = []
    for unspaced, word in _WORD.findall(unicodedata.normalize("NFKC", text)):
        pairs = (unspaced[at : at + 2] for at in range(max(1, len(unspaced) - 1)))
        found += pairs if unspaced else [word.casefold().removesuffix("s")[:6]]
    return tuple(found)
