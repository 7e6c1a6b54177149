"""Real clients through the proxy, in front of a strict model."""

import json
from uuid import uuid4

import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI

from langchain_taoctx import Memory
from langchain_taoctx.core.messages.injected import BRIEF
from tests.proxying import proxy_of
from tests.servers import Call, ScriptedServer
from tests.support import FACT, QUESTION, chat, filler, stored

WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}


@pytest.fixture(scope="module")
def server():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def upstream(server):
    server.requests.clear()
    server.replies.clear()
    return server


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("memory")


@pytest.fixture(scope="module")
def proxy(server, folder):
    with Memory(folder, base_url=server.url, model="default", preferences=True) as memory:
        with proxy_of(memory) as proxy:
            yield proxy


@pytest.fixture(scope="module")
def thrifty(server, folder):
    settings = {"base_url": server.url, "max_prompt_tokens": 600, "brief_answers": True}
    with Memory(folder, **settings) as memory, proxy_of(memory, cache_ttl=600) as proxy:
        yield proxy


@pytest.fixture
def user():
    return uuid4().hex


def said(text, role="user", **fields):
    return {"role": role, "content": text, **fields}


def call(key, arguments="{}", **fields):
    function = {"name": "run", "arguments": arguments}
    return {"id": key, "type": "function", "function": function, **fields}


@pytest.mark.parametrize("stream", [False, True])
def test_the_openai_client_recalls_across_threads(proxy, upstream, user, stream):
    def ask(text, thread):
        reply = proxy.client().chat.completions.create(
            model="m",
            messages=[said(text)],
            user=user,
            stream=stream,
            extra_headers={"X-TAOMEM-Session-Id": thread},
        )
        return next(c for c in reply if c.choices[0].finish_reason) if stream else reply

    upstream.script("A sound choice.", "PostgreSQL.")
    assert ask(FACT, "monday").taoctx["remembered"]
    assert stored(proxy.memory, user, thread_id="monday") == [[FACT, "A sound choice."]]
    block = ask(QUESTION, "friday").taoctx
    recalled, question = upstream.requests[1]["messages"]
    assert FACT in recalled["content"] and question == said(QUESTION)
    assert block["tokens_saved"] == -block["recalled_tokens"] < 0
    assert {s["name"]: s["status"] for s in block["stages"]}["retrieve"] == "ran"


def test_chat_openai_runs_a_streamed_tool_loop(proxy, upstream, user):
    calls = [Call("a", "weather", {"city": "Oslo"}), Call("b", "weather", {"city": "北京"})]
    upstream.script(calls, "Both are cold.", "Cold.")
    model = ChatOpenAI(
        model="m", base_url=f"{proxy.url}/v1", api_key="unused", model_kwargs={"user": user}
    )
    messages = [HumanMessage("What is the weather in Oslo and Beijing?")]
    first, *rest = model.bind_tools([WEATHER]).stream(messages, extra_body={"session_id": "one"})
    asked = sum(rest, first)
    assert [c["args"] for c in asked.tool_calls] == [c.args for c in calls]
    messages += [asked, *(ToolMessage("minus nine", tool_call_id=c.id) for c in calls)]
    assert model.invoke(messages, extra_body={"session_id": "one"}).text == "Both are cold."

    (turn,) = proxy.memory.turns(user_id=user)
    assert [m.type for m in turn.messages] == ["human", "ai", "tool", "tool", "ai"]
    assert turn.messages[1].tool_calls == asked.tool_calls
    assert upstream.requests[0]["tools"] == [WEATHER]
    model.invoke("How was the weather in Oslo?", extra_body={"session_id": "two"})
    assert "Both are cold." in upstream.requests[2]["messages"][0]["content"]


