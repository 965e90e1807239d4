"""Decoding above the engine's seam. The scripted engine's KV is its tokens, so a wrong cut or share changes a reply."""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from yobu.bridge import block
from yobu.decoding import Scheduler
from yobu.decoding.batch import plan_pass
from yobu.decoding.cost import PassCost
from yobu.decoding.sequence import SequenceState
from yobu.errors import BusyError, GenerationError
from yobu.format import Format
from yobu.generator import Guide, Job
from yobu.messages import Call
from yobu.model import Model
from yobu.request import Sampling
from yobu.testing import ScriptedEngine, ScriptedScheduler, byte_vocabulary, scripted_model

VOCABULARY = byte_vocabulary()
RECURRENT = {"shares_any_prefix": False, "drafts": None}


class Babbler(ScriptedEngine):
    """Logits that depend on every earlier token, over an alphabet so small that drafts are often right."""

    letters = VOCABULARY.encode("ab")

    def _logits(self, tokens):
        logits = np.full(VOCABULARY.size, -50, np.float32)
        logits[self.letters] = np.random.default_rng(hash(tokens) % 2**32).normal([2, 0])
        return logits

    def forward(self, batch):
        logits = super().forward(batch)
        if len({tuple(tokens[: at + 1]) for tokens in self.held.values() for at in range(len(tokens))}) > self.capacity:
            raise MemoryError("the scheduler overfilled the engine")
        return logits


def babbler(**settings):
    engine = Babbler(VOCABULARY, 200)
    vars(engine).update(settings)
    return engine


def finish(generation):
    chunks = [block(generation.next())]
    while not chunks[-1].finish:
        chunks.append(block(generation.next()))
    return chunks


def text_of(generation):
    return "".join(piece.text for chunk in finish(generation) for piece in chunk.pieces)


def job(prompt, max_tokens=40, scope="", guide=None, **sampling):
    return Job(VOCABULARY.encode(prompt), Sampling(max_tokens, **sampling), scope=scope, guide=guide or Guide())


class Branching(Guide):
    def guess(self):
        return [("aab", 0.3), ("aba", 0.3), ("baa", 0.3)]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"drafts": "chain"},
        {"max_batch": 16},
        {"capacity": 130, "max_batch": 24},
        {"capacity": 130, "max_batch": 24, "shares_memory": False},
        {"max_sequences": 4},
        RECURRENT,
    ],
)
def test_drafts_batching_sharing_and_preemption_never_change_a_reply(settings):
    chance = random.Random(1)
    prompts = [chance.choice(["x" * 50, "y" * 40, ""]) + "".join(chance.choices("abc", k=9)) for _ in range(24)]
    jobs = [job(prompt, guide=Branching(), temperature=n % 2, seed=n) for n, prompt in enumerate(prompts)]
    expected = []
    for one in jobs:
        plain = Scheduler(babbler(**RECURRENT), VOCABULARY)  # it gets no drafts
        expected.append(text_of(plain.start(one)))
        plain.close()
    scheduler = Scheduler(babbler(**settings), VOCABULARY)
    assert [text_of(generation) for generation in [scheduler.start(one) for one in jobs]] == expected
    assert len(set(expected)) > 12
    scheduler.close()


def test_requests_share_passes_and_read_a_common_prefix_once():
    engine = babbler(delay=0.002)
    scheduler = Scheduler(engine, VOCABULARY)
    generations = [scheduler.start(job("x" * 100 + str(n), 20)) for n in range(8)]
    assert [finish(generation)[-1].cached_tokens for generation in generations] == [0] + [100] * 7
    assert engine.passes < 40


def test_scopes_share_nothing():
    scheduler = Scheduler(babbler(), VOCABULARY)
    cached = [finish(scheduler.start(job("x" * 50, 2, scope)))[-1].cached_tokens for scope in ("a", "b", "a")]
    assert cached == [0, 0, 49]


def test_an_engine_that_cannot_cut_resumes_from_a_checkpoint_after_the_tools():
    scheduler = Scheduler(babbler(**RECURRENT), VOCABULARY)
    jobs = [Job(VOCABULARY.encode("x" * 50 + question), Sampling(3), shared=50) for question in ("one", "two")]
    assert [finish(scheduler.start(one))[-1].cached_tokens for one in jobs] == [0, 50]


@pytest.mark.parametrize("settings", [{}, RECURRENT])
def test_a_failing_request_does_not_take_its_batch_with_it(settings):
    class Allergic(Babbler):
        def forward(self, batch):
            if any(VOCABULARY.encode("!")[0] in span.tokens for span in batch):
                raise RuntimeError("boom")
            return super().forward(batch)

    engine = Allergic(VOCABULARY, 200, delay=0.005)
    vars(engine).update(settings)
    scheduler = Scheduler(engine, VOCABULARY)
    good, bad = scheduler.start(job("fine")), scheduler.start(job("no!"))
    with pytest.raises(GenerationError, match="boom"):
        finish(bad)
    assert text_of(good) == text_of(Scheduler(babbler(), VOCABULARY).start(job("fine")))


