"""What every engine promises, on SmolLM2-135M and on tiny random models that keep their state in other ways."""

from typing import Literal

import numpy as np
import pytest
from decoding.test_scheduler import finish
from engines.weights import needs, write_checkpoint, write_gguf

import yobu
from yobu.decoding import Scheduler
from yobu.engines import onnx
from yobu.engines.engine import Span
from yobu.errors import YobuError
from yobu.generator import Guide, Job
from yobu.request import Sampling
from yobu.testing import byte_vocabulary

REAL = ["onnx", "gguf", "transformers"]
TINY_CHECKPOINTS = {
    "gemma3_text": {"sliding_window": 8, "head_dim": 32},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "mamba": {"hidden_size": 32},
    "gpt2": {},
    "phi3": {  # changes its rotary frequencies in the middle of the test's text
        "original_max_position_embeddings": 16,
        "rope_parameters": {"rope_type": "longrope", "short_factor": [1.0] * 16, "long_factor": [4.0] * 16},
    },
}
TINY = [f"gguf:{name}" for name in ("gemma3", "lfm2", "mamba")] + [f"transformers:{name}" for name in TINY_CHECKPOINTS]
TEXT = (
    "The old lighthouse keeper climbed the stairs every evening at six, lit the great lamp, and wrote the weather in \
his book. On the night of the storm he saw a small boat far out on the water, and he ran down to ring the bell."
)


@pytest.fixture(scope="module")
def small_tokens(small_folder):
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(small_folder / "tokenizer.json")).encode(TEXT).ids[:44]


class Subject:
    """An engine, a text, and the logits of reading that text in one pass."""

    def __init__(self, engine, tokens, tolerance):
        self.engine, self.tokens, self.tolerance = engine, tokens, tolerance
        self.expected = self.read(0, 0, len(tokens)).copy()
        engine.cut(0, 0)

    def span(self, sequence, start, end):
        return Span(sequence, start, self.tokens[start:end], range(end - start))

    def read(self, sequence, start, end):
        return self.engine.forward([self.span(sequence, start, end)])

    def check(self, logits, rows):
        assert divergence(self.expected[list(rows)], logits).mean() < self.tolerance


def divergence(expected, actual):
    assert actual.shape == expected.shape and actual.dtype == np.float32
    p, q = (rows - np.logaddexp.reduce(rows.astype(float), axis=1, keepdims=True) for rows in (expected, actual))
    return (np.exp(p) * (p - q)).sum(axis=1)


@pytest.fixture(scope="module", params=REAL + TINY)
def opened(request, tmp_path_factory):
    kind, _, architecture = request.param.partition(":")
    folder = tmp_path_factory.mktemp("model")
    if kind == "gguf":
        path = write_gguf(folder / "x.gguf", architecture) if architecture else request.getfixturevalue("small_gguf")
        engine = needs("gguf").open_gguf(path, context=256, threads=1, gpu_layers=0)[0]
    else:
        if architecture:
            write_checkpoint(folder, architecture, **TINY_CHECKPOINTS[architecture])
        folder = folder if architecture else request.getfixturevalue("small_folder")
        engine = needs(kind).open_model(folder, context=256, threads=1, progress=False)
    if architecture:
        yield Subject(engine, np.random.default_rng(0).integers(256, size=44).tolist(), 1e-4)
    else:
        yield Subject(engine, request.getfixturevalue("small_tokens"), 0.02)
    engine.close()


@pytest.fixture
def subject(opened):
    yield opened
    for sequence in range(4):
        opened.engine.cut(sequence, 0)


def test_a_text_reads_the_same_in_pieces(subject):
    pieces = [subject.read(0, start, end).copy() for start, end in [(0, 9), (9, 10), (10, 11), (11, 30), (30, 44)]]
    subject.check(np.concatenate(pieces), range(44))


def test_only_the_wanted_rows_come_back(subject):
    assert len(subject.engine.forward([Span(0, 0, subject.tokens[:10], [])])) == 0
    subject.check(subject.engine.forward([Span(0, 10, subject.tokens[10:30], [2, 7, 18])]), [12, 17, 28])


def test_sequences_in_one_pass_do_not_see_each_other(subject):
    subject.read(1, 0, 20)
    stranger = Span(0, 0, subject.tokens[::-1], [])
    logits = subject.engine.forward([subject.span(2, 0, 7), stranger, subject.span(1, 20, 33)])
    subject.check(logits, [*range(7), *range(20, 33)])


def test_a_shared_prefix_outlives_its_source(subject):
    subject.read(0, 0, 20)
    assert subject.engine.share(0, 1, 20) == 20
    subject.engine.forward([Span(0, 20, subject.tokens[:9], [])])
    subject.engine.cut(0, 0)
    subject.check(subject.read(1, 20, 44), range(20, 44))


def test_part_of_a_sequence_is_shared_rightly_or_not_at_all(subject):
    subject.read(0, 0, 30)
    got = subject.engine.share(0, 1, 12)
    assert got == (12 if subject.engine.shares_any_prefix else 0)
    subject.check(subject.read(1, got, 24), range(got, 24))
    subject.check(subject.read(0, 30, 44), range(30, 44))


