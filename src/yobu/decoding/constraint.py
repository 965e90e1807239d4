"""A grammar while a reply is written: what it forces, and what it allows."""

import re

import numpy as np
from llguidance import LLMatcher

from yobu.engines.engine import Logits
from yobu.errors import GenerationError
from yobu.vocabulary import Vocabulary

_TRAILING_PUNCTUATION = re.compile(rb" ?[!-/:-@\[-`{-~]{1,16}\Z")
_CANDIDATES = 16


class Constraint:
    def __init__(self, matcher: LLMatcher, vocabulary: Vocabulary) -> None:
        self._matcher, self._vocabulary = matcher, vocabulary
        self._left_open = False
        self._check()

    @property
    def ended(self) -> bool:
        return self._matcher.is_stopped()

    @property
    def may_end(self) -> bool:
        return self._matcher.is_accepting()

    def legal_prefix(self, tokens: list[int]) -> list[int]:
        return tokens[: self._matcher.validate_tokens(tokens)]

    def consume(self, token: int) -> None:
        self._matcher.consume_token(token)
        self._check()

    def forced(self) -> list[int]:
        """The tokens that can be written without asking the model.

        How a run of punctuation is split depends on how it ends: `"}` `},` goes on to another call, `"` `}}` does not.
        Forcing one split would make that choice for the model, so an unfinished run is left to it.
        """
        tokens = self._matcher.compute_ff_tokens()
        self._left_open = False
        if tokens and self.legal_prefix(tokens) != tokens:  # text that spells a control token was taken for one
            spelled = self._matcher.compute_ff_bytes().partition(b"\xff")[0].decode(errors="ignore")
            return self.legal_prefix(self._vocabulary.encode_plain(spelled, False))
        run = _TRAILING_PUNCTUATION.search(text := self._matcher.compute_ff_bytes()) if tokens else None
        if not run:
            return tokens
        ends = np.cumsum([len(self._vocabulary.token_bytes(token)) for token in tokens])
        settled = int(np.searchsorted(ends, run.start(), "right"))
        if settled == len(tokens) or ends[settled] == len(text) or self._finishes(tokens):
            return tokens
        self._left_open = not settled
        return tokens[:settled]

    def mask(self, logits: Logits) -> Logits:
        """`logits`, with -inf for each token that is not allowed."""
        allowed = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)[: len(logits)] > 0
        self._check()
        if self._left_open:  # llguidance's mask has only its own split
            for token in np.argpartition(logits, -_CANDIDATES)[-_CANDIDATES:].tolist():
                allowed[token] |= bool(self._matcher.validate_tokens([token]))
        return np.where(allowed, logits, np.float32(-np.inf))

    def _finishes(self, tokens: list[int]) -> bool:
        ahead = self._matcher.deep_copy()
        return ahead.consume_tokens(tokens) and ahead.is_stopped()

    def _check(self) -> None:
        # llguidance does not raise: a matcher in error looks stopped.
        if self._matcher.is_error():
            raise GenerationError(f"The grammar failed: {self._matcher.get_error().splitlines()[0][:300]}")
