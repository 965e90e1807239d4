"""A response's list of input items, read as messages."""

import itertools
from collections.abc import Iterator

from yobu.errors import RequestError
from yobu.messages import Call, Message, content_text
from yobu.server.exchange import Json, Visit
from yobu.server.failure import Failure
from yobu.server.protocols import openai


def gather_items(visit: Visit, given: str | list[Json], previous: str | None) -> list[Json]:
    """Every item of the conversation, with those that the client left in our keeping."""
    items: list[Json] = [{"role": "user", "content": given}] if isinstance(given, str) else given
    referred: dict[str, Json] = {}
    opened: set[str] = set()

    def resolve(item: Json) -> Json:
        if item.get("type") != "item_reference" and item.keys() != {"id"}:
            return item
        name = str(item.get("id"))
        stem = name.partition("_")[2].partition("_")[0]  # an item's id holds its response's
        if stem not in opened and (kept := visit.site.store.get(visit.scope, f"resp_{stem}")):
            opened.add(stem)
            referred.update({item["id"]: item for item in kept["response"]["output"]})
        if name not in referred:
            raise RequestError(f"No item has the id {name!r}, or it is referred to twice. Send the item itself.")
        return referred.pop(name)  # only once, or a small body could stand for a huge conversation

    earlier = recall(visit, previous, 400) if previous else None
    return [*(earlier["input"] + earlier["response"]["output"] if earlier else []), *map(resolve, items)]


def recall(visit: Visit, name: str, status: int) -> Json:
    kept: Json | None = visit.site.store.get(visit.scope, name)
    if kept is None:
        raise Failure(status, f"Previous response with id {name!r} not found.", "previous_response_not_found")
    return kept


def _read_item(item: Json, visit: Visit) -> Message | None:
    match item.get("type") or "message":
        case "message":
            return Message.from_dict(item)
        case "function_call" | "custom_tool_call" as kind:
            arguments = item.get("arguments") if kind == "function_call" else {"input": item.get("input")}
            call = Call.from_dict({"id": item.get("call_id"), "name": openai.flat_name(item), "arguments": arguments})
            return Message("assistant", calls=(call,))
        case "function_call_output" | "custom_tool_call_output":
            return Message("tool", content_text(item.get("output")), call_id=str(item.get("call_id") or ""))
        case "reasoning":
            thought = content_text(item.get("content") or item.get("summary"))
            return Message("assistant", reasoning=thought) if thought else None
        case "compaction":
            raise RequestError("A compaction item is encrypted for another server. Send the conversation itself.")
        case other:  # what a hosted tool did elsewhere
            visit.skipped.append(f"item:{other}")
            return None


def read_items(items: list[Json], visit: Visit) -> Iterator[Message]:
    """Neighbouring reasoning, text and calls are one turn of the assistant."""
    messages = filter(None, (_read_item(item, visit) for item in items))
    for role, group in itertools.groupby(messages, lambda message: message.role):
        run = list(group)
        if role == "assistant":
            text, thought = (
                "\n".join(filter(None, texts)) for texts in zip(*((m.content, m.reasoning) for m in run), strict=True)
            )
            run = [Message(role, text, tuple(call for message in run for call in message.calls), thought)]
        yield from run
