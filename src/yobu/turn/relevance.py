"""How much each tool has to do with a text. Search, drafts and grounding all go by this one score."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from yobu.cache import Cache
from yobu.request import ToolSpec
from yobu.schema.walking import words_in
from yobu.turn.terms import terms

Scores: TypeAlias = NDArray[np.float32]  # one for each tool

_ONCE = 0.4  # what BM25 gives a term that occurs once in a text of usual length, before weighing it by its rarity
_indexes: Cache[Any] = Cache(8 << 20, bytes_per_character=16)


def tool_text(tool: ToolSpec) -> str:
    """The name counts twice."""
    return " ".join([tool.name, tool.name, tool.description, *words_in(tool.parameters)])


class ToolIndex:
    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self.texts = [tool_text(tool) for tool in tools]
        self._bm25 = _indexes.get(repr(self.texts), self._build)
        self._unique_word = _ONCE * math.log(1 + (len(tools) - 0.5) / 1.5)

    def scores(self, asked: Collection[str]) -> Scores:
        """BM25 for some terms, in units of a word that only one tool has."""
        found = self._bm25.get_scores(sorted(asked)) if asked else np.zeros(len(self.texts))
        return np.asarray(found / self._unique_word, np.float32)

    def weighted_scores(self, weights: Mapping[str, float]) -> Scores:
        return sum((weight * self.scores([term]) for term, weight in weights.items()), self.scores([]))

    def _build(self) -> Any:
        import bm25s

        index = bm25s.BM25()
        index.index([list(terms(text)) or [""] for text in self.texts], show_progress=False)
        return index
