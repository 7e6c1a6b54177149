import operator
import os
import pickle
from itertools import count as counter
from typing import Annotated
from uuid import uuid4

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from typing_extensions import TypedDict

from langchain_taoctx import Memory, TaoctxWarning, UsageError
from langchain_taoctx.core.memory import archive_of
from langgraph_taoctx import ChromaSaver
from tests.support import filler


def thread(name="t", **metadata):
    return {"configurable": {"thread_id": name}, "metadata": metadata}


def one_node(saver, node, state=MessagesState):
    return StateGraph(state).add_node("node", node).add_edge(START, "node").compile(saver)


def echo(saver):
    return one_node(
        saver, lambda state: {"messages": AIMessage(f"re: {state['messages'][-1].text}")}
    )


def payloads(location):
    with Memory(location) as memory:
        return b"".join(row.data for row in archive_of(memory).database.table("checkpoints").find())


async def test_the_conformance_suite_passes_whole(location):
    @checkpointer_test("ChromaSaver")
    async def saver():
        async with ChromaSaver(location) as opened:
            yield opened

    results = (await validate(saver)).results.values()
    assert [failure for result in results for failure in result.failures] == []
    assert sum(result.tests_passed for result in results) == 81
    assert not any(result.tests_skipped for result in results)


MESSAGES = [HumanMessage(f"message {n}", id=str(n)) for n in range(90)]
VALUES = st.one_of(
    st.none(),
    st.integers(-(2**63), 2**63),
    st.sampled_from([[], [1, 2], b"\0", {"a": [1.5]}, filler(30), [MESSAGES[0]] * 300]),
    st.builds(lambda start, stop: MESSAGES[start:stop], st.integers(0, 3), st.integers(0, 90)),
)
THREADS, NAMESPACES, PICKS = (
    st.sampled_from(["a", "a/b"]),
    st.sampled_from(["", "sub:1"]),
    st.integers(0, 99),
)


