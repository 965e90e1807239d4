"""LangChain's standard suites, and a LangGraph agent."""

import pytest
from library.support import call
from pydantic import BaseModel

import yobu
from yobu.testing import scripted_model

pytest.importorskip("langchain_tests")

from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy
from langchain_tests.integration_tests import ChatModelIntegrationTests
from langchain_tests.unit_tests import ChatModelUnitTests

from yobu.langchain import ChatYobu

# What a capable model would say to the suites' questions, by a phrase of the prompt.
REPLIES = {
    "It's sunny.": "Sunny.",
    "JSON of this schema": '{"setup": "Why?", "punchline": "Because."}',
    "你好啊集团": call("unicode_customer", customer_name="你好啊集团", description="A company"),
    "こんにちは株式会社": call("unicode_customer", customer_name="こんにちは株式会社", description="A company"),
    "magic_function_no_args": call("magic_function_no_args"),
    "magic_function": call("magic_function", input=3),
    "Pirate": call("greeting_generator", answer_style="Pirate"),
    "3 + 4": call("my_adder_tool", a=3, b=4),
    "San Francisco": call("get_weather", location="San Francisco"),
    "": "Hello there.",
}


@pytest.fixture(scope="module")
def capable():
    with scripted_model(lambda prompt: next(reply for cue, reply in REPLIES.items() if cue in prompt)) as model:
        yield model


class Standard:
    chat_model_class = ChatYobu
    supports_model_override = False  # one ChatYobu is one loaded model
    supports_json_mode = True

    @pytest.fixture(autouse=True)
    def load_the_scripted_model(self, capable, monkeypatch):
        monkeypatch.setattr(yobu, "load", lambda name: capable)

    @pytest.fixture
    def model(self, request, load_the_scripted_model):
        return ChatYobu(**self.standard_chat_model_params, **self.chat_model_params, **getattr(request, "param", {}))

    @property
    def chat_model_params(self):
        return {"model": "scripted"}

    @property
    def standard_chat_model_params(self):
        return {"temperature": 0, "max_tokens": 300}  # the rest of the suites' defaults are for network clients


class TestUnit(Standard, ChatModelUnitTests):
    pass


@pytest.mark.asyncio
@pytest.mark.filterwarnings("ignore:.*is marked with '@pytest.mark.asyncio'")
class TestIntegration(Standard, ChatModelIntegrationTests):
    pass


class Forecast(BaseModel):
    sky: str


def test_it_drives_a_langgraph_agent(script):
    def get_weather(city: str) -> str:
        """Weather in a city."""
        return f"Snow in {city}"

    model = script(call("get_weather", city="札幌"), '{"sky": "snow"}')
    agent = create_agent(ChatYobu(model=model), [get_weather], response_format=ProviderStrategy(Forecast))
    assert agent.invoke({"messages": "Weather?"})["structured_response"] == Forecast(sky="snow")
    assert "Snow in 札幌" in model.generator.prompts[-1]


def test_what_is_cut_off_is_never_mended_into_a_call_or_a_value(script):
    chat = ChatYobu(model=script(call("Forecast", sky="clear" * 20), '{"sky": "' + "clear" * 20), max_tokens=70)
    reply = chat.bind_tools([Forecast]).invoke("Go.")
    assert (reply.tool_calls, reply.response_metadata["finish_reason"]) == ([], "length")
    with pytest.raises(yobu.GenerationError, match="cut off"):
        chat.with_structured_output(Forecast).invoke("Go.")
