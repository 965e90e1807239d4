"""What yobu needs to know of each kind of upstream. A kind only translates; it holds no connection."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from yobu.generator import Job
from yobu.remote.deltas import Delta
from yobu.remote.replica import Replica
from yobu.remote.replicas import Replicas
from yobu.request import Sampling, Schema
from yobu.vocabulary import TextSide, Vocabulary

UpstreamConstraint: TypeAlias = Schema | str | None  # a JSON Schema, or a grammar in a dialect that the upstream takes


@dataclass(frozen=True)
class Upstream(ABC):
    model: str
    context: int
    tokenizer: str | None = None  # a hub id or folder, where the upstream names one
    may_take_lark: bool = False  # whether it is safe to try

    kind: ClassVar[str]
    path: ClassVar[str]
    health_path: ClassVar[str] = "/health"
    takes_gbnf: ClassVar[bool] = True
    takes_logit_bias: ClassVar[bool] = True

    @abstractmethod
    def body(self, job: Job, constraint: UpstreamConstraint, vocabulary: Vocabulary) -> dict[str, Any]:
        """A streaming request for the job's raw prompt. It sets every option, as servers' defaults differ."""

    @abstractmethod
    def read(self, event: dict[str, Any], vocabulary: Vocabulary) -> tuple[Delta, int]:
        """One streamed object, and how many tokens the reply has by now; 0 where that is not said."""

    async def tokenize(self, replica: Replica, text: str) -> list[int] | None:
        """The upstream's own ids for plain text, if it tells."""
        return None

    def offered_text_side(self, replicas: Replicas) -> TextSide:
        """The vocabulary and template of an upstream that names no `tokenizer`. Blocks."""
        raise NotImplementedError


def common_options(sampling: Sampling) -> dict[str, Any]:
    """Those that every upstream spells alike."""
    names = ("temperature", "top_k", "min_p", "presence_penalty", "frequency_penalty", "seed")
    return {name: getattr(sampling, name) for name in names} | {"top_p": max(sampling.top_p, 1e-6)}
