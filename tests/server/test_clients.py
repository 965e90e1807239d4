"""A tool round trip, streamed and whole, through each real client."""

import asyncio
import json

import anthropic
import ollama
import openai
import pytest
from huggingface_hub import InferenceClient
from pydantic import BaseModel
from server.serving import QUESTION, TOOLS, WEATHER, call

KEY = "sesame"
ANSWER = "Rain in 大阪, sun in 京都."
CITIES = ["大阪", "京都"]
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def get_weather(city: str) -> str:
    """The weather in a city."""
    return {"大阪": "wet-1", "京都": "dry-2"}[city]


@pytest.fixture
def url(serve):
    """A model that calls twice and then answers. Afterwards, its second prompt must hold both results, in order."""
    served = serve("Let me see.\n" + "\n".join(call(city=city) for city in CITIES), ANSWER, settings={"keys": (KEY,)})
    yield served.url
    (_, second) = served.prompts
    assert 0 < second.index("大阪") < second.index("京都") < second.index("wet-1") < second.index("dry-2")


@both_ways
def test_openai_chat(url, stream):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY)

    def ask(messages):
        if not stream:
            return client.chat.completions.create(model="gpt", messages=messages, tools=TOOLS).choices[0]
        with client.chat.completions.stream(model="gpt", messages=messages, tools=TOOLS) as events:
            return events.get_final_completion().choices[0]

    first = ask(QUESTION)
    assert (first.finish_reason, first.message.content.strip()) == ("tool_calls", "Let me see.")
    assert all(0.5 < each.confidence <= 1 for each in first.message.tool_calls)
    results = [
        {"role": "tool", "tool_call_id": each.id, "content": get_weather(**json.loads(each.function.arguments))}
        for each in first.message.tool_calls
    ]
    second = ask([*QUESTION, first.message, *results])
    assert (second.finish_reason, second.message.content) == ("stop", ANSWER)


@both_ways
@pytest.mark.parametrize("memory", ["items", "previous_response_id", "references"])
def test_openai_responses(url, stream, memory):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, _strict_response_validation=True)

    def ask(**options):
        options |= {"model": "gpt", "tools": [{"type": "function", **WEATHER}]}
        if not stream:
            return client.responses.create(**options)
        with client.responses.stream(**options) as events:
            return events.get_final_response()

    first = ask(input=QUESTION)
    assert [item.type for item in first.output] == ["message", "function_call", "function_call"]
    results = [
        {"type": "function_call_output", "call_id": item.call_id, "output": get_weather(**json.loads(item.arguments))}
        for item in first.output[1:]
    ]
    references = [{"type": "item_reference", "id": item.id} for item in first.output]
    second = ask(
        **{
            "items": {"input": [*QUESTION, *first.output, *results]},
            "previous_response_id": {"input": results, "previous_response_id": first.id},
            "references": {"input": [*QUESTION, *references, *results]},
        }[memory]
    )
    assert (second.status, second.output_text) == ("completed", ANSWER)
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.input_tokens - 1


@both_ways
def test_anthropic(url, stream):
    client = anthropic.Anthropic(base_url=url, api_key=KEY, _strict_response_validation=True)
    tools = [{"name": "get_weather", "description": "The weather.", "input_schema": WEATHER["parameters"]}]

    def ask(messages):
        if not stream:
            return client.messages.create(model="claude", max_tokens=20000, messages=messages, tools=tools)
        with client.messages.stream(model="claude", max_tokens=20000, messages=messages, tools=tools) as events:
            return events.get_final_message()

    first = ask(QUESTION)
    assert (first.stop_reason, [block.type for block in first.content]) == (
        "tool_use",
        ["text", "tool_use", "tool_use"],
    )
    results = [
        {"type": "tool_result", "tool_use_id": use.id, "content": get_weather(**use.input)} for use in first.content[1:]
    ]
    messages = [*QUESTION, {"role": "assistant", "content": first.content}, {"role": "user", "content": results}]
    second = ask(messages)
    assert (second.stop_reason, second.content[0].text) == ("end_turn", ANSWER)
    counted = client.messages.count_tokens(model="claude", messages=messages, tools=tools).input_tokens
    assert second.usage.cache_read_input_tokens > 0
    assert second.usage.input_tokens + second.usage.cache_read_input_tokens == counted


@both_ways
def test_ollama(url, stream):
    client = ollama.Client(url, headers={"Authorization": f"Bearer {KEY}"})

    def ask(messages):
        reply = client.chat("llama", messages, tools=[get_weather], stream=stream)
        lines = list(reply) if stream else [reply]
        assert [line.done for line in lines] == [False] * (len(lines) - 1) + [True]
        calls = [each for line in lines for each in line.message.tool_calls or []]
        return ollama.Message(
            role="assistant", content="".join(line.message.content for line in lines), tool_calls=calls
        )

    first = ask(QUESTION)
    results = [{"role": "tool", "content": get_weather(**each.function.arguments)} for each in first.tool_calls]
    assert ask([*QUESTION, first, *results]).content == ANSWER