def test_cancelling_frees_the_queue_and_stops_the_work():
    engine = babbler(delay=0.02, max_sequences=2, **RECURRENT)
    scheduler = Scheduler(engine, VOCABULARY, max_queue=1)
    generations = [scheduler.start(job("a", 150)), scheduler.start(job("b", 150))]
    with pytest.raises(BusyError):
        scheduler.start(job("c"))
    for generation in generations:
        generation.cancel()
    assert len(text_of(scheduler.start(job("c", 3)))) == 3
    passes = engine.passes
    time.sleep(0.1)
    assert engine.passes == passes < 100


def test_closing_fails_what_is_running():
    scheduler = Scheduler(babbler(delay=0.02), VOCABULARY)
    generation = scheduler.start(job("a", 150))
    scheduler.close()
    with pytest.raises(GenerationError, match="closed"):
        finish(generation)


def test_a_call_whose_values_are_in_the_question_takes_few_passes():
    def book(city: str, nights: int, guests: int):
        """Book a room."""

    arguments = {"city": "Kyoto", "nights": 3, "guests": 2}
    model = scripted_model(f"<tool_call>\n{json.dumps({'name': 'book', 'arguments': arguments})}\n</tool_call>")
    model.chat("Warm the cache.", tools=[book])
    before = model.generator.engine.passes
    assert model.chat("Book a room in Kyoto for 3 nights and 2 guests.", tools=[book]).calls[0].arguments == arguments
    assert model.generator.engine.passes - before <= 6  # of over a hundred tokens


def test_threads_share_one_model():
    model = scripted_model(lambda prompt: prompt.split("#")[1])
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda n: model.chat(f"#答え{n}#").text, range(40)))
    assert replies == [f"答え{n}" for n in range(40)]


@pytest.mark.parametrize("method", ["guess", "lean", "read"])
def test_a_fault_in_a_guide_fails_no_other_request(method, caplog):
    class Panic(BaseException):
        """As Rust's are."""

    def fail(*arguments):
        raise ValueError("boom") if method == "guess" else Panic("boom")

    guide, scheduler = Guide(), Scheduler(babbler(delay=0.002), VOCABULARY)
    setattr(guide, method, fail)
    good, faulty = scheduler.start(job("fine")), scheduler.start(job("fine", guide=guide))
    expected = text_of(good)
    if method == "guess":  # it costs only the draft
        assert text_of(faulty) == expected and "boom" in caplog.text
        caplog.clear()
    else:
        with pytest.raises(GenerationError, match="boom"):
            finish(faulty)
    assert len(expected) == 40


def test_a_short_request_shares_the_passes_of_a_long_prompt():
    class Gated(ScriptedEngine):
        def forward(self, batch):
            gate.wait()
            passes.append(sorted(len(span.tokens) for span in batch))
            return super().forward(batch)

    gate, passes, engine = threading.Event(), [], Gated(VOCABULARY, 6000)
    scheduler = Scheduler(engine, VOCABULARY)
    # The second waits for the first's prefix, and must not keep the third waiting behind it.
    generations = [scheduler.start(job(prompt, 1)) for prompt in ("x" * 5000, "x" * 5000 + "y", "abc")]
    gate.set()
    for generation in generations:
        finish(generation)
    assert [3, 253] in passes[:2]


def test_a_long_prompt_moves_on_among_shorter_ones():
    engine = babbler(max_batch=16)
    running = [SequenceState(job(prompt), VOCABULARY, True) for prompt in ("x" * 150, "y" * 40, "z" * 30)]
    assert {work.sequence: work.size for work in plan_pass(running, engine, PassCost(0.1))} == {
        running[2]: 12,
        running[0]: 4,
    }


# As Qwen3.5's does, it keeps reasoning only since the last question, and opens a block for the reply.
FORGETFUL = """{% set last = namespace(at=0) %}
{% for m in messages %}{% if m.role == "user" and "returned" not in m.content %}{% set last.at = loop.index %}{% endif %}{% endfor %}
{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.role == "assistant" and loop.index > last.at %}<think>{{ m.reasoning_content }}</think>{% endif %}
{{ m.content }}<|im_end|>
{% endfor %}<|im_start|>assistant
<think>"""  # noqa: E501


@pytest.mark.parametrize("template", ["its own", "Qwen3.5"])
def test_an_engine_that_cannot_cut_reads_only_the_new_turn(template, request):
    def look():
        return "rain"

    if template == "its own":
        template = FORGETFUL
    else:
        template = (request.getfixturevalue("shared") / "templates" / "Qwen3.5-4B.jinja").read_text()
    engine = ScriptedEngine(VOCABULARY, 30_000)
    vars(engine).update(RECURRENT, max_sequences=16)
    format = Format(VOCABULARY, template)
    calling, answering = "Hm.</think>" + format.family.write([Call("look", {})]), "So.</think>Wet."
    scheduler = ScriptedScheduler(engine, VOCABULARY, [*[calling] * 3, answering] * 4)
    model, messages, read = Model("scripted", format, scheduler), [], []
    for turn in range(4):
        before = engine.tokens_read
        result = model.run([*messages, {"role": "user", "content": str(turn) * 2000}], [look], max_repeats=9)
        messages = result.messages
        read.append(engine.tokens_read - before)
    assert len(messages) == 4 * 8 and max(read[1:]) < 4000, read  # one question, and never two
