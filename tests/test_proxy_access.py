"""Keys, the Host header, web pages, limits, and what stops the proxy from starting."""

import argparse
import socket
import sys
from functools import partial

import openai
import pytest

from langchain_taoctx import Memory, UsageError
from langgraph_taoctx.app.proxy import command
from tests.proxying import API_KEYS, KEYS, bearer, proxy_of, raw_upstream
from tests.servers import HOST
from tests.support import FACT, QUESTION, stored

READS = [f"/v1/memory/{name}" for name in ("resume", "why", "graph", "stats", "preferences")]
READS += [f"/dashboard/{name}" for name in ("users", "thread", "graph")]


@pytest.fixture(scope="module")
def upstream():
    with raw_upstream() as upstream:
        yield upstream


@pytest.fixture(scope="module")
def open_memory(upstream, tmp_path_factory):
    return partial(Memory, tmp_path_factory.mktemp("memory"), base_url=upstream.url)


@pytest.fixture(scope="module")
def keyless(open_memory):
    with open_memory() as memory, proxy_of(memory, max_body_bytes=1_000) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def keyed(open_memory):
    with open_memory(api_keys=API_KEYS, upstream_key="upstream-key") as memory:
        with proxy_of(memory, host="0.0.0.0") as proxy:
            yield proxy


def test_every_route_with_data_needs_a_key(keyed):
    for key in ("wrong", KEYS["shop"][:-1], KEYS["shop"] + "x", "shop"):
        with pytest.raises(openai.AuthenticationError):
            keyed.client(key).models.list()
    refused = [keyed.http.get(path) for path in READS]
    refused += [keyed.post(), keyed.http.delete("/v1/memory/preferences/x")]
    refused.append(keyed.post(headers={"Authorization": "Bearer 钥匙".encode()}))
    assert {response.status_code for response in refused} == {401}
    assert keyed.http.get("/health", headers={"Host": "memory.example"}).status_code == 200


def test_each_key_sees_only_its_own_users(keyed, upstream):
    def get(path, key, user):
        query = {"user": user, "thread": "default", "query": "postgresql"}
        return keyed.http.get(path, params=query, headers=bearer(key)).text

    keyed.post(FACT, bearer("shop"), user="ada")
    assert stored(keyed.memory, "shop/ada") == [[FACT, "OK"]]
    assert "PostgreSQL" in get("/dashboard/thread", "shop", "ada")
    assert [get("/dashboard/users", key, "") for key in KEYS] == [
        '{"users":["ada"]}',
        '{"users":[]}',
    ]
    for user in ("ada", "shop/ada", "../shop/ada"):
        assert not any("PostgreSQL" in get(path, "blog", user) for path in READS)
        assert not keyed.post(QUESTION, bearer("blog"), user=user).json()["taoctx"][
            "recalled_tokens"
        ]
    assert keyed.post(QUESTION, bearer("shop"), user="ada").json()["taoctx"]["recalled_tokens"]


def test_a_key_is_no_default_user(keyed):
    def block(text, key, **fields):
        return keyed.post(text, bearer(key), **fields).json()["taoctx"]

    assert not block(FACT, "shop")["remembered"]
    assert block(FACT, "shop", session_id="one")["remembered"]
    assert not block(QUESTION, "shop", session_id="two")["recalled_tokens"]
    assert not block(QUESTION, "blog", session_id="one")["recalled_tokens"]
    assert block(QUESTION, "shop", session_id="one")["recalled_tokens"]


def test_a_clients_key_is_never_forwarded(keyed, keyless, upstream):
    keyed.post(headers=bearer("shop"))
    keyless.post(headers=bearer("shop"))
    sent = [request.headers.get("authorization") for request in upstream.requests[-2:]]
    assert sent == ["Bearer upstream-key", None]
    assert KEYS["shop"] not in repr(keyed.memory.settings)


def test_on_loopback_the_host_header_must_say_so(keyless):
    for host in ("localhost", "LOCALHOST:1", "127.0.0.1:8700", "[::1]:8700"):
        assert keyless.post(headers={"Host": host}).status_code == 200
    for host in ("other.example", "localhost.example", "127.0.0.1.example:80", "a@localhost"):
        refused = [keyless.http.get(path, headers={"Host": host}) for path in ("/", "/health")]
        refused.append(keyless.post(headers={"Host": host}))
        assert {response.status_code for response in refused} <= {400, 403}


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_a_web_page_cannot_use_a_proxy_without_keys(keyless, headers):
    assert keyless.post(headers=headers).json()["error"]["type"] == "permission_error"
    assert keyless.http.get("/v1/models", headers=headers).status_code == 403
    assert keyless.post(headers={"Origin": keyless.url}).status_code == 200


def test_a_body_has_a_limit_even_in_chunks(keyless):
    post = partial(keyless.http.post, "/v1/chat/completions")
    for response in (keyless.post("x" * 1_000), post(content=iter([b" " * 600] * 2))):
        assert response.status_code == 413 and "1,000 bytes" in response.json()["error"]["message"]
    assert keyless.post("x" * 900).status_code == 200


def test_every_refusal_has_openais_shape(keyless):
    post = partial(keyless.http.post, "/v1/chat/completions")
    responses = [post(content=content) for content in (b"", b"[]", b"\xff{", b"[" * 999)]
    responses += [keyless.http.get("/v1/nothing"), keyless.http.get("/v1/chat/completions")]
    assert [response.status_code for response in responses] == [400] * 4 + [404, 405]
    assert {r.json()["error"]["type"] for r in responses} == {"invalid_request_error"}


@pytest.fixture
def serve(open_memory):
    """`taoctx serve`, on a port that is taken, so that it never begins to serve."""
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    with socket.create_server((HOST, 0)) as taken:
        port = ["--port", str(taken.getsockname()[1])]
        yield lambda *flags: command.run(parser.parse_args([*port, *flags]), open_memory)


@pytest.mark.parametrize(
    ("flags", "keys", "message"),
    [
        ([], "", "--base-url"),
        (["--base-url", "localhost:8000"], "", "http or https"),
        (["--host", "0.0.0.0"], "", "TAOCTX_API_KEYS"),
        ([], "shop:secret", "Item 1 .* at least 16"),
        ([], "a:secret-0123456789,b:secret-0123456789", "Item 2 .* another name"),
        (["--base-url", f"http://{HOST}/v1"], "", "Cannot listen .* in use"),
    ],
)
def test_a_bad_start_is_one_clear_error(serve, monkeypatch, flags, keys, message):
    monkeypatch.setenv("TAOCTX_API_KEYS", keys)
    with pytest.raises(UsageError, match=message) as raised:
        serve(*flags)
    assert "secret" not in str(raised.value)


def test_a_missing_extra_is_named(serve, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(UsageError, match=r"langgraph-taoctx\[serve\]"):
        serve()
