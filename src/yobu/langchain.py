"""yobu as a LangChain chat model, in process."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing
from typing import Any

from pydantic import ConfigDict, Field

import yobu
from yobu import bridge, exact
from yobu.errors import GenerationError, RequestError
from yobu.events import Done, Reasoning, Reply, Text
from yobu.model import Model
from yobu.tools.types import typed_schema

try:
    from langchain_core.language_models import BaseChatModel, LangSmithParams, LanguageModelInput
    from langchain_core.language_models.chat_models import agenerate_from_stream, generate_from_stream
    from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, convert_to_openai_messages
    from langchain_core.messages.tool import tool_call_chunk
    from langchain_core.outputs import ChatGenerationChunk, ChatResult
    from langchain_core.runnables import Runnable, RunnableLambda
    from langchain_core.tools import BaseTool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langchain_core.utils.pydantic import is_basemodel_subclass
except ModuleNotFoundError as error:
    raise ImportError(
        'ChatYobu needs the langchain extra. In your clone of yobu, run: pip install ".[langchain]"'
    ) from error

# LangChain passes these to every model. yobu is always strict, and tracing is not its business.
_FOR_OTHERS = {"strict", "stream", "ls_structured_output_format"}


class ChatYobu(BaseChatModel):
    """`model` is whatever `yobu.load` takes, or a model that it returned. Calls take yobu's own options too."""

    model_config = ConfigDict(extra="forbid", populate_by_name=True)

    model: str | Model
    load_options: dict[str, Any] = Field(default_factory=dict, repr=False, exclude=True)  # may hold a key
    options: dict[str, Any] = Field(default_factory=dict)
    temperature: float | None = None
    max_tokens: int | None = None
    stop: list[str] | None = Field(None, alias="stop_sequences")
    streaming: bool = False  # LangChain then streams to callbacks during `invoke`, too
    _loaded: Model

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        self._loaded = yobu.load(self.model, **self.load_options) if isinstance(self.model, str) else self.model

    def bind_tools(
        self,
        tools: Sequence[dict[str, Any] | type | Callable[..., Any] | BaseTool],
        *,
        tool_choice: Any = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        choice = "required" if tool_choice in ("any", True) else tool_choice or None
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], tool_choice=choice, **kwargs)

    def with_structured_output(
        self, schema: dict[str, Any] | type, *, include_raw: bool = False, method: str = "json_schema", **kwargs: Any
    ) -> Runnable[LanguageModelInput, Any]:
        """Every `method` gives the same thing: a reply held to the schema while it is written."""
        is_model = isinstance(schema, type) and is_basemodel_subclass(schema)

        def parse(message: AIMessage) -> Any:
            if message.response_metadata["finish_reason"] != "stop":
                raise GenerationError("The value was cut off by the token limit or the context.")
            if not is_model:
                return exact.loads(message.text)
            if hasattr(schema, "model_json_schema"):
                return typed_schema(schema).read(message.text)
            return schema.parse_raw(message.text)  # type: ignore[union-attr]

        def with_raw(message: AIMessage) -> dict[str, Any]:
            try:
                return {"raw": message, "parsed": parse(message), "parsing_error": None}
            except (ValueError, GenerationError) as error:
                return {"raw": message, "parsed": None, "parsing_error": error}

        traced = {"kwargs": {"method": method}, "schema": schema}
        bound = self.bind(schema=_json_schema(schema), ls_structured_output_format=traced, **kwargs)
        return bound | RunnableLambda(with_raw if include_raw else parse)

    async def _chunks(
        self, messages: list[BaseMessage], stop: list[str] | None, kwargs: dict[str, Any]
    ) -> AsyncGenerator[ChatGenerationChunk, None]:
        own = {"temperature": self.temperature, "max_tokens": self.max_tokens, "stop": stop or self.stop}
        options: Any = self.options | {name: value for name, value in own.items() if value is not None}
        options |= {name: value for name, value in kwargs.items() if name not in _FOR_OTHERS}
        match options.pop("response_format", None):
            case {"type": "json_schema", "json_schema": {"schema": schema}}:
                options["schema"] = schema
            case {"type": "json_object"}:
                options["schema"] = {"type": "object"}
            case other if other not in (None, {"type": "text"}):
                raise RequestError("response_format must be of type json_schema, json_object or text.")
        async with aclosing(self._loaded.astream(list(map(_message, messages)), **options)) as events:
            async for event in events:
                match event:
                    case Text(text):
                        yield ChatGenerationChunk(message=AIMessageChunk(content=text))
                    case Reasoning(text):
                        yield ChatGenerationChunk(
                            message=AIMessageChunk(content="", additional_kwargs={"reasoning_content": text})
                        )
                    case Done(reply):
                        yield ChatGenerationChunk(message=self._last_chunk(reply))

    def _last_chunk(self, reply: Reply) -> AIMessageChunk:
        """Calls are sent whole: LangChain would mend the JSON of one that was cut off, and run it."""
        usage = reply.usage
        finish = {"calls": "tool_calls", "repeats": "tool_calls", "stop_text": "stop"}.get(reply.finish, reply.finish)
        told = {"withheld": [call.to_record() for call in reply.withheld], "cut_off": reply.cut_off}
        overruled = {name: value for name, value in told.items() if value}
        return AIMessageChunk(
            content="",
            tool_call_chunks=[
                tool_call_chunk(name=call.name, args=call.to_dict()["function"]["arguments"], id=call.id, index=index)
                for index, call in enumerate(reply.calls)
            ],
            usage_metadata={
                "input_tokens": usage.prompt_tokens,
                "output_tokens": usage.completion_tokens,
                "total_tokens": usage.prompt_tokens + usage.completion_tokens,
                "input_token_details": {"cache_read": usage.cached_tokens},
                "output_token_details": {"reasoning": usage.reasoning_tokens},
            },
            response_metadata={"model_name": self._loaded.name, "finish_reason": finish} | overruled,
            chunk_position="last",
        )

    def _stream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        return bridge.blocking_iterator(self._chunks)(messages, stop, kwargs)

    def _astream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        return self._chunks(messages, stop, kwargs)

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return generate_from_stream(self._stream(messages, stop, **kwargs))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return await agenerate_from_stream(self._astream(messages, stop, **kwargs))

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        return super()._get_ls_params(stop or self.stop, **{"model": self._loaded.name} | kwargs)

    @property
    def _identifying_params(self) -> dict[str, Any]:
        """LangChain's caches key on these."""
        own = {"temperature": self.temperature, "max_tokens": self.max_tokens, "default_stop": self.stop}
        return {"model": self._loaded.name} | own | self.options

    @property
    def _llm_type(self) -> str:
        return "yobu"


def _message(message: BaseMessage) -> dict[str, Any]:
    """One message in OpenAI's spelling. An AI message's other blocks repeat its calls or its reasoning."""
    if not isinstance(message, AIMessage):
        return convert_to_openai_messages(message)
    reasoning = "".join(block.get("reasoning", "") for block in message.content_blocks if block["type"] == "reasoning")
    calls = [{"id": call["id"], "name": call["name"], "arguments": call["args"]} for call in message.tool_calls]
    return {"role": "assistant", "content": str(message.text), "tool_calls": calls, "reasoning_content": reasoning}


def _json_schema(schema: Any) -> Any:
    if isinstance(schema, dict) and not ("function" in schema or "parameters" in schema):
        return schema
    # Pydantic 2 models are read by yobu itself. The rest follow LangChain's conventions.
    return schema if hasattr(schema, "model_json_schema") else convert_to_openai_tool(schema)["function"]["parameters"]
