"""Keys, Host and Origin, the limits on a body, and what the server tells of its requests."""

import codecs
import json
import logging

import pytest
from prometheus_client.parser import text_string_to_metric_families
from server.dialects import CHAT, RESPONSES, each_dialect
from server.serving import QUESTION, call, eventually

from yobu.limits import LIMITS
from yobu.server.store import Store

KEYS = {"keys": ("first-key", "second-key")}
FIRST, SECOND = {"Authorization": "bearer first-key"}, {"x-api-key": "second-key"}


def test_a_key_guards_every_route_but_health(serve):
    served = serve("Hi", settings=KEYS)
    paths = served.http.get("/openapi.json", headers=FIRST).json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path]]
    assert len(routes) > 20
    for method, path in [
        *routes,
        ("get", "/"),
        ("get", "/metrics"),
        ("get", "/openapi.json"),
        ("get", "/health/../info"),
    ]:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer"}, {"x-api-key": ""}):
            assert served.http.request(method, path, headers=headers).status_code == 401, path
    assert served.http.get("/health").status_code == 200
    assert served.prompts == []


@each_dialect
def test_refusals_have_the_protocols_shape(serve, dialect):
    http = serve("Hi", settings=KEYS).http
    assert "API key" in dialect.message(dialect.post(http).json())
    wrong_method = http.get(dialect.path, headers=FIRST)
    assert wrong_method.status_code == 405 and "GET" in dialect.message(wrong_method.json())


def test_no_request_can_fetch_a_model(serve):
    response = serve().http.post("/api/pull", json={"model": "other"})
    assert (response.status_code, response.json()) == (404, {"error": "This server has no route POST '/api/pull'."})


def test_keys_share_neither_the_cache_nor_stored_responses(serve):
    http = serve("Hi", settings=KEYS).http
    replies = [RESPONSES.post(http, headers=headers).json() for headers in (FIRST, SECOND, FIRST)]
    assert [reply["usage"]["input_tokens_details"]["cached_tokens"] > 0 for reply in replies] == [False, False, True]
    name, item = replies[0]["id"], {"type": "item_reference", "id": replies[0]["output"][0]["id"]}
    assert (
        RESPONSES.post(http, headers=SECOND, previous_response_id=name).json()["error"]["code"]
        == "previous_response_not_found"
    )
    assert RESPONSES.post(http, headers=SECOND, input=[item, *QUESTION]).status_code == 400
    assert http.delete(f"/v1/responses/{name}", headers=SECOND).status_code == 404
    assert http.get(f"/v1/responses/{name}", headers=FIRST).json() == replies[0]
    assert http.delete(f"/v1/responses/{name}", headers=FIRST).json()["deleted"]
    assert http.get(f"/v1/responses/{name}", headers=FIRST).status_code == 404


def test_the_store_forgets_what_was_unused_for_longest():
    store = Store(capacity=25)
    store.add("", "a", "x" * 8)
    store.add("", "b", "y" * 8)
    store.get("", "a")
    store.add("", "c", "z" * 8)
    assert [store.get("", name) for name in "abc"] == ["x" * 8, None, "z" * 8]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "LOCALHOST:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "box.test"}, 200),
        ({"Host": "rebound.test"}, 403),
        ({"Host": "localhost.rebound.test"}, 403),
        ({"Host": "127.0.0.1.rebound.test:8000"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "localhost:8000", "Origin": "http://localhost:9000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "https://app.test"}, 200),
        ({"Origin": "https://app.test.other.test"}, 403),
    ],
)
def test_host_and_origin(serve, headers, status):
    served = serve("Hi", settings={"allowed_hosts": ("box.test",), "allowed_origins": ("https://app.test",)})
    assert CHAT.post(served.http, headers=headers).status_code == status
    assert len(served.prompts) == (status == 200)


def test_an_allowed_page_gets_its_preflight_without_the_key(serve):
    asking = {
        "Origin": "https://app.test",
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    response = serve(settings=KEYS | {"allowed_origins": ("https://app.test",)}).http.options(CHAT.path, headers=asking)
    assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, "https://app.test")
    assert serve().http.options(CHAT.path, headers=asking).status_code == 403


def test_paths_work_with_and_without_the_root_path(serve):
    http = serve(settings=KEYS | {"root_path": "/llm"}).http
    assert [http.get(path).status_code for path in ("/llm/health", "/health", "/llm/info")] == [200, 200, 401]
    assert http.get("/llm/info", headers=FIRST).status_code == 200


