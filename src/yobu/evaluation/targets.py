"""What is measured: a model that yobu runs, or a server just as it is."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import aiohttp

from yobu import bridge
from yobu.errors import GenerationError, LoadError
from yobu.evaluation.cases import Case
from yobu.events import Done
from yobu.messages import Call, Message, Withheld
from yobu.request import Request, Sampling

if TYPE_CHECKING:
    from yobu.model import Model

Target: TypeAlias = Callable[[Case], Sequence[Call]]  # the reply's calls, followed by those that were Withheld


def withheld_from(record: Mapping[str, Any]) -> Withheld:
    call = Call(record["name"], record["arguments"], confidence=record["confidence"])
    return Withheld.of(call, record["reason"], tuple(record["missing"]))


def model_target(model: "Model", max_tokens: int, withhold: bool = True) -> Target:
    async def answer(case: Case) -> Sequence[Call]:
        request = Request(case.messages, tools=case.tools, sampling=Sampling(max_tokens), withhold=withhold)
        reply = [event async for event in model.respond(request) if isinstance(event, Done)][-1].reply
        return (*reply.calls, *reply.withheld)

    return bridge.blocking(answer)


def server_target(
    url: str, max_tokens: int, name: str = "default", key: str | None = None, withhold: bool = True
) -> Target:
    """Any server with OpenAI's chat completions. One that cannot be reached ends the run; a refusal fails the case."""
    address = url.rstrip("/").removesuffix("/chat/completions").removesuffix("/v1") + "/v1/chat/completions"
    if key and not (key.isascii() and key.isprintable()):
        raise LoadError("The API key has a line break or another character that no key has.")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    timeout = aiohttp.ClientTimeout(total=1800, sock_connect=10)

    async def post(body: object) -> tuple[int, str]:
        async with (
            aiohttp.ClientSession(headers=headers, timeout=timeout, trust_env=True) as session,
            session.post(address, json=body, allow_redirects=False) as response,
        ):
            return response.status, await response.text(errors="replace")

    def answer(case: Case) -> Sequence[Call]:
        body = {"messages": [m.to_dict() for m in case.messages], "tools": [tool.to_dict() for tool in case.tools]}
        settings = {"model": name, "temperature": 0, "max_tokens": max_tokens, "parallel_tool_calls": True}
        try:
            status, text = bridge.block(
                bridge.settle(post(body | settings | ({} if withhold else {"withhold": False})))
            )
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise LoadError(f"Cannot reach {address}: {str(error) or 'it does not answer'}") from None
        if status in (401, 403, 404, 405, 429, 503):  # these say nothing of the case
            raise LoadError(f"{address} answered {status}: {text[:300]}")
        try:
            reply = json.loads(text)
            calls = Message.from_dict({"role": "assistant"} | reply["choices"][0]["message"]).calls
            return (*calls, *map(withheld_from, reply.get("withheld", ())))
        except (ValueError, LookupError, TypeError):
            raise GenerationError(f"HTTP {status}: {text[:300]}") from None

    return answer
