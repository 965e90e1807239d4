"""The page at the server's root, and the stream of raw events that it draws."""

import base64
import codecs
import functools
import hashlib
import time
from collections.abc import Iterator
from importlib.resources import files

from starlette.responses import HTMLResponse, Response

from yobu.events import Done, Event, Reasoning, Start, Text, Tokens
from yobu.server.exchange import Endpoint, Frame, Json, Visit, WireProtocol
from yobu.server.protocols import openai
from yobu.server.protocols.chat import Chat, ChatBody

_Decoder = codecs.getincrementaldecoder("utf-8")


@functools.cache
def _assemble() -> tuple[str, str]:
    """The page as one file, so that it loads before the user has given a key; and a policy that allows nothing else."""
    html, style, script = (
        files(__name__).joinpath(name).read_text("utf-8") for name in ("index.html", "style.css", "script.js")
    )
    html = html.replace('<link rel="stylesheet" href="style.css">', f"<style>{style}</style>")
    html = html.replace('<script type="module" src="script.js"></script>', f'<script type="module">{script}</script>')
    style, script = (base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in (style, script))
    policy = f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; connect-src 'self'"
    return html, f"{policy}; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


def page(status: int = 200, headers: dict[str, str] | None = None) -> Response:
    html, policy = _assemble()
    return HTMLResponse(html, status, {"Content-Security-Policy": policy, "Vary": "Accept", **(headers or {})})


class Trace(Chat):
    """A chat completion that also shows its prompt and its tokens."""

    def __init__(self, visit: Visit, body: ChatBody) -> None:
        super().__init__(visit, body)
        self.stream = True
        self.started = time.monotonic()
        self.first_token: float | None = None
        self.decoder = _Decoder("replace")  # a character of several tokens is shown on its last

    def encode(self, event: Event) -> Iterator[Frame]:
        elapsed = time.monotonic() - self.started
        match event:
            case Start(prompt, tokens):
                spell, decoder = self.visit.site.model.format.vocabulary.token_bytes, _Decoder("replace")
                yield {"type": "start", "prompt": prompt, "tokens": [decoder.decode(spell(token)) for token in tokens]}
            case Tokens(written):
                self.first_token = self.first_token or elapsed
                shown = [
                    {"text": self.decoder.decode(t.bytes), "source": t.source, "logprob": t.logprob} for t in written
                ]
                yield {"type": "tokens", "tokens": shown}
            case Text(text):
                yield {"type": "text", "text": text}
            case Reasoning(text):
                yield {"type": "reasoning", "text": text}
            case Done(reply):
                timing: Json = {"first_token": self.first_token or elapsed, "total": elapsed}
                yield {"type": "done", "completion": self.whole(reply), "timing": timing}


PROTOCOL = WireProtocol([Endpoint("POST", "/playground/turn", Trace, ChatBody)], openai.error)
