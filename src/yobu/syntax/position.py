"""Where in a reply the parser stands. Only the parser writes it; drafts and decisions read it."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from yobu.messages import Call
from yobu.request import ToolSpec
from yobu.schema.places import Place

ValuePath: TypeAlias = tuple[str | int, ...]
Part: TypeAlias = Literal["opening", "reasoning", "text", "calls", "answer"]


@dataclass(frozen=True, slots=True)
class Spot:
    """What is remembered of the position at which a token was written."""

    part: Part = "text"
    call: int = 0  # how many calls were finished
    within: Literal["name", "arguments"] | None = None
    path: ValuePath = ()


@dataclass
class Level:
    """An object or array that is open."""

    place: Place
    value: dict[str, Any] | list[Any]  # its finished members
    begun: bool = False  # another member is under way, if only by its comma
    key: str | None = None  # of that member, once the key is whole

    @property
    def step(self) -> str | int | None:
        """The key or index of the member that is being written."""
        return self.key if isinstance(self.value, dict) else len(self.value) if self.begun else None

    @property
    def inner(self) -> Place:
        """The place of that member."""
        return self.place.member(self.key or "") if isinstance(self.value, dict) else self.place.item(len(self.value))


@dataclass
class Position:
    """The same for every codec: it holds values, never their spelling."""

    part: Part = "opening"
    calls: list[Call] = field(default_factory=list)  # those that are finished
    name: str | None = None  # what there is of a tool's name, while it is being written
    tool: ToolSpec | None = None  # of the call that is open
    levels: list[Level] = field(default_factory=list)  # outermost first: the arguments, or a JSON answer
    finished: dict[str, Any] | None = None  # the open call's arguments, once only its closing markup is left
    scalar: Literal["string", "word"] | None = None  # what is open in the innermost level; a word is a number or so
    pieces: list[str] = field(default_factory=list)  # of that scalar, with escapes undone

    @property
    def partial(self) -> str:
        """What there is of the open key or value."""
        return "".join(self.pieces)

    @property
    def spot(self) -> Spot:
        path = tuple(step for level in self.levels if (step := level.step) is not None)
        within: Any = "name" if self.name is not None else "arguments" if self.tool else None
        return Spot(self.part, len(self.calls), within, path)

    @property
    def is_within_value(self) -> bool:
        """Whether a text or a number is begun that could go on. A key, a constant and a listed choice cannot."""
        if not self.scalar or not self.pieces or not self.levels or self.levels[-1].step is None:
            return False
        is_constant = self.scalar == "word" and self.pieces[0][:1].isalpha()
        return not is_constant and not self.levels[-1].inner.choices

    @property
    def owes_more(self) -> bool:
        """Whether an open array or string is still shorter than its schema demands."""
        arrays = [(level.place, "minItems", len(level.value)) for level in self.levels if isinstance(level.value, list)]
        strings = [(self.levels[-1].inner, "minLength", len(self.partial))] if self.levels and self.scalar else []
        return any(size <= least for place, keyword, size in arrays + strings for least in place.stated(keyword))