def test_it_agrees_with_the_in_memory_saver(location):
    runs, ids = counter(), counter()

    class Both(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.savers, self.prefix = (ours, InMemorySaver()), next(runs)

        def config(self, name, namespace, pick=None):
            config = {
                "configurable": {"thread_id": f"{self.prefix}{name}", "checkpoint_ns": namespace}
            }
            earlier = [*self.savers[1].list(config)]
            return earlier[pick % len(earlier)].config if earlier and pick is not None else config

        @rule(
            name=THREADS,
            namespace=NAMESPACES,
            pick=PICKS,
            changes=st.dictionaries(st.sampled_from("xyz"), VALUES),
        )
        def put(self, name, namespace, pick, changes):
            config, number = self.config(name, namespace, pick), next(ids)
            parent = self.savers[1].get(config) or empty_checkpoint()
            versions = dict.fromkeys(changes, number + 1)
            values = parent["channel_values"] | changes
            checkpoint = parent | {
                "id": f"{number:08}",
                "channel_values": {k: v for k, v in values.items() if v is not None},
                "channel_versions": parent["channel_versions"] | versions,
            }
            ours, theirs = (
                s.put(config, checkpoint, {"step": number % 2}, versions) for s in self.savers
            )
            assert ours == theirs

        @rule(
            name=THREADS,
            namespace=NAMESPACES,
            pick=PICKS,
            task=st.sampled_from([("1", "z"), ("2", "a")]),
            writes=st.lists(
                st.tuples(st.sampled_from(["x", "y", "__error__", "__resume__"]), VALUES),
                max_size=3,
            ),
        )
        def put_writes(self, name, namespace, pick, task, writes):
            if "checkpoint_id" in (config := self.config(name, namespace, pick))["configurable"]:
                for saver in self.savers:
                    saver.put_writes(config, writes, *task)

        @rule(name=THREADS)
        def delete_thread(self, name):
            for saver in self.savers:
                saver.delete_thread(f"{self.prefix}{name}")

        @rule(
            name=THREADS,
            namespace=NAMESPACES,
            pick=PICKS,
            limit=st.integers(0, 3),
            step=st.integers(0, 1),
        )
        def query(self, name, namespace, pick, limit, step):
            config, some = self.config(name, namespace), self.config(name, namespace, pick)
            ours, theirs = (
                (
                    [*saver.list(config, filter={"step": step}, before=some, limit=limit)],
                    saver.get_delta_channel_history(config=some, channels=["x", "y"]),
                    saver.get(some),
                )
                for saver in self.savers
            )
            assert ours == theirs

        @invariant()
        def latest_agrees(self):
            for config in (self.config("a", ""), self.config("a/b", "sub:1")):
                assert self.savers[0].get_tuple(config) == self.savers[1].get_tuple(config)

    with ChromaSaver(location) as ours:
        run_state_machine_as_test(Both, settings=settings(max_examples=12, stateful_step_count=25))


class Cipher:
    """A stream cipher in shape, with a new key each time."""

    def encrypt(self, plain):
        nonce = bytes(byte | 128 for byte in os.urandom(8))
        return "xor", nonce + bytes(byte ^ nonce[0] for byte in plain)

    def decrypt(self, name, data):
        return bytes(byte ^ data[0] for byte in data[8:])


class Pickler:
    def dumps_typed(self, value):
        return "scrambled", Cipher().encrypt(pickle.dumps(value))[1]

    def loads_typed(self, typed):
        return pickle.loads(Cipher().decrypt(*typed))


@pytest.mark.parametrize("serde", [None, EncryptedSerializer(Cipher()), Pickler()])
def test_twice_the_turns_take_twice_the_bytes_under_any_serializer(tmp_path, serde):
    sizes = []  # of long messages, beside which the chance lengths of hash runs are small
    for half in range(2):
        with ChromaSaver(tmp_path, serde=serde) as saver:
            for n in range(20):
                state = echo(saver).invoke(
                    {"messages": f"secret {half} {n} {filler(200)}"}, thread(user="secret")
                )
        sizes.append(len(payloads(tmp_path)))
    assert len(state["messages"]) == 80 and sizes[1] < 2.2 * sizes[0]
    assert (b"secret" in payloads(tmp_path)) == (serde is None)


def test_a_list_that_begins_with_a_short_item_holds_each_item_once(tmp_path):
    class State(TypedDict):
        log: Annotated[list, operator.add]

    with ChromaSaver(tmp_path) as saver:
        graph = one_node(saver, lambda state: {"log": [os.urandom(500).hex()]}, State)
        for _ in range(5):
            log = graph.invoke({"log": ["go"]}, thread())["log"]
    assert log[::2] == ["go"] * 5 and payloads(tmp_path).count(log[1].encode()) == 1


def test_an_encrypted_thread_asks_for_its_serde_and_hides_no_other(memory):
    echo(ChromaSaver(memory, serde=EncryptedSerializer(Cipher()))).invoke(
        {"messages": "hi"}, thread("locked")
    )
    echo(saver := ChromaSaver(memory)).invoke({"messages": "hi"}, thread("open"))
    for read in (saver.get_tuple, lambda config: [*saver.list(config)]):
        with pytest.raises(UsageError, match="'locked'.*serde="):
            read(thread("locked"))
    with pytest.warns(TaoctxWarning, match="'locked'"):
        assert [*saver.list(None)] == [*saver.list(thread("open"))] != []


def test_a_copy_does_not_mix_into_an_existing_thread(memory):
    graph = echo(saver := ChromaSaver(memory))
    for name in ("target", "source"):
        graph.invoke({"messages": name}, thread(name))
    with pytest.raises(UsageError, match="'target' exists"):
        saver.copy_thread("source", "target")
    assert graph.get_state(thread("target")).values["messages"][0].text == "target"


def test_a_run_is_deleted_from_copies_too(memory):
    graph = echo(saver := ChromaSaver(memory))
    for run in ("kept", "deleted"):
        graph.invoke({"messages": run}, thread(run_id=run))
    saver.copy_thread("t", "copy")
    saver.delete_for_runs(["deleted"])
    for name in ("t", "copy"):
        assert {found.metadata["run_id"] for found in saver.list(thread(name))} == {"kept"}


def test_a_run_is_known_only_by_a_string_in_the_metadata(memory):
    graph, run = echo(saver := ChromaSaver(memory)), uuid4()
    graph.invoke({"messages": "hi"}, thread("string", run_id=str(run)))
    graph.invoke({"messages": "hi"}, thread("uuid", run_id=run))
    graph.invoke({"messages": "hi"}, thread("top") | {"run_id": run})
    saver.delete_for_runs([run])
    assert {c.config["configurable"]["thread_id"] for c in saver.list(None)} == {"uuid", "top"}


def test_deletion_leaves_nothing_of_what_was_removed(location):
    with ChromaSaver(location) as saver:
        graph = echo(saver)
        first = graph.invoke({"messages": "swordfish"}, thread())["messages"]
        graph.invoke({"messages": [*(RemoveMessage(m.id) for m in first), "kept"]}, thread())
        graph.invoke({"messages": "rolled back"}, thread(run_id="r"))
        saver.delete_for_runs(["r"])
        assert b"rolled back" not in payloads(location) and b"swordfish" in payloads(location)
        saver.prune(["t"])
        assert b"swordfish" not in payloads(location) and len([*saver.list(thread())]) == 1
        assert [m.text for m in graph.get_state(thread()).values["messages"]] == [
            "kept",
            "re: kept",
        ]
        saver.copy_thread("t", "copy")
        saver.prune(["t"], strategy="delete_all")
        assert len(graph.invoke({"messages": "more"}, thread("copy"))["messages"]) == 4
        saver.delete_thread("copy")
    assert payloads(location) == b""


def extend(log, writes):
    return [*log, *(item for write in writes for item in write)]


@pytest.mark.parametrize("frequency", [7, 1000])
def test_a_delta_channel_survives_prune_copy_rollback_and_reopening(tmp_path, frequency):
    class State(TypedDict):
        log: Annotated[list, DeltaChannel(extend, snapshot_frequency=frequency)]

    def logger(saver):
        return one_node(saver, lambda state: {"log": [len(state["log"])]}, State)

    with ChromaSaver(tmp_path) as saver:
        for n in range(50):
            logger(saver).invoke({"log": [f"in {n}"]}, thread(run_id=f"run {n}"))
        saver.delete_for_runs(["run 47", "run 49"])
        logger(saver).update_state(thread(), {"log": ["edited"]})
        saver.prune(["t"])
        saver.copy_thread("t", "copy")
        assert frequency > 50 or len([*saver.list(thread())]) < 20
    expected = [*(item for n in range(49) for item in (f"in {n}", 2 * n + 1)), "edited"]
    with ChromaSaver(tmp_path) as saver:
        assert logger(saver).get_state(thread()).values["log"] == expected
        assert logger(saver).invoke({"log": []}, thread("copy"))["log"] == [*expected, 99]


async def test_an_interrupt_in_a_subgraph_resumes_on_another_worker(location):
    def outer(saver):
        return one_node(saver, one_node(None, lambda state: {"messages": interrupt("Name?")}))

    with ChromaSaver(location) as saver:
        outer(saver).invoke({"messages": "hi"}, thread())
    async with ChromaSaver(location) as saver:
        state = await outer(saver).ainvoke(Command(resume="Ada"), thread())
    assert [message.text for message in state["messages"]] == ["hi", "Ada"]


def test_a_value_larger_than_a_request(location):
    class State(TypedDict):
        blob: bytes

    blob = os.urandom(36_000_000)
    with ChromaSaver(location) as saver:
        one_node(saver, lambda state: {"blob": blob}, State).invoke({"blob": b""}, thread())
    with ChromaSaver(location) as saver:
        assert saver.get(thread())["channel_values"]["blob"] == blob


def test_changing_what_was_read_changes_nothing_stored(memory):
    graph = echo(ChromaSaver(memory))
    graph.invoke({"messages": "original"}, thread())
    graph.get_state(thread()).values["messages"][0].content = "changed"
    assert graph.get_state(thread()).values["messages"][0].text == "original"


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda saver: saver.prune("thread"), "thread_ids"),
        (lambda saver: saver.prune(["t"], strategy="oldest"), "strategy"),
        (lambda saver: saver.get_tuple({"configurable": {}}), "thread_id"),
        (lambda saver: echo(saver).invoke({"messages": "hi"}, thread("\ud800")), "thread_id.*lone"),
        (lambda saver: saver.copy_thread("t", "\ud800"), "thread_id.*lone"),
    ],
)
def test_a_wrong_argument_is_named(memory, call, named):
    with pytest.raises(UsageError, match=named):
        call(ChromaSaver(memory))
