import asyncio
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.graph import START, StateGraph

from langchain_taoctx import Memory, StorageError, TaoctxWarning, UsageError
from langchain_taoctx.core.storage import connection, database
from langgraph_taoctx import (
    ChromaSaver,
    ChromaStore,
    ContextState,
    add_context_nodes,
    context_messages,
    purge,
    repair,
)
from tests.crashes import kill_writer, lost, start
from tests.servers import HOST, chroma_server, free_port
from tests.support import FACT, QUESTION, ScriptedModel, recalled, stored
from tests.workers import Writer

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


def test_a_killed_writer_loses_nothing_that_it_acknowledged(tmp_path):
    acknowledged = []
    for n, delay in enumerate([None, 0.3, None]):
        acknowledged += kill_writer(tmp_path, n, delay)
        assert lost(tmp_path, acknowledged) == 0
    assert lost(tmp_path, ["never written"]) == 3


@posix
def test_a_write_that_does_not_fit_raises_and_damages_nothing(tmp_path):
    writer = Writer(tmp_path)
    writer.write("first")
    writer.memory.close()
    with start("fill", tmp_path, "big") as process:
        acknowledged = process.stdout.read().split()
    assert (
        process.returncode == 0 and acknowledged[0] == "big-0" and acknowledged[-1] == "recovered"
    )
    assert lost(tmp_path, ["first", *acknowledged]) == 0


def test_four_processes_on_one_user_lose_and_duplicate_nothing(tmp_path):
    with chroma_server(tmp_path) as (url, server):
        workers = [start("race", url, name) for name in "abcd"]
        assert [worker.stdout.readline() for worker in workers] == ["ready\n"] * 4
        with ThreadPoolExecutor(4) as pool:
            written = " ".join(
                pool.map(lambda worker: worker.communicate("go\n")[0], workers)
            ).split()
        assert [worker.returncode for worker in workers] == [0] * 4 and len(written) == 60
        reader = Writer(url)
        assert reader.labels() == [sorted(written)] * 3 and len(stored(reader.memory, "bob")) == 15
        with pytest.raises(UsageError, match="Stop the server"):
            purge(reader.memory)
        server.kill()
    for index in tmp_path.glob("*/*.bin"):
        index.write_bytes(b"torn")
    repair(tmp_path)
    assert lost(tmp_path, written) == 0


def test_workers_see_each_others_writes_and_deletions(location):
    with Memory(location) as one, Memory(location) as other:
        assert not recalled(other.prepare(QUESTION, user_id="ada").messages)
        one.add(FACT, user_id="ada", thread_id="monday")
        assert FACT in recalled(other.prepare(QUESTION, user_id="ada").messages)
        one.forget(user_id="ada")
        assert not recalled(other.prepare(QUESTION, user_id="ada").messages)


def test_a_server_that_is_absent_is_named():
    url = f"http://{HOST}:{free_port()}"
    with pytest.raises(StorageError, match=url):
        ChromaSaver(url)


@posix
def test_a_frozen_or_dead_server_is_an_error_until_it_is_back(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "REQUEST_SECONDS", 2)
    port = free_port()
    with chroma_server(tmp_path, port) as (url, server):
        memory = Memory(url)
        memory.add(FACT, user_id="ada", thread_id="monday")
        server.send_signal(signal.SIGSTOP)
        with pytest.raises(StorageError, match="Timeout"):
            memory.add("lost", user_id="ada")
        server.send_signal(signal.SIGCONT)
    with pytest.warns(TaoctxWarning, match=url):
        assert memory.prepare(QUESTION, user_id="ada").report.degraded
    with chroma_server(tmp_path, port), memory:
        assert FACT in recalled(memory.prepare(QUESTION, user_id="ada").messages)


def chat_graph(memory):
    model = ScriptedModel()

    def call_model(state):
        return {"messages": model.invoke(context_messages(state, memory))}

    builder = StateGraph(ContextState).add_node("model", call_model)
    ctx = add_context_nodes(builder, memory, strict=True)
    builder.add_edge(START, ctx.entry).add_edge("model", ctx.exit)
    return builder.compile(ChromaSaver(memory), store=ChromaStore(memory))


def run_of(n):
    return {"messages": f"note {n}"}, {"configurable": {"user_id": n % 4, "thread_id": n}}


def notes(memory):
    return sorted(int(turn[0].split()[1]) for user in range(4) for turn in stored(memory, user))


def test_eight_threads(memory):
    graph = chat_graph(memory)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: graph.invoke(*run_of(n)), range(16)))
    assert notes(memory) == [*range(16)]


async def test_a_hundred_async_runs_never_touch_chroma_on_the_event_loop(memory, monkeypatch):
    callers, call = set(), database._Shared.call

    def watched(*args, **kwargs):
        callers.add(threading.current_thread())
        return call(*args, **kwargs)

    graph = chat_graph(memory)
    monkeypatch.setattr(database._Shared, "call", watched)
    states = await asyncio.gather(*(graph.ainvoke(*run_of(n)) for n in range(100)))
    assert callers and threading.current_thread() not in callers
    assert {len(state["messages"]) for state in states} == {2} and notes(memory) == [*range(100)]
