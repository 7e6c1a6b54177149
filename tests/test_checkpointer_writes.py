"""What makes `ChromaSaver`'s writes fast, and that it costs no data."""

import time
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from langchain_taoctx import StorageError
from langchain_taoctx.core.memory import archive_of
from langchain_taoctx.core.storage.database import _Shared
from langchain_taoctx.core.storage.table import Table
from langgraph_taoctx import ChromaSaver
from langgraph_taoctx.checkpointer.rows import ThreadRows
from tests.benchmarks.checkpoints import chat_graph, talker
from tests.fixtures.stores import meanwhile

THREAD = {"configurable": {"thread_id": "t"}}


def put(saver, messages):
    checkpoint = empty_checkpoint() | {"channel_values": {"messages": messages}}
    return saver.put(THREAD, checkpoint, {}, {"messages": 1})


def write_together(memory, saver, config, writes):
    """Each `(task, channel, value)` from a thread of its own, queued before any can start."""
    lock = archive_of(memory).database.lock(ThreadRows.of(None, "t").prefix)
    futures = []
    with ThreadPoolExecutor(len(writes)) as pool, lock:
        for task, *write in writes:
            futures.append(pool.submit(saver.put_writes, config, [write], task))
            while len(saver._commits._waiting) < len(futures) and not futures[-1].done():
                time.sleep(0.001)
    return [future.exception() for future in futures]


def test_concurrent_writes_share_one_and_keep_their_order(memory, monkeypatch):
    config, sizes, insert = put(saver := ChromaSaver(memory), []), [], Table.insert

    def counted(table, rows):
        sizes.append(len(rows := list(rows)))
        insert(table, rows)

    monkeypatch.setattr(Table, "insert", counted)
    writes = [("a", "x", 1), ("b", "x", object()), ("c", "x", 3), ("a", "x", 4)]
    errors = write_together(memory, saver, config, writes)
    assert [error is not None for error in errors] == [False, True, False, False] and sizes == [2]
    write_together(memory, saver, config, [("d", "__error__", 5), ("d", "__error__", 6)])
    assert [value for *_, value in saver.get_tuple(config).pending_writes] == [1, 3, 6]


def test_a_shared_write_that_fails_is_acknowledged_to_nobody(memory, monkeypatch):
    def fail():
        raise StorageError("The disk is full.")

    config = put(saver := ChromaSaver(memory), [])
    meanwhile(monkeypatch, "insert", fail)
    errors = write_together(memory, saver, config, [(task, "x", 1) for task in "abc"])
    assert [type(error) for error in errors] == [StorageError] * 3
    assert saver.get_tuple(config).pending_writes == []


def test_a_stored_message_is_not_serialized_again(memory):
    class Counting(JsonPlusSerializer):
        def dumps_typed(self, value):
            serialized.extend([value] if isinstance(value, HumanMessage) else [])
            return super().dumps_typed(value)

    serialized, saver = [], ChromaSaver(memory, serde=Counting())
    put(saver, [HumanMessage(f"message {n}") for n in range(40)])
    put(saver, [*saver.get(THREAD)["channel_values"]["messages"], HumanMessage("one more")])
    assert len(serialized) == 41


@pytest.mark.parametrize(
    "change",
    [
        lambda message: message.additional_kwargs.update(key="other"),
        lambda message: message.additional_kwargs.update(key=UUID(int=1)),
        lambda message: setattr(message, "extra_field", 1),
    ],
)
def test_a_message_changed_in_place_is_stored_anew(memory, change):
    message = HumanMessage("hi", additional_kwargs={"key": str(UUID(int=1))})
    put(saver := ChromaSaver(memory), [message])
    change(message)
    put(saver, [message])
    after, before = (found.checkpoint["channel_values"]["messages"] for found in saver.list(THREAD))
    assert after == [message] != before


def test_a_running_thread_is_saved_and_loaded_without_a_read(memory, monkeypatch):
    graph, methods, call = chat_graph(ChromaSaver(memory), talker()), [], _Shared.call
    graph.invoke({"messages": "hi"}, THREAD)

    def counted(shared, collection, method, **arguments):
        methods.append(method)
        return call(shared, collection, method, **arguments)

    monkeypatch.setattr(_Shared, "call", counted)
    assert len(graph.invoke({"messages": "again"}, THREAD)["messages"]) == 4
    assert set(methods) == {"add"}


def test_savers_on_one_folder_see_each_others_changes(memory):
    one, other, said = ChromaSaver(memory), ChromaSaver(memory), [HumanMessage("long " * 50)]
    put(one, said)
    latest = put(other, [])
    assert one.get_tuple(THREAD).config == latest
    other.delete_thread("t")
    assert one.get_tuple(THREAD) is None
    put(one, said)
    assert ChromaSaver(memory).get(THREAD)["channel_values"]["messages"] == said
