"""The values that a question mentions, and how likely each is to be the next argument."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from yobu.request import Schema
from yobu.turn.terms import LONGEST, terms

Seen: TypeAlias = tuple[tuple[str, str], ...]  # the reply's earlier values, each as its key and its JSON
Options: TypeAlias = dict[str, float]  # JSON text, and its weight

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?(%?)", re.ASCII)
_FIGURE = re.compile(r"[1-9](?:[\d.]*[1-9])?")  # significant digits, so that 5% matches 0.05
_LIST = re.compile(r"\[[^\[\]]*\]")
_QUOTED = re.compile(r"""(?<!\w)(?:'([^']{1,80})'|"([^"]{1,80})")(?!\w)|[「『“](.{1,80}?)[」』”]""")
_NAME = re.compile(r"(?<=[^.?!\"] )[A-Z][\w-]+(?:,? (?:of |the )?[A-Z][\w-]*)*")
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_DAY = r"(\d\d?)(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"\b(?:{_DAY} (?:of )?)?({'|'.join(_MONTHS)})[a-z]*\.?(?: {_DAY})?,? (\d{{4}})\b", re.IGNORECASE | re.ASCII
)
_GOES_ON = re.compile(r"[-_/:.]\w|, [A-Z]| (?![a-z]{1,4} )")  # a short word, such as "in", tends to follow a value
_WORD_END = re.compile(r"(?<=\w)\b|(?<=[^\x00-\x7f])")


@dataclass(frozen=True)
class Mention:
    start: int
    end: int
    json: str
    weight: float = 1.0


def spell(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


class Mentions:
    def __init__(self, question: str) -> None:
        self.text = question[-LONGEST:]
        self._folded = self.text.lower()
        self._nearby: dict[Mention, set[str]] = {}

    def options(self, schema: Schema, key: str, seen: Seen, begun: str) -> Options:
        """Weights for the value of `key`, whose JSON has `begun`. Against them, anything else weighs 1."""
        kind, choices = schema.get("type"), schema.get("enum")
        earlier, used = [text for other, text in seen if other == key], {text for _, text in seen}
        options: Options = {}
        if isinstance(choices, list):
            options = dict.fromkeys(map(spell, choices[:32]), 1 / (1 + len(choices)))
            mentions = [m for choice in choices[:32] for m in self._find(str(choice).replace("_", " "), spell(choice))]
        elif kind == "boolean":
            options, mentions = {"true": 8, "false": 3}, []
        elif kind in ("integer", "number"):
            mentions = [m for m in self._numbers if kind == "number" or "." not in m.json]
        elif len(begun) > 1 and begun[0] == '"':
            return self._endings(begun[1:], earlier, used)
        elif "date" in key.lower() or schema.get("format") == "date":
            mentions = self._dates
        else:
            mentions = self._lists if kind == "array" else self._phrases
        mentions = [m for m in mentions if m.json.startswith(begun)][:64]
        cursor = next((m.end for m in self._all if seen and m.json == seen[-1][1]), 0)
        unused = sorted((m for m in mentions if m.json not in used), key=lambda m: m.start)
        following = next((m for m in unused if m.start >= cursor), None)
        wanted = set(terms(key))
        for mention in unused:
            weight = mention.weight * (3 if mention.start == unused[0].start else 1)
            weight *= 3 if following and mention.start == following.start else 1
            weight *= 5 if wanted & self._around(mention) else 1
            options[mention.json] = options.get(mention.json, 0) + weight
        if earlier:
            varied = len(set(earlier)) > 1
            options[earlier[-1]] = options.get(earlier[-1], 0) + (0.5 if varied else 12 if len(earlier) > 1 else 3)
        if "default" in schema:
            options[spell(schema["default"])] = options.get(spell(schema["default"]), 0) + 1
        return options

    def unused(self, written: str) -> int:
        """How many of the question's numbers and names are not in `written`."""
        written = written.lower()
        figures = set(_FIGURE.findall(written))
        used = {m.start for m in self._numbers[:64] if not figures.isdisjoint(_FIGURE.findall(m.json))}
        used |= {
            m.start for m in self._phrases[:64] if any(word in written for word in m.json[1:-1].lower().split()[:2])
        }
        return len({m.start for m in self._all} - used)

    def _endings(self, begun: str, earlier: list[str], used: set[str]) -> Options:
        """Ways to finish a string: where it is being copied, at one of the next few ends of words."""
        options = {f'"{begun}"': 0.3} | dict.fromkeys(earlier, 4.0)
        options |= {
            mention.json: 40 * mention.weight for mention in self._phrases + self._dates if mention.json not in used
        }
        sources = list(self._find(begun, ""))
        sources = [m for m in sources if self.text.startswith(begun, m.start)] or sources
        for found in sources[:3]:
            rest = self.text[found.end : found.end + 80]
            ends = [] if re.match(r"\w", rest, re.ASCII) else [0]
            weight = min(len(begun), 8) / len(sources)
            for end in [*ends, *(match.start() for match in _WORD_END.finditer(rest))][:4]:
                text = '"' + begun + spell(rest[:end])[1:]
                goes_on = _GOES_ON.match(rest, end)
                options[text] = options.get(text, 0) + weight * (0.6 if goes_on else 1.5)
                weight /= 1.2 if goes_on else 6
        return options

    def _find(self, text: str, as_json: str) -> Iterator[Mention]:
        """Where a word begins with `text`."""
        at = self._folded.find(text.lower()) if text else -1
        while at >= 0:
            if not re.match(r"\w", self._folded[at - 1 : at], re.ASCII):
                yield Mention(at, at + len(text), as_json)
            at = self._folded.find(text.lower(), at + len(text))

    def _around(self, mention: Mention) -> set[str]:
        if mention not in self._nearby:
            self._nearby[mention] = set(terms(self.text[max(0, mention.start - 24) : mention.end + 10]))
        return self._nearby[mention]

    @cached_property
    def _all(self) -> list[Mention]:
        return self._numbers[:64] + self._phrases[:64]

    @cached_property
    def _numbers(self) -> list[Mention]:
        numbers = []
        for match in _NUMBER.finditer(self.text):
            digits = match[0].replace(",", "").rstrip("%")
            if match[1]:
                numbers.append(Mention(*match.span(), f"{float(digits) / 100:.6g}"))
            numbers.append(Mention(*match.span(), digits, 0.4 if match[1] else 1))
        return numbers

    @cached_property
    def _phrases(self) -> list[Mention]:
        quoted = [Mention(*m.span(), spell(m[m.lastindex or 0]), 1) for m in _QUOTED.finditer(self.text)]
        names = [Mention(*m.span(), spell(m[0]), 0.4) for m in _NAME.finditer(self.text)]
        return quoted + [name for name in names if not any(q.start <= name.start < q.end for q in quoted[:64])]

    @cached_property
    def _dates(self) -> list[Mention]:
        """Dates in words, as ISO 8601 has them."""
        return [
            Mention(*m.span(), f'"{m[4]}-{_MONTHS.index(m[2].casefold()) + 1:02}-{int(m[1] or m[3] or 1):02}"', 2)
            for m in _DATE.finditer(self.text)
        ]

    @cached_property
    def _lists(self) -> list[Mention]:
        lists = []
        for match in _LIST.finditer(self.text):
            with suppress(ValueError):
                lists.append(Mention(*match.span(), spell(json.loads(match[0].replace("'", '"')))))
        return lists
