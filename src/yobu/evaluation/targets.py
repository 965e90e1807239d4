"""What is measured: a model that yobu runs, or a server just as it is."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import httpx

from yobu import bridge
from yobu.errors import GenerationError, LoadError
from yobu.evaluation.cases import Case
from yobu.events import Done
from yobu.messages import Call, Message
from yobu.request import Request, Sampling

if TYPE_CHECKING:
    from yobu.model import Model

Target: TypeAlias = Callable[[Case], Sequence[Call]]


def model_target(model: "Model", max_tokens: int) -> Target:
    async def answer(case: Case) -> Sequence[Call]:
        request = Request(case.messages, tools=case.tools, sampling=Sampling(max_tokens))
        return [event async for event in model.respond(request) if isinstance(event, Done)][-1].reply.calls

    return bridge.blocking(answer)


def server_target(url: str, max_tokens: int, name: str = "default", key: str | None = None) -> Target:
    """Any server with OpenAI's chat completions. One that cannot be reached ends the run; a refusal fails the case."""
    address = url.rstrip("/").removesuffix("/chat/completions").removesuffix("/v1") + "/v1/chat/completions"
    client = httpx.Client(
        headers={"Authorization": f"Bearer {key}"} if key else {}, timeout=httpx.Timeout(1800, connect=10)
    )

    def answer(case: Case) -> Sequence[Call]:
        body = {"messages": [m.to_dict() for m in case.messages], "tools": [tool.to_dict() for tool in case.tools]}
        settings = {"model": name, "temperature": 0, "max_tokens": max_tokens, "parallel_tool_calls": True}
        try:
            response = client.post(address, json=body | settings)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise LoadError(f"Cannot reach {address}: {error}") from None
        if response.status_code in (401, 403, 404, 405, 429, 503):  # these say nothing of the case
            raise LoadError(f"{address} answered {response.status_code}: {response.text[:300]}")
        try:
            return Message.from_dict({"role": "assistant"} | response.json()["choices"][0]["message"]).calls
        except (ValueError, LookupError, TypeError):
            raise GenerationError(f"HTTP {response.status_code}: {response.text[:300]}") from None

    return answer