def test_a_rejected_draft_leaves_no_trace(subject):
    subject.engine.forward([Span(0, 0, subject.tokens[:15] + subject.tokens[:20], [])])
    if subject.engine.shares_any_prefix:
        subject.engine.cut(0, 15)
        subject.check(subject.read(0, 15, 44), range(15, 44))
    else:
        with pytest.raises(YobuError):
            subject.engine.cut(0, 15)


def test_a_freed_id_starts_empty(subject):
    subject.engine.forward([Span(0, 0, subject.tokens[::-1], [])])
    subject.engine.cut(0, 0)
    subject.check(subject.read(0, 0, 12), range(12))


def test_saved_kv_comes_back(subject, tmp_path):
    engine = subject.engine
    if engine.identity is None:
        pytest.skip("This engine does not save.")
    subject.read(0, 0, 30 if engine.shares_any_prefix else 24)
    engine.save(0, 24, tmp_path / "kv")
    engine.cut(0, 0)
    engine.load(2, 24, tmp_path / "kv")
    subject.check(subject.read(2, 24, 44), range(24, 44))
    got = engine.share(2, 1, 18)
    subject.check(subject.read(1, got, 30), range(got, 30))


def test_an_old_prefix_of_a_sliding_window_survives_other_traffic(tmp_path):
    engine = needs("gguf").open_gguf(write_gguf(tmp_path / "x.gguf"), context=64, threads=1, gpu_layers=0)[0]
    subject = Subject(engine, list(range(60)), 1e-4)
    for sequence in range(1, 4):
        subject.read(sequence, 0, 60)
    engine.cut(1, 0)
    for _ in range(10):  # llama.cpp looks for free cells from the start again, and takes those behind a window as free
        engine.forward([Span(0, 0, list(range(100, 160)), [])])
        engine.forward([Span(1, 0, list(range(100, 160)), [])])
        engine.cut(0, 0)
        engine.cut(1, 0)
    for source in (2, 3):
        assert engine.share(source, 0, 12) == 12
        subject.check(subject.read(0, 12, 20), range(12, 20))
        engine.cut(0, 0)


def test_the_engines_agree_on_real_weights(small_folder, small_gguf, small_tokens):
    reference = Subject(needs("transformers").open_model(small_folder, context=256, progress=False), small_tokens, 0.05)
    others = [
        onnx.open_model(small_folder, context=256, progress=False),
        needs("gguf").open_gguf(small_gguf, context=256, threads=1, gpu_layers=0)[0],
    ]
    for engine in others:
        reference.check(engine.forward([reference.span(0, 0, 44)]), range(44))


def set_light(room: Literal["kitchen", "台所"], on: bool) -> str:
    """Switch a light."""
    return "done"


@pytest.mark.parametrize("engine", REAL)
def test_the_public_interface(engine, request):
    needs(engine)
    source = request.getfixturevalue("small_gguf" if engine == "gguf" else "small_folder")
    with yobu.load(source, engine=engine, context=1024, threads=1, disk_cache=False, progress=False) as model:
        assert "Paris" in model.chat("What is the capital of France?", max_tokens=12).text
        assert model.complete("One, two,", grammar='root ::= " three" | " 三"') == " three"
        ask = {"tools": [set_light], "tool_choice": "set_light", "parallel_tool_calls": False, "max_tokens": 80}
        first, again = (model.chat("Turn the kitchen light on.", **ask) for _ in range(2))
    assert [(call.name, set(call.arguments)) for call in first.calls] == [("set_light", {"room", "on"})]
    assert again.usage.cached_tokens > 0.9 * again.usage.prompt_tokens


def test_drafts_and_the_prefix_cache_do_not_change_a_reply(subject, monkeypatch):
    """A draft is sure to be tried here, and half of it is wrong, whatever a token costs on this processor."""
    engine, vocabulary = subject.engine, byte_vocabulary()
    monkeypatch.setattr(engine, "close", lambda: None)
    monkeypatch.setattr(engine, "token_cost", 0.01)

    def replies(*guesses):
        scheduler = Scheduler(engine, vocabulary, disk_cache=False)
        jobs = [Job(subject.tokens[:20], Sampling(12), shared=16, guide=Guessing(guesses)) for _ in range(2)]
        chunks = [finish(scheduler.start(job)) for job in jobs]
        scheduler.close()
        for sequence in range(8):
            engine.cut(sequence, 0)
        assert chunks[1][-1].cached_tokens >= 16
        return [[piece.token for chunk in reply for piece in chunk.pieces] for reply in chunks]

    slack = 0.02 if subject.tolerance < 0.01 else 1.0  # real weights are quantised
    with monkeypatch.context() as patch:
        patch.setattr(engine, "drafts", None)
        expected, _ = replies()
    for tokens in replies(("aab", 0.5), ("b", 0.4)):
        assert [token.id for token in tokens] == [token.id for token in expected]
        assert [token.logprob for token in tokens] == pytest.approx([token.logprob for token in expected], abs=slack)
        assert any(token.source == "drafted" for token in tokens) == (engine.drafts is not None)


class Guessing(Guide):
    """It holds the reply to one letter, whose probabilities then show whether the KV is right."""

    def __init__(self, guesses):
        self.guess = lambda: guesses
        self.lean = lambda: [(byte_vocabulary().encode("a"), 1e4)]
