"""Has the model put a question into the words that tools are described in, so that search can find them.

Asked to pick from a list of names, a small model does far worse than it does at translating and naming.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from weakref import WeakKeyDictionary

from yobu.cache import Cache
from yobu.events import Token
from yobu.format import Format
from yobu.messages import Message
from yobu.request import RegexForm, Request, Sampling
from yobu.turn.terms import terms

_TASK = (
    "Translate each request into English, name a function that would serve it, "
    "and give keywords for finding that function."
)
_LABELS = ("English: ", "\nFunction: ", "\nKeywords: ")
_FORMS = ("[ -~]{1,200}", "[a-z_]{1,40}", "[a-z ]{1,20}(, [a-z ]{1,20}){3}")
_EXAMPLES = {
    "明日の朝7時に起こして": ("Wake me up at 7 tomorrow morning.", "set_alarm", "alarm, clock, reminder, schedule"),
    "Is my parcel on its way?": ("Is my parcel on its way?", "track_shipment", "delivery, package, shipping, status"),
    "把这首歌的声音调小一点": ("Turn this song down a little.", "set_volume", "volume, audio, music, player"),
    "엄마에게 늦는다고 전해 줘": (
        "Tell my mother that I will be late.",
        "send_message",
        "message, text, contact, notify",
    ),
}
LONGEST = 500  # characters of the question, from its end
_SAMPLING = Sampling(max_tokens=96, logprobs=20)
_FRAGMENT = 2  # letters; a runner-up of this length is only the start of some word

_kept: WeakKeyDictionary[Format, Cache[Mapping[str, float]]] = WeakKeyDictionary()


def request_for(original: Request) -> Request:
    messages = [Message("system", _TASK)]
    for question, parts in _EXAMPLES.items():
        messages += [Message("user", question), Message("assistant", _labelled(parts))]
    messages.append(Message("user", original.question[-LONGEST:]))
    form = RegexForm(_labelled(_FORMS).replace("\n", r"\n"))
    return Request(tuple(messages), form=form, sampling=_SAMPLING, reasoning=False, scope=original.scope)


def keep(format: Format, request: Request, tokens: Sequence[Token]) -> None:
    """The words that the model nearly wrote count too, each by its chance: they are its synonyms."""
    text = b"".join(token.bytes for token in tokens).decode(errors="ignore")
    for label in _LABELS:
        text = text.replace(label, " ", 1)
    counts = defaultdict[str, float](float, Counter(terms(f"{text} {request.question[-LONGEST:]}")))
    runners_up = (other for token in tokens for other in token.alternatives if other[0] != token.bytes)
    for spelling, logprob in runners_up:
        for term in terms(spelling.decode(errors="ignore")):
            counts[term] += math.exp(logprob) if len(term) > _FRAGMENT else 0.0
    weights = {term: math.sqrt(count) for term, count in counts.items()}  # twice said is not twice as telling
    _cache(format).get(repr((request.scope, request.question)), lambda: weights, len)


def kept(format: Format, scope: str, question: str) -> Mapping[str, float] | None:
    """Terms with their weights, if the model has reworded this question."""
    return _cache(format).peek(repr((scope, question)))


def _cache(format: Format) -> Cache[Mapping[str, float]]:
    return _kept.setdefault(format, Cache(16 << 20, bytes_per_character=100))


def _labelled(parts: Iterable[str]) -> str:
    return "".join(label + part for label, part in zip(_LABELS, parts, strict=True))
