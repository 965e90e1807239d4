"""What belongs to a model rather than to its family's syntax: how it is prompted, and what help it needs."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from yobu.syntax.family import Family

PromptStyle: TypeAlias = Literal["generic", "smollm2"]


@dataclass(frozen=True)
class Grounding:
    """What each kind of evidence in the conversation adds to a logit."""

    tool: float = 0.0  # for each word that only this tool shares with the question
    later_tool: float = 0.0  # the same after the first call, for words that no earlier tool had
    choice: float = 0.0  # for a value of an enum that is mentioned
    asked: float = 0.0  # for going on, while something that is mentioned has not been written
    unasked: float = 0.0  # against an optional argument or a further item that nothing mentions
    calls: float = 0.0  # for another call while much of the question is unused, and against one when nothing is


@dataclass(frozen=True)
class Profile:
    """The defaults are for a model that yobu knows nothing of."""

    name: str = "default"
    style: PromptStyle = "generic"  # how tools are shown if the template does not show them
    cues: bool = False  # it answers in words only when told to
    keeps_calling: bool = False  # shown results, it makes another call rather than answer
    only_refuses: bool = False  # where it does not call, so it is made to open a call and the trial decides
    grounding: Grounding | None = None


_SMOLLM2 = Profile("SmolLM2", "smollm2", cues=True, keeps_calling=True, only_refuses=True)
# The smaller sizes share the template but had no training on tools.
_UNTRAINED = replace(_SMOLLM2, style="generic", only_refuses=False)
_GROUNDING = Grounding(tool=2.5, later_tool=2.0, choice=3.0, asked=2.2, unasked=3.0, calls=4.0)
_PROFILES = {
    ("smollm2", 2048): replace(_SMOLLM2, name="SmolLM2-1.7B"),
    ("smollm2", 960): replace(_UNTRAINED, name="SmolLM2-360M", grounding=_GROUNDING),
    ("smollm2", 576): replace(_UNTRAINED, name="SmolLM2-135M"),
    ("smollm2", None): _SMOLLM2,
}


def profile_for(family: Family, width: int | None) -> Profile:
    """By the family that the template has and the width of the weights, which survive renaming and quantising."""
    return _PROFILES.get((family.name, width)) or _PROFILES.get((family.name, None)) or Profile()