@both_ways
def test_hugging_face_chat(url, stream):
    client = InferenceClient(base_url=url, api_key=KEY)

    def ask(messages):
        reply = client.chat_completion(messages, tools=TOOLS, stream=stream)
        return [chunk.choices[0].delta for chunk in reply] if stream else [reply.choices[0].message]

    calls = []
    for each in (each for part in ask(QUESTION) for each in part.tool_calls or []):
        if each.id:
            calls.append({"id": each.id, "function": {"name": each.function.name, "arguments": ""}})
        calls[-1]["function"]["arguments"] += each.function.arguments
    results = [
        {
            "role": "tool",
            "tool_call_id": each["id"],
            "content": get_weather(**json.loads(each["function"]["arguments"])),
        }
        for each in calls
    ]
    parts = ask([*QUESTION, {"role": "assistant", "tool_calls": calls}, *results])
    assert "".join(part.content or "" for part in parts) == ANSWER


@both_ways
def test_tgi_client_calls_through_a_grammar(serve, stream):
    client = InferenceClient(model=serve('{"city": "大阪"}', "It rains.<end> More.").url)

    def ask(prompt, **options):
        reply = client.text_generation(prompt, details=True, stream=stream, max_new_tokens=50, **options)
        *_, last = lines = list(reply) if stream else [reply]
        tokens = [line.token for line in lines] if stream else reply.details.tokens
        assert "".join(token.text for token in tokens if not token.special) == last.generated_text
        return last.generated_text, last.details.finish_reason

    text, finish = ask("Arguments:", grammar={"type": "json", "value": WEATHER["parameters"]})
    assert (json.loads(text), finish) == ({"city": "大阪"}, "eos_token")
    assert ask(f"Result: {get_weather(**json.loads(text))}", stop=["<end>"]) == ("It rains.", "stop_sequence")


def _langchain(kind, url):
    from langchain_anthropic import ChatAnthropic
    from langchain_ollama import ChatOllama
    from langchain_openai import ChatOpenAI

    if kind == "anthropic":
        return ChatAnthropic(model="claude", base_url=url, api_key=KEY)
    if kind == "ollama":
        headers = {"headers": {"Authorization": f"Bearer {KEY}"}}
        return ChatOllama(model="scripted", base_url=url, client_kwargs=headers, validate_model_on_init=True)
    return ChatOpenAI(model="gpt", base_url=f"{url}/v1", api_key=KEY, use_responses_api=kind == "responses")


@both_ways
@pytest.mark.parametrize("kind", ["chat", "responses", "anthropic", "ollama"])
def test_langchain(url, stream, kind):
    from langchain_core.tools import tool

    weather = tool(get_weather)
    model = _langchain(kind, url).bind_tools([weather])

    def ask(messages):
        first, *rest = model.stream(messages) if stream else [model.invoke(messages)]
        return sum(rest, first)

    first = ask(QUESTION)
    assert ask([*QUESTION, first, *map(weather.invoke, first.tool_calls)]).text == ANSWER


@both_ways
@pytest.mark.parametrize("kind", ["chat", "responses", "anthropic"])
def test_pydantic_ai(url, stream, kind):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    async def drain(context, events):
        async for _ in events:
            pass

    if kind == "anthropic":
        model = AnthropicModel("local", provider=AnthropicProvider(base_url=url, api_key=KEY))
    else:
        model_type = OpenAIChatModel if kind == "chat" else OpenAIResponsesModel
        model = model_type("local", provider=OpenAIProvider(base_url=f"{url}/v1", api_key=KEY))
    run = Agent(model, tools=[get_weather]).run("Weather?", event_stream_handler=drain if stream else None)
    assert asyncio.run(run).output == ANSWER


@both_ways
@pytest.mark.parametrize("kind", ["chat", "responses"])
def test_agents_sdk(url, stream, kind):
    import agents

    agents.set_tracing_disabled(True)

    async def run():
        async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY) as client:
            model = (agents.OpenAIChatCompletionsModel if kind == "chat" else agents.OpenAIResponsesModel)(
                "local", client
            )
            agent = agents.Agent(name="Weather", model=model, tools=[agents.function_tool(get_weather)])
            if not stream:
                return await agents.Runner.run(agent, "Weather?")
            result = agents.Runner.run_streamed(agent, "Weather?")
            async for _ in result.stream_events():
                pass
            return result

    assert asyncio.run(run()).final_output == ANSWER


def test_structured_output_through_each_client(serve):
    class Place(BaseModel):
        city: str

    url, osaka = serve('{"city": "Osaka"}').url, Place(city="Osaka")
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="-")
    assert (
        client.chat.completions.parse(model="m", messages=QUESTION, response_format=Place).choices[0].message.parsed
        == osaka
    )
    assert client.responses.parse(model="m", input=QUESTION, text_format=Place).output_parsed == osaka
    messages = anthropic.Anthropic(base_url=url, api_key="-").messages
    assert messages.parse(model="m", max_tokens=99, messages=QUESTION, output_format=Place).parsed_output == osaka
    assert (
        Place.model_validate_json(ollama.Client(url).generate("m", "Where?", format=Place.model_json_schema()).response)
        == osaka
    )


def test_each_client_lists_the_model(serve):
    url = serve(settings={"names": ("org/first", "second")}, context=1234).url
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="-")
    assert [model.id for model in client.models.list()] == ["org/first", "second"]
    assert client.models.retrieve("org/first").max_model_len == 1234
    assert [model.id for model in anthropic.Anthropic(base_url=url, api_key="-").models.list()] == [
        "org/first",
        "second",
    ]
    client = ollama.Client(url)
    assert [model.model for model in client.list().models] == ["org/first", "second"]
    assert client.ps().models[0].context_length == 1234
    shown = client.show("second")
    assert shown.modelinfo[f"{shown.modelinfo['general.architecture']}.context_length"] == 1234
    assert "tools" in shown.capabilities
    assert client.generate("second").done_reason == "load"
