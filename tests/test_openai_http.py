"""`ChatOpenAI` over real HTTP, behind the graph and behind the chain."""

import sys

import openai
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from langchain_taoctx import ContextRunnable
from langgraph_taoctx import ContextState, add_context_nodes, context_messages
from langgraph_taoctx.app import demo
from tests.servers import SMALL_MODEL, Call, ScriptedServer, check_request, small_model_server

FACT = "The name of our staging server is Kestrel."
QUESTION = "What is the name of our staging server?"


@tool
def read_log(day: int) -> str:
    """The log of one day."""
    return "\n".join(f"Day {day}, job {n}: copied {n * 37} rows in {n % 9} s." for n in range(60))


def config(thread, user="ada"):
    return {"configurable": {"user_id": user, "thread_id": thread}}


def build_graph(memory, model, checkpointer=None, **options):
    builder = StateGraph(ContextState)
    builder.add_node("model", lambda s: {"messages": model.invoke(context_messages(s, memory))})
    builder.add_node("tools", ToolNode([read_log]))
    ctx = add_context_nodes(builder, memory, **options)
    builder.add_edge(START, ctx.entry)
    builder.add_conditional_edges("model", tools_condition, {"tools": "tools", END: ctx.exit})
    builder.add_edge("tools", ctx.entry)
    return builder.compile(checkpointer=checkpointer)


def ask_graph(memory, model, text, config, **options):
    graph = build_graph(memory, model, **options)
    return graph.invoke({"messages": [("user", text)]}, config)["messages"]


def ask_chain(memory, model, text, config, **options):
    chain, messages = ContextRunnable(memory, **options).wrap(model), [HumanMessage(text)]
    while True:
        messages.append(reply := chain.invoke(messages, config))
        if not reply.tool_calls:
            return messages
        messages += map(read_log.invoke, reply.tool_calls)


@pytest.fixture(params=[ask_graph, ask_chain], ids=["graph", "chain"])
def ask(request):
    """Runs one turn to its end, and returns its messages."""
    return request.param


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


@pytest.fixture(scope="module")
def small_model_url():
    with small_model_server() as url:
        yield url


def chat(url, model="scripted", max_retries=0, **options):
    return ChatOpenAI(
        base_url=url, model=model, api_key="unused", max_retries=max_retries, **options
    )


def texts(request):
    return [message["content"] or "" for message in request["messages"]]


def stored(memory, thread):
    turns = memory.turns(user_id="ada", thread_id=thread)
    return [[message.text for message in turn.messages] for turn in turns]


def calls(*ids):
    return {"role": "assistant", "content": None, "tool_calls": [{"id": id} for id in ids]}


def result(id):
    return {"role": "tool", "tool_call_id": id, "content": "done"}


@pytest.mark.parametrize(
    "messages",
    [
        [],
        [result("a")],
        [calls("a", "b"), result("a")],
        [calls("a"), result("a"), result("a")],
        [calls("a"), result("a"), calls("a"), result("a")],
        [calls("a"), {"role": "user", "content": "Go on."}, result("a")],
    ],
)
def test_the_check_refuses_what_a_provider_would(messages):
    with pytest.raises(ValueError):
        check_request(messages)


def test_a_broken_history_is_refused_alone_and_accepted_behind_the_chain(memory, server):
    broken = [("user", "Read the log."), result("a"), ("user", "Well?")]
    server.script("Done.")
    with pytest.raises(openai.BadRequestError, match="not an open call"):
        chat(server.url).invoke(broken)
    assert (ContextRunnable(memory) | chat(server.url)).invoke(broken, config("a")).text == "Done."


@pytest.mark.parametrize("streaming", [False, True])
def test_another_thread_is_recalled_for_its_user_only(memory, server, ask, streaming):
    model = chat(server.url, streaming=streaming)
    server.script("Noted.", "It is Kestrel.", "I don't know.")
    ask(memory, model, FACT, config("monday"))
    ask(memory, model, QUESTION, config("friday"))
    ask(memory, model, QUESTION, config("friday", user="bob"))

    first, (block, question), stranger = map(texts, server.requests)
    assert first == [FACT]
    assert block.startswith("<retrieved_memory>") and FACT in block
    assert [question] == stranger == [QUESTION]
    assert stored(memory, "friday") == [[QUESTION, "It is Kestrel."]]


@pytest.mark.parametrize("streaming", [False, True])
def test_a_loop_of_parallel_calls_stays_valid_and_in_budget(memory, server, ask, count, streaming):
    memory.add(FACT, user_id="ada", thread_id="monday")
    rounds = [[Call(f"call_{d}", "read_log", {"day": d}) for d in (n, n + 1)] for n in (1, 3, 5)]
    server.script(*rounds, "All is well.")
    model = chat(server.url, streaming=streaming).bind_tools([read_log])
    task, budget = "Check the logs of our staging server.", 900

    messages = ask(
        memory, model, task, config("friday"), max_prompt_tokens=budget, tools=[read_log]
    )

    assert sum(count(message.text) for message in messages) > 4 * budget
    for request in server.requests:
        assert sum(map(count, texts(request))) + count(str(request["tools"])) <= budget
        assert FACT in texts(request)[0] and task in texts(request)
    assert (
        len({texts(request)[0] for request in server.requests}) == 1
    )  # prompt caches keep hitting
    logs = [read_log.invoke({"day": day}) for day in range(1, 7)]
    assert [message.text for message in messages if message.type == "tool"] == logs
    assert stored(memory, "friday") == [[message.text for message in messages]]


