"""What the model is given."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Prompt:
    text: str
    tokens: tuple[int, ...]
    shared: int = 0  # how many leading tokens depend only on the system text and the tools; 0 with no tools
    thinking: bool = False  # it ends inside an open block of reasoning
    after_reasoning: bool = False  # it ends with a closed one
