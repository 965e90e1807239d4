"""Makes the model try a call, and decides whether that call stands."""

import math
import re
from collections.abc import Iterator

from yobu.format import Format
from yobu.generator import Nudge
from yobu.messages import Call
from yobu.request import Request
from yobu.turn.steering.grounding import Grounder, Leaning, first_token
from yobu.turn.steering.tuning import tuning_for
from yobu.turn.terms import asked_in, said_in, terms

_DECISIVE = 50.0
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+("?)', re.DOTALL)
_CLUE = 1.25  # counted as the overlap when a question in another script shares a word with the tool
_WATCHED = 400  # characters; a call that gets this far is judged only at its end
_COMPOSED = 32  # characters; in a longer string, doubt is over wording and not over whether to call


def on_trial(request: Request, format: Format) -> bool:
    free = (request.schema, request.grammar, request.regex) == (None, None, None)
    return format.family.empty_list and request.choice == "auto" and bool(request.callable_tools) and free


def nudger(request: Request, format: Format) -> Nudge | None:
    if not (format.family.empty_list and request.callable_tools):
        return None
    weights, vocabulary = tuning_for(format.name).grounding, format.vocabulary
    grounder = weights and Grounder(request, weights, vocabulary)
    opening = format.family.open + format.family.head
    tries = on_trial(request, format)

    def nudge(written: str) -> Iterator[Leaning]:
        if tries and len(written) <= len(format.family.open) and opening.startswith(written):
            yield [first_token(vocabulary, opening[len(written) :])], _DECISIVE
        elif grounder and written.startswith(opening):
            yield from grounder(written)

    return nudge


class Trial:
    """Weighs the first call as it is written."""

    def __init__(self, request: Request, format: Format) -> None:
        self._request, self._tuning, self._open = request, tuning_for(format.name), format.family.open
        self._asked = asked_in(request)
        self._same_script = all(map(str.isascii, self._asked))  # as tools' names are written in
        self._text = ""
        self._opening = 0.0  # the log-probability that the model would have opened a call by itself
        self._doubts: list[tuple[int, float]] = []  # where each unsure token of the call starts, and its surprise
        self.missing: str | None = None  # the argument to ask the user for, once a call is turned down

    def weigh(self, text: str, logprob: float | None) -> None:
        if not self.opened:
            self._opening += logprob or 0.0
        elif logprob and logprob < -0.001:
            self._doubts.append((len(self._text), -logprob))
        self._text += text

    @property
    def opened(self) -> bool:
        return len(self._text) > len(self._open)

    @property
    def hopeless(self) -> bool:
        """Whether the call will be turned down however it goes on, so that the rest of it need not be written."""
        return len(self._text) < _WATCHED and self.score(self.doubt(), 1 if self._same_script else _CLUE) <= 0

    def accepts(self, call: Call) -> bool:
        name = set(terms(call.name))
        if name and self._same_script:
            overlap = len(name & self._asked) / len(name)
        else:  # the name can share no word with the question, so any word that the tool does share speaks for it
            tool = next(tool for tool in self._request.tools if tool.name == call.name)
            overlap = 0.75 if self._asked.isdisjoint(terms(tool.description)) else _CLUE
        self.missing = self._invented(call) if self._same_script and overlap >= 0.5 else None
        return not self.missing and self.score(self.doubt(), overlap) > 0

    def score(self, doubt: float, overlap: float) -> float:
        tuning = self._tuning
        return (
            tuning.bias
            + tuning.opening * self.odds()
            - tuning.sureness * math.log(0.05 + doubt)
            + tuning.named * overlap
        )

    def odds(self) -> float:
        return self._opening - math.log(1e-5 - math.expm1(min(self._opening, 0)))

    def doubt(self) -> float:
        # A string that is still open may yet turn out to be composed.
        composed = [
            m.span() for m in _STRING.finditer(self._text) if not m[1] or (len(m[0]) > _COMPOSED and " " in m[0])
        ]
        return sum(doubt for at, doubt in self._doubts if not any(start <= at < end for start, end in composed))

    def _invented(self, call: Call) -> str | None:
        """A required name, place or the like that the conversation does not have, and that the model had to guess."""
        said = said_in(self._request)
        schema = next(tool.parameters for tool in self._request.tools if tool.name == call.name)
        for key in schema.get("required", ()):
            value, declared = call.arguments.get(key), schema.get("properties", {}).get(key)
            if (
                isinstance(value, str)
                and terms(value)
                and said.isdisjoint(terms(value))
                and "enum" not in str(declared)
            ):
                start = self._text.find(written := f'"{key}": "{value}')
                doubt = sum(doubt for at, doubt in self._doubts if 0 <= start < at - len(key) < start + len(written))
                if len(value) <= _COMPOSED and doubt > self._tuning.guessed:
                    return str(key)
        return None
