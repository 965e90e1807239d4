"""The one account of what a conversation mentions: its terms, its values and its tools. Each part is made on demand."""

import calendar
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any, Literal

from yobu.messages import Call, leaves
from yobu.request import Request, ToolSpec
from yobu.turn.relevance import ToolIndex, tool_text
from yobu.turn.terms import terms, unaccented

_LONGEST = 4000  # characters of a message that are looked at; the drafts that copy see all of it
_LATEST = 8  # messages
_MOST = 64  # mentions of each kind
_BEFORE, _AFTER = 24, 10  # characters round a value in which its key may be named

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?(%?)", re.ASCII)
_FIGURE = re.compile(r"[1-9](?:[\d.]*[1-9])?")  # significant digits, so that 5% matches 0.05
_LIST = re.compile(r"\[[^\[\]]*\]")
_QUOTED = re.compile(r"""(?<!\w)(?:'([^']{1,80})'|"([^"]{1,80})")(?!\w)|[「『“](.{1,80}?)[」』”]""")
_NAME = re.compile(r"(?<=[^.?!\"] )[A-Z][\w-]+(?:,? (?:[a-z]{2,3} )?[A-Z][\w-]*)*")
_MONTHS = [name.casefold() for name in calendar.month_abbr[1:]]
_DAY = r"(\d\d?)[a-z]{0,2}"
_DATE = re.compile(
    rf"\b(?:{_DAY} (?:[a-z]{{2}} )?)?({'|'.join(map(re.escape, _MONTHS))})[a-z]*\.?(?: {_DAY})?,? (\d{{4}})\b",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class Mention:
    """A stretch of the question, and the value that it may stand for."""

    start: int
    end: int
    json: str
    kind: Literal["literal", "name", "percentage", "date"] = "literal"


def spell(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


class Mentions:
    def __init__(self, request: Request) -> None:
        self._request = request
        self.question = request.question[-_LONGEST:].encode(errors="replace").decode()  # without half characters
        self._folded = self.question.lower()
        self._nearby: dict[Mention, set[str]] = {}

    @cached_property
    def asked(self) -> set[str]:
        """The terms of the question."""
        return set(terms(self.question))

    @cached_property
    def said(self) -> set[str]:
        """The terms of the latest messages, whoever wrote them."""
        return set(terms(" ".join(message.content[-_LONGEST:] for message in self._request.messages[-_LATEST:])))

    def gives(self, value: Any) -> bool:
        """Whether the conversation has a string or number: as it is, or at least half of its words and figures."""
        if isinstance(value, str) and self.has_text(value):
            return True
        own = set() if isinstance(value, bool) else _parts(_folded(str(value)))
        return bool(own) and len(own & self._all_parts) * 2 >= len(own)

    def has_text(self, text: str) -> bool:
        """Whatever its case and accents. A single letter or digit is in any conversation, and so does not count."""
        folded = _folded(text).strip()
        return len(folded.encode()) > 1 and folded in self._all_text

    def names(self, tool_name: str) -> bool:
        """Whether the user has lately used a word of a tool's name."""
        return not self._from_user.isdisjoint(terms(tool_name))

    def asks_further_for(self, call: Call) -> bool:
        """Whether the question has a word for this tool, or a value for this call, that its calls so far left over."""
        request = self._request
        left = Counter(terms(self.question))
        for done in request.calls_for_question:
            left -= Counter({*terms(done.name), *terms(str(list(leaves(done.arguments))))})
        used = _parts(str([list(leaves(done.arguments)) for done in request.calls_for_question]))
        fresh = (_parts(str(list(leaves(call.arguments)))) - used) & _parts(self.question)
        return bool(fresh) or not left.keys().isdisjoint(terms(call.name))

    def can_share_words(self, tool: ToolSpec) -> bool:
        """Not if the question is in another script than the tool. Then it says nothing that they share none."""
        return next(iter(_scripts(self.question)), None) in _scripts(tool_text(tool))

    def relevance(self, called: Collection[str] = ()) -> dict[str, float]:
        """Each tool's score for the question, without the words that the tools already `called` account for."""
        tools = self._request.callable_tools
        spent = {term for tool in tools if tool.name in called for term in terms(tool_text(tool))}
        scores = self._index.scores(self.asked - spent)
        return {tool.name: float(score) for tool, score in zip(tools, scores, strict=True)}

    def unused(self, written: str) -> int:
        """How many of the question's numbers and names are not in `written`."""
        written = written.lower()
        figures = set(_FIGURE.findall(written))
        used = {number.start for number in self.numbers if figures.intersection(_FIGURE.findall(number.json))}
        for phrase in self.phrases:
            first_words = phrase.json.strip('"').lower().split()[:2]
            used |= {phrase.start} if any(word in written for word in first_words) else set()
        return len({mention.start for mention in self.numbers + self.phrases} - used)

    def find(self, text: str, as_json: str = "") -> Iterator[Mention]:
        """Where a word of the question begins with `text`."""
        at = self._folded.find(text.lower()) if text else -1
        while at >= 0:
            if not re.match(r"\w", self._folded[at - 1 : at], re.ASCII):
                yield Mention(at, at + len(text), as_json)
            at = self._folded.find(text.lower(), at + len(text))

    def around(self, mention: Mention) -> set[str]:
        if mention not in self._nearby:
            self._nearby[mention] = set(terms(self.question[max(0, mention.start - _BEFORE) : mention.end + _AFTER]))
        return self._nearby[mention]

    @cached_property
    def numbers(self) -> list[Mention]:
        """5% may stand for 0.05, or less often for 5."""
        numbers = []
        for match in _NUMBER.finditer(self.question):
            digits = match[0].replace(",", "").rstrip("%")
            if match[1]:
                numbers.append(Mention(*match.span(), f"{float(digits) / 100:.6g}"))
            numbers.append(Mention(*match.span(), digits, "percentage" if match[1] else "literal"))
        return numbers[:_MOST]

    @cached_property
    def phrases(self) -> list[Mention]:
        """What is in quotation marks, and other names with capitals."""
        quoted = [Mention(*m.span(), spell(m[m.lastindex or 0])) for m in _QUOTED.finditer(self.question)][:_MOST]
        names = (Mention(*m.span(), spell(m[0]), "name") for m in _NAME.finditer(self.question))
        unquoted = [name for name in names if not any(quote.start <= name.start < quote.end for quote in quoted)]
        return (quoted + unquoted)[:_MOST]

    @cached_property
    def dates(self) -> list[Mention]:
        """Dates in words, as ISO 8601 has them."""
        dates = []
        for match in _DATE.finditer(self.question):
            day_first, month, day_after, year = match.groups()
            day = int(day_first or day_after or 1)
            dates.append(Mention(*match.span(), f'"{year}-{_MONTHS.index(month.casefold()) + 1:02}-{day:02}"', "date"))
        return dates[:_MOST]

    @cached_property
    def lists(self) -> list[Mention]:
        lists = []
        for match in _LIST.finditer(self.question):
            with suppress(ValueError):  # not JSON, or an escape that is only half a character
                text = spell(json.loads(match[0].replace("'", '"')))
                lists.append(Mention(*match.span(), text.encode().decode()))
        return lists[:_MOST]

    @cached_property
    def _all_text(self) -> str:
        """The whole conversation with its calls and results."""
        messages = self._request.messages
        texts = [message.content for message in messages] + [str(c.arguments) for m in messages for c in m.calls]
        return _folded("\n".join(texts))

    @cached_property
    def _all_parts(self) -> set[str]:
        return _parts(self._all_text)

    @cached_property
    def _from_user(self) -> set[str]:
        """The question, and the one before if it led to no call: this one may only answer what was then asked."""
        pending = takewhile(lambda message: not message.calls, reversed(self._request.messages))
        questions = [message.content for message in pending if message.role == "user"][:2]
        return set(terms(" ".join(question[-_LONGEST:] for question in questions)))

    @cached_property
    def _index(self) -> ToolIndex:
        return ToolIndex(self._request.callable_tools)


def _folded(text: str) -> str:
    return unaccented(text).casefold()


def _parts(text: str) -> set[str]:
    """Words, and numbers by their significant digits, so that 0.05 matches 5% and 1200 matches 1,200."""
    numbers = re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", text)
    return {*terms(text), *(re.sub(r"\D", "", number).strip("0") or "0" for number in numbers)}


def _scripts(text: str) -> list[str]:
    """The scripts of a text's letters, the most used first."""
    counts = Counter(unicodedata.name(letter, "?").split()[0] for letter in text if letter.isalpha())
    return [script for script, _ in counts.most_common()]
