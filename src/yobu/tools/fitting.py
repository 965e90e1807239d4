"""Cuts a run's results to what the model's context can hold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from yobu.request import Request
from yobu.vocabulary import Vocabulary

# Few tokens are longer than this, so more of a result than this many characters a token need not be tokenised.
_CHARACTERS_PER_TOKEN = 16
_SHARE = 3 / 4  # of the room that the rest of the conversation leaves; the remainder is for the answer
_NOTICE = 80  # characters in the line that says what was cut


@dataclass(frozen=True)
class Fitter:
    vocabulary: Vocabulary
    context: int
    prompt_size: Callable[[Request], int]

    def fit(self, request: Request, results: Mapping[str, str]) -> Request:
        """The request with these results, by their calls' ids. An earlier one shrinks again when later ones need it."""
        texts = list(results.values())

        def showing(shown: Sequence[str]) -> Request:
            by_id = dict(zip(results, shown, strict=True))
            return replace(
                request, messages=tuple(replace(m, content=by_id.get(m.call_id, m.content)) for m in request.messages)
            )

        bare = self.prompt_size(showing([""] * len(texts)))
        room = allowed = int(max(self.context - bare, 0) * _SHARE)
        fitted = showing(_cut(texts, room, self.vocabulary))
        # Notices take room too, and a template may escape a result to several times its length.
        while room and (taken := self.prompt_size(fitted) - bare) > allowed:
            room = min(room * allowed // taken, room * 9 // 10)
            fitted = showing(_cut(texts, room, self.vocabulary))
        return fitted


def _cut(texts: Sequence[str], room: int, vocabulary: Vocabulary) -> list[str]:
    """The texts in `room` tokens. Short ones stay whole; long ones share what is left, and say that they were cut."""
    fitted = list(texts)
    for done, index in enumerate(sorted(range(len(texts)), key=lambda index: len(texts[index]))):
        text, share = texts[index], room // (len(texts) - done)
        head = text[: share * _CHARACTERS_PER_TOKEN]
        tokens = vocabulary.encode_plain(head, False)
        if len(tokens) > share:
            head = vocabulary.decode(tokens[:share]).rstrip("\ufffd")
        if len(head) + _NOTICE < len(text):
            fitted[index] = f"{head}\n[Cut off: this is only the first {len(head):,} of {len(text):,} characters.]"
        room -= min(len(tokens), share)
    return fitted
