import pytest
from turn.doubting import doubting_model

from yobu.testing import scripted_model

SPECIAL = {
    "getWeatherForecast": "Temperature and rain.",
    "reserve": "レストランの席を予約する",
    "translate": "把文章翻译成英文",
    "parcel": "택배 배송 상태를 조회합니다",
}
FILLER = {f"routine_{n}": f"Maintenance job on unit{n}." for n in range(196)}
TOOLS = [{"name": name, "description": text} for name, text in (FILLER | SPECIAL).items()]


def shown(messages, **options):
    return scripted_model("Fine.", context=40_000).chat(messages, tools=TOOLS, max_tokens=8, **options).tools_shown


@pytest.mark.parametrize(
    ("question", "name"),
    [
        ("What are the weather forecasts?", "getWeatherForecast"),
        ("今夜の席を予約したい", "reserve"),
        ("请翻译这句话", "translate"),
        ("제 택배가 어디에 있나요", "parcel"),
    ],
)
def test_the_tool_that_matters_is_found(question, name):
    assert shown(question) == (name,)


def test_the_selection_only_grows_at_its_end_and_keeps_used_and_named_tools():
    call = {"id": "1", "function": {"name": "routine_7", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "请翻译这句话"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "done"},
        {"role": "user", "content": "And the weather?"},
    ]
    assert shown(messages[:3]) == ("translate", "routine_7")
    assert shown(messages, tool_choice="parcel") == ("translate", "routine_7", "getWeatherForecast", "parcel")


def test_every_tool_is_shown_when_search_is_off_or_has_nothing_to_go_by():
    assert len(shown("The weather?", tool_search=False)) == len(shown("Quel temps fait-il ?")) == 200


def test_a_selection_that_began_as_everything_does_not_shrink():
    said = [("user", "Bonjour"), ("assistant", "Bonjour !"), ("user", "The weather?")]
    messages = [{"role": role, "content": text} for role, text in said]
    assert shown(messages) == shown(messages[:1])


def test_one_clause_may_ask_for_two_tools():
    question = "Weather forecast with temperature and rain plus 택배 배송 상태를 조회합니다"
    assert set(shown(question)) == {"getWeatherForecast", "parcel"}


def test_a_question_in_other_words_is_reworded_once_by_the_model():
    reworded = "English: Will it rain?\nFunction: get_forecast\nKeywords: weather, sky, wet, day"
    model = doubting_model(reworded, "Fine.", context=40_000)
    first, second = (model.chat("傘は要りますか", TOOLS).tools_shown for _ in range(2))
    assert first == second and first[-1] == "getWeatherForecast" and len(first) <= 16
    assert len(model.generator.prompts) == 3
