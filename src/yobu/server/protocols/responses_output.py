"""A response's list of output items, and the events by which a client builds the same list."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from yobu.server.exchange import Json
from yobu.server.protocols.common import pieces


@dataclass
class Output:
    stem: str  # of the response's id; each item's id holds it, so that the item can be found again
    items: list[Json] = field(default_factory=list)  # those that are finished
    frames: int = 0
    writing: str | None = None  # the kind of text part that is open
    fresh_logprobs: list[Json] = field(default_factory=list)  # of tokens whose text has not been sent
    _item: Json = field(default_factory=dict)
    _texts: list[str] = field(default_factory=list)
    _logprobs: list[Json] = field(default_factory=list)

    def frame(self, kind: str, **fields: Any) -> Json:
        self.frames += 1
        return {"type": f"response.{kind}", "sequence_number": self.frames - 1, **fields}

    def write(self, kind: Literal["output_text", "reasoning_text"], text: str) -> Iterator[Json]:
        if self.writing != kind:
            yield from self.close()
            self.writing, self._texts, self._logprobs = kind, [], []
            if kind == "output_text":
                yield self._begin("msg", {"type": "message", "role": "assistant", "content": []})
            else:
                yield self._begin("rs", {"type": "reasoning", "summary": [], "content": []})
            yield self._within("content_part.added", content_index=0, part=self._part())
        logprobs, self.fresh_logprobs = self.fresh_logprobs, []
        self._texts.append(text)
        self._logprobs += logprobs
        yield self._within(f"{kind}.delta", content_index=0, delta=text, logprobs=logprobs)

    def close(self, status: str = "completed") -> Iterator[Json]:
        if self.writing:
            part = self._part()
            yield self._within(f"{self.writing}.done", content_index=0, text=part["text"], logprobs=self._logprobs)
            yield self._within("content_part.done", content_index=0, part=part)
            yield self._end({"content": [part], "status": status})
            self.writing = None

    def call(self, named: Json, text: str, custom: bool) -> Iterator[Json]:
        prefix, kind, key = ("ctc", "custom_tool_call", "input") if custom else ("fc", "function_call", "arguments")
        yield from self.close()
        yield self._begin(prefix, {"type": kind, key: "", **named})
        for piece in pieces(text):
            yield self._within(f"{kind}_{key}.delta", delta=piece)
        yield self._within(f"{kind}_{key}.done", name=named["name"], **{key: text})
        yield self._end({key: text, "status": "completed"})

    def _part(self) -> Json:
        part = {"type": self.writing, "text": "".join(self._texts)}
        return part | {"annotations": [], "logprobs": list(self._logprobs)} if self.writing == "output_text" else part

    def _begin(self, prefix: str, item: Json) -> Json:
        self._item = {"id": f"{prefix}_{self.stem}_{len(self.items)}", "status": "in_progress", **item}
        return self.frame("output_item.added", output_index=len(self.items), item=self._item)

    def _within(self, kind: str, **fields: Any) -> Json:
        return self.frame(kind, item_id=self._item["id"], output_index=len(self.items), **fields)

    def _end(self, fields: Json) -> Json:
        self.items.append(self._item | fields)
        return self.frame("output_item.done", output_index=len(self.items) - 1, item=self.items[-1])