def test_messages_and_unknown_fields_arrive_as_they_came(proxy, upstream, user):
    proxy.memory.add(chat(FACT, "Noted."), user_id=user, thread_id="monday")
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    custom = {"id": "c", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}
    calls = [call("a", '{ "n":1.50 }', extra_content={"sig": "x"}), call("b", "{oops"), custom]
    messages = [
        said([{"type": "text", "text": "Be kind.", "cache_control": {"ttl": "1h"}}], "developer"),
        said([image, {"type": "text", "text": "\ud800 \0"}], name="ada", id=7, type="message"),
        said(None, "assistant", tool_calls=calls, reasoning_content="Hm.", refusal=None),
        *(said("done", "tool", tool_call_id=key, vendor=[1]) for key in "abc"),
        said(QUESTION, vendor={"a": None}),
    ]
    upstream.script("OK")
    fields = {"user": user, "top_k": 5, "seed": 2**63 + 1, "metadata": {"team": "x"}}
    assert proxy.post(messages=messages, **fields).json()["taoctx"]["remembered"]
    assert FACT in upstream.requests[0]["messages"].pop(-2)["content"]
    assert upstream.requests == [{"model": "m", "messages": messages, **fields}]


def test_shortened_and_mended_messages_keep_their_other_fields(thrifty, upstream, user):
    long = json.dumps({"text": filler(200)})
    messages = [
        said("Be kind.", "developer", vendor=0),
        said("Which shelf is number 77?", vendor=1),
        said(None, "assistant", tool_calls=[call("a", long, sig=2), call("a")], vendor=3),
        said(filler(300), "tool", tool_call_id="a", vendor=4),
    ]
    upstream.script("OK")
    block = thrifty.post(messages=messages, user=user).json()["taoctx"]
    system, question, asked, result, missing = upstream.requests[0]["messages"]
    assert system == said(f"Be kind.\n{BRIEF}", "developer", vendor=0)
    assert question == messages[1] and asked["vendor"] == 3 and result["vendor"] == 4
    first, second = asked["tool_calls"]
    assert first["sig"] == 2 and len(json.loads(first["function"]["arguments"])["text"]) < 2_000
    assert missing["tool_call_id"] == second["id"] != "a"
    assert block["prompt_tokens"] <= 600 < block["tokens_saved"]
    assert filler(300) in stored(thrifty.memory, user)[0]


def test_the_thread_is_named_in_three_ways_that_go_no_further(proxy, upstream, user):
    upstream.script(*"abcd")
    both = {"metadata": {"session_id": "meta"}, "session_id": "field"}
    proxy.post(user=user, headers={"X-TAOMEM-Session-Id": "周一".encode()}, **both)
    proxy.post(user=user, **both)
    proxy.post(user=user, session_id="field")
    proxy.post(user=user)
    threads = [turn.thread_id for turn in proxy.memory.turns(user_id=user)]
    assert threads == ["周一", "meta", "field", "default"]
    assert all(set(body) == {"model", "messages", "user"} for body in upstream.requests)


def test_without_a_user_or_a_thread_nothing_is_remembered(proxy, upstream):
    upstream.script("Noted.", "No idea.")
    assert not proxy.post(FACT).json()["taoctx"]["remembered"]
    proxy.post(QUESTION, model=None)
    assert upstream.requests[1] == {"model": "default", "messages": [said(QUESTION)]}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"messages": "hi"}, "`messages`"),
        ({"messages": []}, "`messages`"),
        ({"messages": [{"content": "hi"}]}, "`messages[0]`"),
        ({"messages": [said(5)]}, "`messages[0]`"),
        ({"messages": [said("", "assistant", tool_calls=[1])]}, "`messages[0].tool_calls`"),
        ({"user": ["ada"]}, "`user`"),
        ({"metadata": {"session_id": {}}}, "`metadata.session_id`"),
        ({"tools": "all"}, "`tools`"),
        ({"model": None}, "`model`"),
        ({"messages": [said(filler(200), "system"), said("Hi")]}, "`max_prompt_tokens`"),
    ],
)
def test_a_mistake_is_a_400_that_names_it(thrifty, upstream, fields, named):
    response = thrifty.post(**fields)
    assert response.status_code == 400 and named in response.json()["error"]["message"]
    assert not upstream.requests


