"""The proxy when the upstream, the client or the storage misbehaves."""

import asyncio
import json
import socket
import threading
from uuid import uuid4

import openai
import pytest
from starlette.responses import HTMLResponse, JSONResponse

from langchain_taoctx import Memory, StorageError
from langchain_taoctx.core.storage.turn_log import TurnLog
from tests.proxying import PATIENCE, chunk, completion, proxy_of, raw_upstream, stream
from tests.servers import HOST
from tests.support import stored

DONE = b"data: [DONE]\n\n"
HELLO = [{"role": "user", "content": "Hello."}]


@pytest.fixture(scope="module")
def upstream():
    with raw_upstream() as upstream:
        yield upstream


@pytest.fixture(scope="module")
def proxy(upstream, tmp_path_factory):
    with Memory(tmp_path_factory.mktemp("m"), base_url=f"{upstream.url}/?v=1", model="m") as memory:
        with proxy_of(memory) as proxy:
            yield proxy


@pytest.fixture
def user():
    return uuid4().hex


def create(proxy, **fields):
    return proxy.client().chat.completions.create(model="m", messages=HELLO, **fields)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_an_error_and_its_retry_after_are_relayed(proxy, upstream, user, is_streamed):
    error = {"message": "Slow down.", "code": "rate_limit_exceeded"}
    upstream.response = JSONResponse({"error": error}, 429, {"Retry-After": "7", "Set-Cookie": "a"})
    with pytest.raises(openai.RateLimitError) as raised:
        create(proxy, user=user, stream=is_streamed)
    headers = raised.value.response.headers
    assert raised.value.body == error and headers["retry-after"] == "7"
    assert "set-cookie" not in headers and stored(proxy.memory, user) == []


@pytest.mark.parametrize(("given", "relayed"), [(503, 503), (200, 502), (302, 502)])
def test_a_page_of_html_becomes_an_openai_error(proxy, upstream, given, relayed):
    upstream.response = HTMLResponse("<h1>Down</h1>", given)
    response = proxy.post()
    assert response.status_code == relayed and "Down" in response.json()["error"]["message"]


def test_an_upstream_that_is_not_there_is_a_502(tmp_path):
    with socket.socket() as silent:
        silent.bind((HOST, 0))  # ours, and not listening
        with Memory(tmp_path, base_url=f"http://{HOST}:{silent.getsockname()[1]}") as memory:
            with proxy_of(memory) as proxy:
                response = proxy.post()
    assert response.status_code == 502 and response.json()["error"]["type"] == "server_error"


def test_models_are_the_upstreams_or_else_the_setting(proxy, upstream):
    upstream.response = JSONResponse({"object": "list", "data": [{"id": "big"}]})
    assert [model.id for model in proxy.client().models.list()] == ["big"]
    assert str(upstream.requests[-1].url) == f"{upstream.url}/models?v=1"
    upstream.response = HTMLResponse("", 404)
    assert [model.id for model in proxy.client().models.list()] == ["m"]


@pytest.mark.parametrize("ending", [[chunk("stop"), DONE], [chunk("stop")], [DONE]])
def test_a_stream_may_be_split_anywhere_and_end_loosely(proxy, upstream, user, ending):
    text = "数据\u2028库"
    data = b"".join([b": alive\n\n", chunk(content=text), *ending]).replace(b"\n", b"\r\n")
    upstream.response = stream(*(data[n : n + 1] for n in range(len(data))))
    first, last = create(proxy, user=user, stream=True)
    assert first.choices[0].delta.content == text and last.taoctx["remembered"]
    assert stored(proxy.memory, user) == [["Hello.", text]]


def test_of_several_choices_the_first_is_stored_and_usage_follows(proxy, upstream, user):
    usage = b'data: {"choices": [], "usage": {"total_tokens": 9}}\n\n'
    choices = [chunk("stop", 1, content="B"), chunk(content="A"), chunk("stop")]
    upstream.response = stream(*choices, usage, DONE)
    assert [*create(proxy, user=user, stream=True, n=2)][-1].usage.total_tokens == 9
    assert stored(proxy.memory, user) == [["Hello.", "A"]]


def test_streamed_calls_without_an_index_stay_apart(proxy, upstream, user):
    calls = [{"id": key, "function": {"name": key, "arguments": "{}"}} for key in "ab"]
    upstream.response = stream(*(chunk("tool_calls", tool_calls=[c]) for c in calls), DONE)
    assert len([*create(proxy, user=user, stream=True)]) == 2
    (turn,) = proxy.memory.turns(user_id=user)
    assert [call["name"] for call in turn.messages[1].tool_calls] == ["a", "b"]


@pytest.mark.parametrize(
    ("ending", "message"),
    [([], "ended before"), ([b'data: {"error": {"message": "Overloaded"}}\n\n', DONE], "Overl")],
)
def test_a_broken_stream_is_an_error_and_is_not_stored(proxy, upstream, user, ending, message):
    upstream.response = stream(chunk(content="Half a"), *ending)
    with pytest.raises(openai.APIError, match=message):
        list(create(proxy, user=user, stream=True))
    assert stored(proxy.memory, user) == []


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_disconnect_cancels_a_silent_upstream(proxy, upstream, user, has_begun):
    asked, cancelled = threading.Event(), threading.Event()

    async def stall(scope, receive, send):
        if has_begun:
            await send({"type": "http.response.start", "status": 200})
            await send(
                {"type": "http.response.body", "body": chunk(content="A"), "more_body": True}
            )
        asked.set()
        await asyncio.wait_for(receive(), PATIENCE)
        cancelled.set()

    upstream.response = stall
    if has_begun:
        with create(proxy, user=user, stream=True) as chunks:
            assert next(chunks).choices[0].delta.content == "A" and not cancelled.is_set()
    else:
        body = json.dumps({"model": "m", "messages": HELLO, "user": user})
        head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(body)}"
        with socket.create_connection((HOST, proxy.http.base_url.port)) as connection:
            connection.sendall(f"{head}\r\n\r\n{body}".encode())
            assert asked.wait(PATIENCE) and not cancelled.is_set()
    assert cancelled.wait(PATIENCE)
    assert stored(proxy.memory, user) == []


@pytest.mark.filterwarnings("ignore::langchain_taoctx.TaoctxWarning")
def test_a_failed_write_keeps_the_reply_and_degrades_health(proxy, upstream, user, monkeypatch):
    def fail(*_):
        raise StorageError("/secret/folder is full")

    upstream.response = completion("Hi.")
    with proxy_of(proxy.memory, cache_ttl=60) as proxy:
        proxy.post(user=user)
        counts = {"writes": 1, "failed_writes": 0, "failed_recalls": 0}
        assert proxy.http.get("/health").json() == {"status": "ok", **counts}
        monkeypatch.setattr(TurnLog, "entries", fail)
        reply = proxy.post("Which database?", user=user)
        assert reply.json()["choices"][0]["message"]["content"] == "Hi."
        assert not reply.json()["taoctx"]["remembered"]
        counts |= {"failed_writes": 1, "failed_recalls": 1}
        assert proxy.http.get("/health").json() == {"status": "degraded", **counts}
        stats = proxy.http.get("/v1/memory/stats", params={"user": user})
        assert stats.status_code == 503 and "secret" not in stats.text + reply.text
