"""Which of the question's values is likely to come at one place. Against these weights, anything else weighs 1."""

import re
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from yobu.schema.places import Place
from yobu.turn.mentions import Mention, Mentions, spell
from yobu.turn.terms import terms

Seen: TypeAlias = tuple[tuple[str, str], ...]  # the reply's earlier values, each as its key and its JSON
Weights: TypeAlias = dict[str, float]  # by JSON text

_BY_KIND = {"literal": 1.0, "name": 0.4, "percentage": 0.4, "date": 2.0}
_FLAGS = {"true": 8.0, "false": 3.0}
_MOST_CHOICES = 32
# Factors for a mention that is the first unused one, that follows the last used one, or that has its key beside it.
_FIRST_UNUSED, _NEXT_IN_ORDER, _KEY_NEARBY = 3, 3, 5
# Weights of the key's last value: after one call, after several that agreed, and after several that did not.
_AS_BEFORE, _AS_ALWAYS, _AS_LAST_OF_MANY = 3.0, 12.0, 0.5

# Weights for finishing a string: right here, as an earlier value, or as a whole phrase of the question.
_ENDS_HERE, _EARLIER_STRING, _WHOLE_PHRASE = 0.3, 4.0, 40
_SURE_COPY = 8  # characters in common, past which a string is no surer to be a copy
_MOST_SOURCES, _MOST_ENDS, _LONGEST_COPY = 3, 4, 80
# At an end of a word, the weight of stopping and the share that goes on to the next end.
_WITHIN_A_VALUE, _AFTER_A_VALUE = (0.6, 0.83), (1.5, 0.17)
_GOES_ON = re.compile(r"[-_/:.]\w|, [A-Z]| (?![a-z]{1,4} )")  # a short word tends to follow a value, not be in it
_WORD_END = re.compile(r"(?<=\w)\b|(?<=[^\x00-\x7f])")


def candidates(mentions: Mentions, place: Place, key: str, seen: Seen, begun: str) -> Weights:
    """For the value of `key`, whose JSON has `begun`."""
    earlier = [text for other, text in seen if other == key]
    if len(begun) > 1 and begun.startswith('"') and not place.choices:
        weights = _endings(mentions, begun[1:], earlier, seen)
    else:
        weights = _regardless(place, earlier)
        fitting = [mention for mention in _mentioned(mentions, place, key) if mention.json.startswith(begun)]
        _add(weights, _weighed(mentions, fitting, key, seen))
    return {text: weight for text, weight in weights.items() if text.startswith(begun)}


def _add(weights: Weights, more: Iterable[tuple[str, float]]) -> None:
    for text, weight in more:
        weights[text] = weights.get(text, 0) + weight


def _regardless(place: Place, earlier: list[str]) -> Weights:
    """What may come whatever the question says."""
    choices = place.choices[:_MOST_CHOICES]
    weights = dict.fromkeys(map(spell, choices), 1 / (1 + len(place.choices)))
    if place.kind == "boolean":
        weights |= _FLAGS
    extras = [(spell(default), 1.0) for default in place.stated("default")[:1]]
    if earlier:
        agreed = _AS_ALWAYS if len(earlier) > 1 else _AS_BEFORE
        extras.append((earlier[-1], agreed if len(set(earlier)) == 1 else _AS_LAST_OF_MANY))
    _add(weights, extras)
    return weights


def _mentioned(mentions: Mentions, place: Place, key: str) -> list[Mention]:
    if choices := place.choices[:_MOST_CHOICES]:
        return [found for choice in choices for found in mentions.find(str(choice).replace("_", " "), spell(choice))]
    match place.kind:
        case "boolean":
            return []
        case "integer" | "number":
            return [number for number in mentions.numbers if place.kind == "number" or "." not in number.json]
        case "array":
            return mentions.lists
    return mentions.dates if "date" in (*terms(key), *place.stated("format")) else mentions.phrases


def _weighed(mentions: Mentions, fitting: list[Mention], key: str, seen: Seen) -> Iterator[tuple[str, float]]:
    used = {text for _, text in seen}
    unused = sorted((mention for mention in fitting if mention.json not in used), key=lambda mention: mention.start)
    last_used = (mention for mention in mentions.numbers + mentions.phrases if seen and mention.json == seen[-1][1])
    cursor = next((mention.end for mention in last_used), 0)
    next_start = next((mention.start for mention in unused if mention.start >= cursor), None)
    key_terms = set(terms(key))
    for mention in unused:
        weight = _BY_KIND[mention.kind]
        weight *= _FIRST_UNUSED if mention.start == unused[0].start else 1
        weight *= _NEXT_IN_ORDER if mention.start == next_start else 1
        weight *= _KEY_NEARBY if key_terms & mentions.around(mention) else 1
        yield mention.json, weight


def _endings(mentions: Mentions, begun: str, earlier: list[str], seen: Seen) -> Weights:
    used = {text for _, text in seen}
    weights = {f'"{begun}"': _ENDS_HERE} | dict.fromkeys(earlier, _EARLIER_STRING)
    for mention in mentions.phrases + mentions.dates:
        if mention.json not in used:
            weights[mention.json] = _WHOLE_PHRASE * _BY_KIND[mention.kind]
    _add(weights, _copies(mentions, begun))
    return weights


def _copies(mentions: Mentions, begun: str) -> Iterator[tuple[str, float]]:
    """A string that is being copied from the question stops at one of the next few ends of words."""
    sources = list(mentions.find(begun))
    sources = [source for source in sources if mentions.question.startswith(begun, source.start)] or sources
    for source in sources[:_MOST_SOURCES]:
        rest = mentions.question[source.end : source.end + _LONGEST_COPY]
        here = [] if re.match(r"\w", rest, re.ASCII) else [0]
        weight = min(len(begun), _SURE_COPY) / len(sources)
        for end in [*here, *(match.start() for match in _WORD_END.finditer(rest))][:_MOST_ENDS]:
            stopping, going_on = _WITHIN_A_VALUE if _GOES_ON.match(rest, end) else _AFTER_A_VALUE
            yield '"' + begun + spell(rest[:end])[1:], weight * stopping
            weight *= going_on
