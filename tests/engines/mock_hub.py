"""The part of the Hugging Face hub's protocol that a download uses, served from memory."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "ab" * 20
REPO = "maker/model"


class Hub(ThreadingHTTPServer):
    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = files
        self.requests = []  # (method, path, user agent)
        self.gated = False
        self.stall = None  # a file whose download hangs halfway
        self.stalled, self.stopped = threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def downloaded(self):
        return sorted(path.split("/", 5)[5] for verb, path, _ in self.requests if verb == "GET" and "/resolve/" in path)

    def stop(self):
        self.stopped.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append((self.command, path, self.headers["User-Agent"]))
        if path in (f"/api/models/{REPO}", f"/api/models/{REPO}/revision/main"):
            self.answer(200, {"id": REPO, "sha": COMMIT})
        elif path.startswith(f"/api/models/{REPO}/revision/"):
            self.answer(404, {}, {"X-Error-Code": "RevisionNotFound"})
        elif path.startswith(f"/api/models/{REPO}/tree/"):
            entries = [{"type": "file", "path": n, "size": len(b), "oid": digest(b)} for n, b in hub.files.items()]
            self.answer(200, entries)
        elif not path.startswith(f"/{REPO}/resolve/"):
            self.answer(401, {}, {"X-Error-Code": "RepoNotFound"})
        elif hub.gated:
            self.answer(401, {}, {"X-Error-Code": "GatedRepo"})
        else:
            name = path.split("/", 5)[5]
            headers = {"ETag": f'"{digest(hub.files[name])}"', "X-Repo-Commit": COMMIT}
            self.answer(200, hub.files[name], headers, stall=name == hub.stall)

    do_HEAD = do_GET

    def answer(self, status, body, headers=None, stall=False):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ((headers or {}) | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if stall else body)
            if stall:
                self.server.stalled.set()
                self.server.stopped.wait()

    def log_message(self, *_):
        pass


def digest(content):
    return hashlib.sha1(content).hexdigest()