def test_the_json_routes(proxy, upstream, user):
    def get(route, **query):
        return proxy.http.get(f"/v1/memory/{route}", params={"user": user, **query})

    graph = proxy.memory.graph(user_id=user)
    old = graph.record_decision("Use SQLite")
    graph.record_decision("Use PostgreSQL", reason="many writers", replaces=old.id)
    upstream.script("OK")
    block = proxy.post("I prefer short answers.", user=user, session_id="t").json()["taoctx"]

    assert get("resume").json() == {"resume": graph.resume()}
    assert get("resume", max_tokens=0).json() == get("resume", project="x").json() == {"resume": ""}
    assert get("why", query="postgresql").json()["steps"][-1]["reason"] == "many writers"
    assert {node["id"] for node in get("graph").json()["nodes"]} == {n.id for n in graph.nodes()}
    stats = get("stats").json()
    assert stats["threads"][0]["thread_id"] == "t" and stats["usage"]["requests"] == 1
    assert stats["usage"]["prompt_tokens"] == block["prompt_tokens"]
    (preference,) = get("preferences").json()["preferences"]
    path = f"/v1/memory/preferences/{preference['id']}"
    assert proxy.http.delete(path, params={"user": "another"}).status_code == 400
    assert proxy.http.delete(path, params={"user": user}).status_code == 204
    assert get("preferences").json() == {"preferences": []}
    for response in (get("why"), get("stats", user=""), get("resume", max_tokens="-1")):
        assert response.status_code == 400


def answer(proxy, text, **fields):
    return proxy.post(text, **fields).json()["choices"][0]["message"]["content"]


def test_there_is_no_cache_unless_asked_for(proxy, upstream, user):
    upstream.script("one", "two")
    assert [answer(proxy, QUESTION, user=user) for _ in range(2)] == ["one", "two"]


def test_the_cache_answers_a_rewording_in_another_thread(thrifty, upstream, user):
    upstream.script("Paris.", "for another user", "for another model", "for other options")
    thrifty.post("What is the capital of France?", user=user, session_id="a", stream=True)
    reworded = "what's France's capital"
    (cached,) = thrifty.client().chat.completions.create(
        model="m", messages=[said(reworded)], user=user, stream=True, extra_body={"session_id": "b"}
    )
    assert cached.choices[0].delta.content == "Paris." and cached.taoctx["cached"]
    assert stored(thrifty.memory, user, thread_id="b") == [[reworded, "Paris."]]
    assert answer(thrifty, reworded, user=user, session_id="c") == "Paris."
    assert answer(thrifty, reworded, user=f"{user}2") == "for another user"
    assert answer(thrifty, reworded, user=user, model="n") == "for another model"
    assert answer(thrifty, reworded, user=user, temperature=1) == "for other options"


def test_the_cache_misses_once_memory_has_learnt_or_forgotten(thrifty, upstream, user):
    def ask():
        return answer(thrifty, QUESTION, user=user, session_id=uuid4().hex)

    upstream.script("No idea.", "PostgreSQL.", "Redis.", "Forgotten.")
    assert ask() == ask() == "No idea."
    hint = "Is PostgreSQL the database for orders?"  # it states no fact, but is recalled
    thrifty.memory.add(chat(hint), user_id=user, thread_id="monday")
    assert ask() == ask() == "PostgreSQL."
    thrifty.memory.graph(user_id=user).record_decision("Use Redis for orders")
    assert ask() == "Redis."
    thrifty.memory.forget(user_id=user)
    assert ask() == "Forgotten."


def test_the_cache_takes_no_tool_call_and_nothing_without_a_user(thrifty, upstream, user):
    upstream.script([Call("a", "weather", {})], "sunny", "one", "two")
    assert [answer(thrifty, "Weather?", user=user) for _ in range(2)] == [None, "sunny"]
    assert [answer(thrifty, "Weather?") for _ in range(2)] == ["one", "two"]