@each_dialect
@pytest.mark.parametrize("declared", [True, False])
def test_a_body_past_the_limit(serve, dialect, declared, monkeypatch):
    monkeypatch.setitem(LIMITS, "request body bytes", 5000)
    body = json.dumps(dialect.body).encode().ljust(5001)
    http = serve("Hi").http
    response = http.post(dialect.path, content=body if declared else iter([body[:3000], body[3000:]]))
    assert response.status_code == 413 and "request body bytes" in dialect.message(response.json())
    assert http.post(dialect.path, content=body[:5000]).status_code == 200


def test_nesting_is_refused_at_the_stated_depth(serve):
    http, limit = serve("Hi").http, LIMITS["request body nesting"]

    def post(depth):
        return http.post(
            CHAT.path, content=f'{{"messages": {json.dumps(QUESTION)}, "x": {"[" * (depth - 1)}1{"]" * (depth - 1)}}}'
        )

    assert post(limit).status_code == 200
    for depth in (limit + 1, 100_000):
        assert "request body nesting" in CHAT.message(post(depth).json())


@each_dialect
def test_too_many_entries_are_refused_before_any_is_read(serve, dialect):
    http = serve().http
    for name, limit in {"input" if dialect is RESPONSES else "messages": "messages", "tools": "tools"}.items():
        refusal = dialect.post(http, **{name: [None] * (LIMITS[limit] + 1)})
        assert f"limit on {limit}" in dialect.message(refusal.json())


def test_what_would_take_long_to_read_is_refused_unread(serve):
    served, text = serve(), "a" * 1_000_001
    assert "commas and brackets" in CHAT.post(served.http, x=[0] * 500_000).text
    for path, body in [
        (CHAT.path, {"messages": [{"role": "user", "content": text}]}),
        (CHAT.path, {"messages": QUESTION, "tools": [{"name": "f", "description": text}]}),
        ("/v1/messages/count_tokens", {"messages": QUESTION, "system": text}),
        ("/generate", {"inputs": text}),
        (CHAT.path, {"messages": [{"role": "assistant", "tool_calls": [{"name": "f"}] * 20_000}, *QUESTION]}),
    ]:
        assert "characters in a conversation" in served.http.post(path, json=body).text


def test_a_large_body_is_answered(serve):
    assert CHAT.ask(serve("Hi").http, padding="x" * 2**20)[1] == "Hi"


def test_bodies_as_people_really_send_them(serve):
    http, body = serve("Hi").http, json.dumps(CHAT.body, indent=1).replace("\n", "\r\n").encode()
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert http.post(CHAT.path, content=codecs.BOM_UTF8 + body, headers=form).status_code == 200
    for bad in (b"", b"{", '{"messages": "大阪"}'.encode("shift_jis"), b'{"temperature": NaN}', b'{"a": "\\ud83d"}'):
        assert "not valid JSON in UTF-8" in CHAT.message(http.post(CHAT.path, content=bad).json())


def test_the_log_and_the_metrics_count_requests_but_hold_no_content(serve, caplog):
    caplog.set_level(logging.INFO, "yobu.server")
    http = serve(call(city="Osaka"), settings=KEYS).http
    usage = CHAT.post(http, headers=FIRST).json()["usage"]
    http.get("/%1b[31m%0a?key=first-key")
    eventually(lambda: " 401 " in caplog.text and "finish=" in caplog.text)
    (served,), (refused,) = ([line for line in caplog.messages if word in line] for word in ("finish=", " 401 "))
    assert served.startswith("POST /v1/chat/completions 200 ")
    assert served.endswith(
        f"prompt={usage['prompt_tokens']} cached=0 completion={usage['completion_tokens']} calls=1 finish=calls"
    )
    assert refused.startswith("GET /%1B%5B31m%0A 401 ")
    page = http.get("/metrics", headers=FIRST).text
    samples = {
        (s.name, *s.labels.values()): s.value for family in text_string_to_metric_families(page) for s in family.samples
    }
    assert samples["yobu_requests_total", CHAT.path, "200"] == samples["yobu_requests_total", "other", "401"] == 1
    assert samples["yobu_tokens_total", "prompt"] == usage["prompt_tokens"]
    assert "Osaka" not in caplog.text + page and "first-key" not in caplog.text + page
