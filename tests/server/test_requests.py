"""The fifty requests: on real weights, or on a script where the expectation needs a capable model."""

import pytest
from server.request_cases import BY_ID, CASES, check, model_dependent
from server.serving import THINKING, call

SCRIPTS = {
    "leak-prose-then-call": "I will open the south valve.\n" + call("open_valve", bed="south"),
    "unicode-chinese": call("print_label", text="春季番茄苗"),
    "order-any": call("show_ledger", count=5, start=40, book="sales"),
    "overcall-thanks": "You are welcome.",
    "think-rehearsal": f"<think>\n{call('open_valve', bed='south')} No.\n</think>\n\n{call('open_valve', bed='north')}",
    "think-then-call": f"<think>\nThe north bed is dry.\n</think>\n\n{call('open_valve', bed='north')}",
    "think-small-budget": "<think>\n" + "Hmm..." * 200,
    "loop-duplicate-calls": "\n".join([call("ring_bell")] * 100),
    "stream-indices": "\n".join(call("open_valve", bed=bed) for bed in ("north", "south", "east")),
}


@pytest.mark.parametrize("case", [case for case in CASES if not model_dependent(case)], ids=lambda case: case["id"])
def test_on_real_weights(serve, small_model, case):
    check(serve(model=small_model).http, case)


@pytest.mark.parametrize("name", SCRIPTS)
def test_on_a_script(serve, name):
    after_reasoning = call("open_valve", bed="east")  # where the budget ends the first reply
    served = serve(SCRIPTS[name], after_reasoning, **THINKING if name.startswith("think") else {})
    check(served.http, BY_ID[name])


def test_every_case_is_checked():
    assert len(CASES) == 50
    assert {case["id"] for case in CASES if model_dependent(case)} <= SCRIPTS.keys()
