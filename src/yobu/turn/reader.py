"""Follows one generation on the generator's thread: the one place where a reply is parsed."""

from collections.abc import Iterable, Iterator

from yobu.events import Event, Token
from yobu.format import Format
from yobu.generator import Guide, Leaning, Piece
from yobu.syntax.family import ReplySpec
from yobu.syntax.parser import Parser
from yobu.turn.course import DECISIVE, Course
from yobu.turn.grounding import Grounder
from yobu.turn.guessing import Guesser
from yobu.turn.mentions import Mentions
from yobu.turn.stops import goes_in_circles

# Left alone, a model that is stuck would fill the whole context. Data repeats itself far more than words do.
_LOOP_IN_WORDS, _LOOP_IN_DATA = 1024, 4096  # tokens
_LOOP_CHECKS = 128  # tokens apart


class Reader(Guide):
    def __init__(
        self, spec: ReplySpec, format: Format, mentions: Mentions, course: Course | None, must_open: bool
    ) -> None:
        """With `must_open` the reply is a call, but its probabilities still say whether the model wanted one."""
        profile = format.profile
        self._spec, self._course = spec, course
        self._parser = Parser.of(spec)
        self._guesser = Guesser(spec, mentions, profile)
        self._grounder = profile.grounding and Grounder(spec, mentions, profile.grounding, format.vocabulary)
        self._opening = spec.family.open + spec.family.head if must_open else ""
        self._vocabulary = format.vocabulary
        self._written = ""  # since any reasoning
        self._chosen: list[str] = []  # the pieces that the grammar did not force

    def read(self, token: Token | None, text: str) -> Piece:
        spot = self._parser.position.spot
        events = self._parser.feed(text)
        self._written = "" if spot.part == "reasoning" else (self._written + text).lstrip()
        if self._course and token and self._in_data(spot.part):
            self._course.follow(token)
        if token and token.source == "forced":
            return Piece(token, text, events, spot)
        self._chosen.append(text)
        return Piece(token, text, events, spot, self._is_looping())

    def finish(self, complete: bool) -> list[Event]:
        """After the generator's last chunk. `complete` is whether the model ended its turn itself."""
        return self._parser.finish(complete)

    def guess(self) -> Iterable[tuple[str, float]]:
        position = self._parser.position
        if self._course and self._in_data(position.part) and (rest := self._course.rest):
            return [(rest, 1.0)]
        return self._guesser.guess(position, self._written)

    def is_within_value(self) -> bool:
        return self._parser.position.is_within_value

    def lean(self) -> Iterator[Leaning]:
        position = self._parser.position
        if len(self._written) < len(self._opening) and self._opening.startswith(self._written):
            yield [self._vocabulary.first_token(self._opening.removeprefix(self._written))], DECISIVE
        if self._course and self._in_data(position.part):
            yield from self._course.leanings()
        if self._grounder and position.part == "calls":
            yield from self._grounder.leanings(position, self._written)

    def _is_looping(self) -> bool:
        if len(self._chosen) % _LOOP_CHECKS:
            return False
        position = self._parser.position
        is_data = self._in_data(position.part) or (self._spec.request.form and position.part != "reasoning")
        window = _LOOP_IN_DATA if is_data else _LOOP_IN_WORDS
        return len(self._chosen) >= window and goes_in_circles(self._chosen[-window:]) and not position.owes_more

    @staticmethod
    def _in_data(part: str) -> bool:
        return part in ("calls", "answer")
