"""A model that says what it is told to, for exact and quick tests of programs that use yobu.

Only the weights are scripted. The prompt, grammar, scheduler, parser and validation are the real ones.
"""

import functools
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from yobu.decoding import Scheduler
from yobu.decoding.sequence import SequenceState
from yobu.engines.engine import Engine, Logits, Span
from yobu.format import Format
from yobu.generator import Job
from yobu.model import Model
from yobu.vocabulary import Vocabulary

Script: TypeAlias = str | Callable[[str], str]  # raw text, or a function from the prompt to it
_KEPT_CHARACTERS = 500_000  # of the latest prompts


def scripted_model(
    *replies: Script,
    template: str | None = None,
    family: str | None = None,
    context: int = 4096,
    controls: Iterable[str] = (),
    delay: float = 0.0,
    max_queue: int = 256,
) -> Model:
    """A model that prefers each reply in turn, and then the last one again.

    The grammar still has the last word. Each byte is a token; `controls` adds control tokens, and `delay` is the
    seconds that a pass takes. With no template and no family, calls are written the Hermes way:
    `<tool_call>\\n{"name": "f", "arguments": {"x": 1}}\\n</tool_call>`.
    """
    vocabulary = byte_vocabulary(tuple(controls))
    format = Format(vocabulary, template, family=family or (None if template else "hermes"))
    engine = ScriptedEngine(vocabulary, context, delay)
    return Model("scripted", format, ScriptedScheduler(engine, vocabulary, replies or ("",), max_queue=max_queue))


@functools.cache
def byte_vocabulary(controls: tuple[str, ...] = ()) -> Vocabulary:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({character: index for index, character in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>", *controls])
    return Vocabulary.from_tokenizer_json(tokenizer.to_str(), None, [], "", "<|im_end|>")


class ScriptedEngine(Engine):
    """Its KV is the tokens themselves, so a wrong cut or share shows as a wrong reply."""

    shares_memory = True
    drafts = "tree"
    token_cost = 0.03

    def __init__(self, vocabulary: Vocabulary, context: int, delay: float = 0.0) -> None:
        self.context, self.capacity, self.delay = context, 4 * context, delay
        self.held: dict[int, list[int]] = {}
        self.scripts: dict[tuple[int, ...], list[int]] = {}  # by prompt
        self.passes = self.tokens_read = 0
        # Off the script, close whatever is open.
        self._closing = np.zeros(vocabulary.size, np.float32)
        self._closing[vocabulary.encode('0])}"')] = [1, 2, 3, 4, 5]
        self._closing[list(vocabulary.ends)] = 6

    def forward(self, batch: Sequence[Span]) -> Logits:
        time.sleep(self.delay)
        self.passes += 1
        rows = []
        for span in batch:
            past = self.held.get(span.sequence, [])
            if len(past) != span.position:
                raise ValueError(f"A span starts at {span.position}, but its sequence has {len(past)} tokens.")
            self.tokens_read += len(span.tokens)
            for index in span.logit_indices:
                rows.append(self._logits((*past, *_branch(span, index))))
            self.held[span.sequence] = [*past, *span.tokens]
        return np.array(rows, np.float32).reshape(-1, len(self._closing))

    def _logits(self, tokens: tuple[int, ...]) -> Logits:
        logits = self._closing.copy()
        for length in sorted({len(prompt) for prompt in list(self.scripts)}, reverse=True):
            if length <= len(tokens) and (script := self.scripts.get(tokens[:length])):
                written = list(tokens[length:])
                if len(written) < len(script) and script[: len(written)] == written:
                    logits[script[len(written)]] = 30
                break
        return logits

    def share(self, source: int, target: int, length: int) -> int:
        self.held[target] = self.held[source][:length]
        return length

    def cut(self, sequence: int, length: int) -> None:
        self.held[sequence] = self.held.get(sequence, [])[:length]

    def commit(self, sequence: int, length: int, path: Sequence[int]) -> None:
        held = self.held[sequence]
        self.held[sequence] = held[:length] + [held[length + index] for index in path]


def _branch(span: Span, index: int) -> list[int]:
    if span.parents is None:
        return list(span.tokens[: index + 1])
    branch = []
    while index >= 0:
        branch.append(span.tokens[index])
        index = span.parents[index]
    return branch[::-1]


class ScriptedScheduler(Scheduler):
    """Hands the engine the next reply with each job, and keeps the latest prompts for tests to look at."""

    engine: ScriptedEngine
    has_doubts = False

    def __init__(self, engine: ScriptedEngine, vocabulary: Vocabulary, replies: Sequence[Script], **options: Any):
        super().__init__(engine, vocabulary, **options)
        self._replies = list(replies)
        self._started: list[SequenceState] = []
        self._lock = threading.Lock()
        self.prompts: list[str] = []

    def start(self, job: Job) -> SequenceState:
        if job.aside:
            return super().start(job)
        reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        self.prompts.append(prompt := self._vocabulary.decode(job.prompt))
        text = reply(prompt) if callable(reply) else reply
        with self._lock:
            self._forget_old()
            self.engine.scripts[tuple(job.prompt)] = [*self._vocabulary.encode(text), min(self._vocabulary.ends)]
            self._started.append(sequence := super().start(job))
        return sequence

    def _forget_old(self) -> None:
        self._started = [sequence for sequence in self._started if not sequence.finished]
        in_use = {tuple(sequence.job.prompt) for sequence in self._started}
        self.engine.scripts = {prompt: script for prompt, script in self.engine.scripts.items() if prompt in in_use}
        while len(self.prompts) > 1 and sum(map(len, self.prompts)) > _KEPT_CHARACTERS:
            del self.prompts[0]
