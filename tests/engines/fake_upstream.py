"""A scripted server that speaks vLLM's or SGLang's completions, over the tiny tokenizer."""

import asyncio
import json

from aiohttp import web
from engines.weights import CHATML, tiny_tokenizer

from yobu import bridge


class FakeUpstream:
    """Each completion takes the next of `replies`; the last one is repeated. A number is an HTTP error."""

    def __init__(self, folder, *replies, kind="vllm", enforces="json", model="tiny", controls=()):
        self.tokenizer = tiny_tokenizer()
        self.tokenizer.add_special_tokens(list(controls))
        self.tokenizer.save(str(folder / "tokenizer.json"))
        settings = {"eos_token": "<|im_end|>", "chat_template": CHATML}
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        self.folder, self.replies, self.kind, self.enforces, self.model = folder, list(replies), kind, enforces, model
        self.bodies, self.keys = [], set()
        self.open = 0  # streams
        self.pause_after = None  # tokens; streams wait there for as long as this is set
        self.hung = False
        self.refusal = "No."
        self.version = "0.32.0"
        self.port = 0
        self.start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def prompts(self):
        return [self.tokenizer.decode(body["prompt"], skip_special_tokens=False) for body in self.bodies]

    def start(self):
        async def listen():
            self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.01)
            await self._runner.setup()
            await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=1024).start()
            self.port = self._runner.addresses[0][1]

        bridge.spawn(listen()).result()

    def stop(self):
        bridge.spawn(self._runner.cleanup()).result()

    async def _handle(self, request):
        self.keys.add(request.headers.get("Authorization"))
        while self.hung:
            await asyncio.sleep(0.01)
        if request.path == "/v1/completions":
            return await self._complete(request, await request.json())
        entry = {"id": self.model, "owned_by": self.kind, "root": str(self.folder), "max_model_len": 4096}
        pages = {"/health": {}, "/v1/models": {"data": [entry]}, "/model_info": {"tokenizer_path": entry["root"]}}
        pages["/version"] = {"version": self.version}
        if request.path == "/tokenize":
            return web.json_response({"tokens": self.tokenizer.encode((await request.json())["prompt"]).ids})
        return web.json_response(pages[request.path]) if request.path in pages else web.Response(status=404)

    def _reply(self, body):
        grammar = body.get("ebnf") or body.get("structured_outputs", {}).get("grammar")
        if "zq7" in json.dumps(body):  # yobu's probe
            return "Hi" if not self.enforces else 400 if grammar and self.enforces != "lark" else '"zq7"'
        self.bodies.append(body)
        return self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]

    def _ids(self, piece):
        """A reply is a text, written a character at a time, or a list of pieces that count as one token each."""
        ids = self.tokenizer.encode(piece).ids
        return ids if len(piece) == 1 else ids[:1]

    async def _complete(self, request, body):
        reply = self._reply(body)
        if isinstance(reply, int):
            return web.json_response({"error": {"message": self.refusal}}, status=reply)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        steps = [(piece, self._ids(piece)) for piece in reply][: body["max_tokens"]]
        self.open += 1
        try:
            for count, (text, ids) in enumerate([*steps, ("", [])]):
                while count == self.pause_after:
                    await asyncio.sleep(0.02)
                finish = None if ids else "stop" if len(steps) == len(reply) else "length"
                scores = None if body["logprobs"] is None else {"token_logprobs": [-0.01] * len(ids)}
                choice = {"text": text, "token_ids": ids, "finish_reason": finish, "logprobs": scores}
                await response.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
            await response.write(b"data: [DONE]\n\n")
        except ConnectionError:
            pass
        finally:
            self.open -= 1
        return response
