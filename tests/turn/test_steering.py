"""SmolLM2's syntax: a call is tried and then judged."""

import json

import pytest

from yobu.events import CallStart, Tokens
from yobu.messages import Call, read_messages
from yobu.request import Request, ToolSpec
from yobu.testing import byte_vocabulary, scripted_model
from yobu.turn.steering.grounding import Grounder, Grounding
from yobu.turn.steering.trial import Trial


def find_user(name: str):
    return 731


def get_balance(user: int):
    return "12 yen"


def written(name, /, **arguments):
    return f"<tool_call>{json.dumps([{'name': name, 'arguments': arguments}])}</tool_call>"


def test_calls_chain_until_one_repeats_and_the_repeat_is_never_run():
    steps = [written("find_user", name="Aiko"), *[written("get_balance", user=731)] * 2, "12 yen."]
    model = scripted_model(*steps, family="smollm2")
    result = model.run("Aiko's balance?", [find_user, get_balance])
    assert ([call.name for call in result.calls], result.text) == (["find_user", "get_balance"], "12 yen.")
    assert "12 yen\n\nWith this information, reply in plain words to: Aiko's balance?" in model.generator.prompts[-1]
    reply = model.chat([*result.messages, {"role": "user", "content": "Thanks."}], [find_user, get_balance])
    assert reply.usage.cached_tokens > len(model.format.vocabulary.encode(model.generator.prompts[3]))


def test_a_call_that_the_model_did_not_want_costs_the_reply_nothing():
    model = scripted_model("I cannot.", "Hello!", family="smollm2")
    events = list(model.stream("Hi.", tools=[find_user], max_tokens=7))
    assert (events[-1].reply.text, events[-1].reply.usage.completion_tokens) == ("Hello!", 7)
    assert b"".join(t.bytes for e in events if isinstance(e, Tokens) for t in e.tokens) == b"Hello!<|im_end|>"
    assert not any(isinstance(event, CallStart) for event in events)


@pytest.mark.parametrize(
    ("model_name", "value", "stands", "missing"),
    [
        ("SmolLM2-1.7B-Instruct", "John", False, "name"),
        ("SmolLM2-1.7B-Instruct", "a long text that the model composed in its own words", True, None),
        ("another model", "John", True, None),
    ],
)
def test_doubt_turns_a_call_down_only_for_the_model_that_it_was_fitted_to(model_name, value, stands, missing):
    format = scripted_model(family="smollm2").format
    format.name = model_name
    tool = ToolSpec("find_user", parameters={"properties": {"name": {}}, "required": ["name"]})
    trial = Trial(Request(read_messages("Find a user."), tools=(tool,)), format)
    for text, logprob in [
        ("<", -0.3),
        ('tool_call>[{"name": "find_user", "arguments": {"name": "', 0),
        (value, -9),
        ('"', 0),
    ]:
        trial.weigh(text, logprob)
    assert (trial.accepts(Call("find_user", {"name": value})), trial.missing) == (stands, missing)


@pytest.mark.parametrize(
    ("text", "leaning"),
    [
        ("", {"p": 2}),
        ('plan_route", "arguments": {"avoid": ["', {"t": 10}),
        ('plan_route", "arguments": {"speed": 3, "', {"w": -100}),
    ],
)
def test_grounding_leans_towards_what_the_question_says(text, leaning):
    properties = {"avoid": {"items": {"enum": ["ferries", "tolls"]}}, "speed": {}, "when": {}}
    tools = (ToolSpec("book_hotel"), ToolSpec("plan_route", parameters={"properties": properties}))
    vocabulary = byte_vocabulary()
    grounder = Grounder(
        Request(read_messages("Plan a route without tolls."), tools=tools), Grounding(1, 10, 0, 100), vocabulary
    )
    leanings = grounder('<tool_call>[{"name": "' + text)
    assert {vocabulary.decode(tokens): amount for tokens, amount in leanings if abs(amount) != 50 and amount} == leaning


def test_a_hopeless_call_is_given_up_as_soon_as_its_doubtful_value_closes():
    format = scripted_model(family="smollm2").format
    format.name = "SmolLM2-1.7B-Instruct"
    trial, states = Trial(Request(read_messages("Thanks!")), format), []
    for text, logprob in [
        ("<", -0.7),
        ('tool_call>[{"name": "mail", "arguments": {"to": "', 0),
        ("john", -4),
        ('",', 0),
    ]:
        trial.weigh(text, logprob)
        states.append(trial.hopeless)
    assert states == [False, False, False, True]


def test_confidence_leaves_out_an_opening_that_was_forced():
    model = scripted_model(written("find_user", name="Aiko"), family="smollm2")
    model.format.name = "SmolLM2-360M"
    engine = model.generator.engine
    logits, other = engine._logits, model.format.vocabulary.encode("I")

    def reluctant(tokens):
        row = logits(tokens)
        row[other] += 33 * (tokens in engine.scripts)  # only for the reply's first token
        return row

    engine._logits = reluctant
    assert model.chat("Find the user Aiko.", [find_user]).calls[0].confidence > 0.99