def test_a_call_id_that_the_model_reuses_is_sent_back_unique(memory, server, ask):
    server.script(*([Call("call_0", "read_log", {"day": day})] for day in (1, 2)), "Done.")
    messages = ask(memory, chat(server.url).bind_tools([read_log]), "Read two logs.", config("a"))
    assert stored(memory, "a") == [[message.text for message in messages]]


async def test_the_chain_streams_tool_calls_and_records_them_whole(memory, server):
    server.script([Call("a", "read_log", {"day": 1}), Call("b", "read_log", {"day": 2})])
    chain = ContextRunnable(memory).wrap(chat(server.url)).bind_tools([read_log])

    chunks = [chunk async for chunk in chain.astream("Read two logs.", config("monday"))]

    assert sum(bool(chunk.tool_call_chunks) for chunk in chunks) > 2
    [turn] = await memory.aturns(user_id="ada")
    recorded = [(call["id"], call["args"]) for call in turn.messages[-1].tool_calls]
    assert recorded == [("a", {"day": 1}), ("b", {"day": 2})]


def test_the_graph_streams_the_reply_and_no_recalled_text(memory, server):
    memory.add(FACT, user_id="ada", thread_id="monday")
    server.script("It is called Kestrel.")
    graph = build_graph(memory, chat(server.url))

    stream = graph.stream({"messages": [QUESTION]}, config("friday"), stream_mode="messages")
    pieces = [chunk.text for chunk, _ in stream if chunk.text]

    assert len(pieces) > 1 and "".join(pieces) == "It is called Kestrel."


def test_retries_by_the_client_store_one_turn(memory, server, ask):
    server.script(429, 500, "Noted.")
    ask(memory, chat(server.url, max_retries=2), FACT, config("monday"))
    assert list(map(texts, server.requests)) == [[FACT]] * 3
    assert stored(memory, "monday") == [[FACT, "Noted."]]


def test_asking_again_after_an_error_stores_one_turn(memory, server, ask):
    server.script(500, "Noted.")
    with pytest.raises(openai.InternalServerError):
        ask(memory, chat(server.url), FACT, config("monday"))
    ask(memory, chat(server.url), FACT, config("monday"))
    assert list(map(texts, server.requests)) == [[FACT]] * 2
    assert stored(memory, "monday") == [[FACT, "Noted."]]


def test_a_graph_resumed_after_an_error_sends_the_same_prompt(memory, server):
    memory.add(FACT, user_id="ada", thread_id="monday")
    server.script([Call("a", "read_log", {"day": 1})], 503, "Kestrel.")
    graph = build_graph(memory, chat(server.url).bind_tools([read_log]), InMemorySaver())
    with pytest.raises(openai.InternalServerError):
        graph.invoke({"messages": [QUESTION]}, config("friday"))
    graph.invoke(None, config("friday"))

    _, failed, resumed = server.requests
    assert resumed == failed and FACT in texts(resumed)[0]
    assert stored(memory, "friday") == [[QUESTION, "", read_log.invoke({"day": 1}), "Kestrel."]]


def test_a_real_model_answers_from_what_was_recalled(memory, small_model_url, ask):
    model = chat(small_model_url, SMALL_MODEL, temperature=0, extra_body={"max_tokens": 24})
    memory.add(FACT, user_id="ada", thread_id="monday")
    assert "Kestrel" in ask(memory, model, QUESTION, config("friday"))[-1].text
    assert "Kestrel" not in ask(memory, model, QUESTION, config("friday", user="bob"))[-1].text


def test_the_demo_asks_with_our_prompt_and_with_everything(server, monkeypatch, capsys):
    monkeypatch.setenv("TAOCTX_BASE_URL", server.url)
    monkeypatch.setenv("TAOCTX_MODEL", "scripted")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    server.script("The first answer.", "The second answer.")
    demo.main()

    output = capsys.readouterr().out
    assert "The first answer." in output and "The second answer." in output
    ours, everything = ("\n".join(texts(request)) for request in server.requests)
    assert "from SQLite to Postgres" in ours and len(ours) < len(everything) / 4


def test_the_demo_says_in_one_line_that_the_model_is_unreachable(capsys):
    with ScriptedServer() as stopped:
        pass
    demo._ask(stopped.url, "scripted", [demo.QUESTION], [demo.QUESTION])
    [line] = capsys.readouterr().out.splitlines()
    assert "No answer" in line and stopped.url in line


def test_the_demo_says_in_one_line_that_the_extra_is_missing(server, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "langchain_openai", None)
    demo._ask(server.url, "scripted", [demo.QUESTION], [demo.QUESTION])
    [line] = capsys.readouterr().out.splitlines()
    assert "langgraph-taoctx[openai]" in line
