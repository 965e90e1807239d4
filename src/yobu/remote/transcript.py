"""A reply that is put together from several completions, each of which continues what has been kept so far."""

import json
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from yobu import bridge
from yobu.events import Token
from yobu.generator import Job
from yobu.prompt.shield import Shield, restore
from yobu.remote.deltas import Complete, Delta, DeltaStream
from yobu.request import Schema
from yobu.vocabulary import Vocabulary


class Transcript:
    """The model's words are read ahead. They join the reply only through `text`, `markup` and `until`."""

    def __init__(self, vocabulary: Vocabulary, job: Job, complete: Complete) -> None:
        self._vocabulary, self._job, self._complete = vocabulary, job, complete
        self.hide = Shield(vocabulary).hide
        self.has_words = False  # since the last markup
        self._kept = ""  # shielded, so that words spelled like a control token never become one
        self._words: list[str] = []  # kept since then
        self._room = job.sampling.max_tokens or 0
        self._cached = 0
        self._completions = 0
        self._source: DeltaStream | None = None
        self.forget()

    def forget(self, but_start_with: str = "", constraint: Schema | str | None = None) -> None:
        """Drop what was read ahead. The next read starts a new completion."""
        if self._source:
            self._source.cancel()
        self._source, self._constraint = None, constraint
        self._ahead = self._opening = but_start_with
        self._tokens: list[Token] = []
        self._finish: Literal["stop", "length"] | None = None

    @property
    def cut_off(self) -> bool:
        return self._finish == "length" and not self._ahead

    async def opens(self, marker: str) -> bool:
        """Whether `marker` comes next, after any white space."""
        while marker.startswith(ahead := self._ahead.lstrip()) and ahead != marker and await self._read():
            pass
        return self._ahead.lstrip().startswith(marker)

    async def passes(self, marker: str) -> bool:
        if found := await self.opens(marker):
            self._ahead = self._ahead.lstrip().removeprefix(marker)
        return found

    async def take(self) -> str:
        """The next words, which are not kept. Empty at the end."""
        while not self._ahead and await self._read():
            pass
        text, self._ahead = self._ahead, ""
        return text

    async def until(self, marker: str) -> AsyncGenerator[Delta, None]:
        """Keep the words before `marker`, or with no marker all of them."""
        while True:
            found = self._ahead.find(marker) if marker else -1
            begun = next((size for size in range(len(marker), 0, -1) if self._ahead.endswith(marker[:size])), 0)
            end = found if found >= 0 else len(self._ahead) - (0 if self._finish else begun)
            text, self._ahead = self._ahead[:end], self._ahead[end:]
            if text:
                yield self.text(text)
            if found >= 0 or not await self._read():
                return

    async def constrained(self, opening: str, schema: Schema) -> str:
        """The JSON that the model writes after the shielded text `opening`. Neither is kept."""
        earlier = self._tokens if self._constraint else []  # a call's name counts along with its arguments
        self.forget(constraint=schema)
        self._opening, self._tokens = opening, earlier
        while await self._read():
            pass
        text, self._ahead = self._ahead, ""
        with suppress(ValueError):  # Ollama lets a model spend its last tokens on white space after a whole value
            if not isinstance(json.loads(text), int | float):
                self._finish = "stop"
        return text

    def text(self, text: str) -> Delta:
        self._words.append(text)
        self.has_words |= bool(text.strip())
        return self._delta(text)

    def markup(self, text: str, shielded: str | None = None) -> Delta:
        self._kept += self.hide("".join(self._words)) + (text if shielded is None else shielded)
        self._words, self.has_words = [], False
        delta = self._delta(text)
        if self._constraint and not self.cut_off:
            self.forget()
        return delta

    def end(self) -> Delta:
        return replace(self._delta(""), finish="length" if self._finish == "length" else "stop")

    def _delta(self, text: str) -> Delta:
        """`text`, with the tokens that the model spent on it."""
        tokens, self._tokens = tuple(self._tokens), []
        self._room -= len(tokens)
        return Delta(text, tokens, self._cached)

    async def _read(self) -> bool:
        if self._finish:
            return False
        if not (source := self._source or await self._start()):
            self._finish = "length"
            return True
        delta = await source.next()
        if self._completions == 1:  # later ones find what this one has just read
            self._cached = max(self._cached, min(delta.cached_tokens, len(self._job.prompt)))
        self._ahead, self._finish = self._ahead + delta.text, delta.finish
        self._tokens += delta.tokens
        return True

    async def _start(self) -> DeltaStream | None:
        """None if no room is left."""
        job, vocabulary, more = self._job, self._vocabulary, []
        if text := self._kept + self.hide("".join(self._words)) + self._opening:
            # After a control token, a SentencePiece tokenizer adds no leading space.
            more = (await bridge.offload(vocabulary.encode, vocabulary.eos + text, restore))[bool(vocabulary.eos) :]
        room = min(self._room - len(self._tokens), (job.sampling.max_tokens or 0) - len(more))
        if room > 0:
            step = replace(job, prompt=(*job.prompt, *more), sampling=replace(job.sampling, max_tokens=room))
            self._source = self._complete(step, self._constraint)
            self._completions += 1
        return self._source
