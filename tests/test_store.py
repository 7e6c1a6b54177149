"""`ChromaStore`: items, search, TTL, the memory's turns, and nodes that find their memory in it."""

import asyncio
import json
import math
import re
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import count as counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test
from langgraph.graph import START, StateGraph
from langgraph.store.base import BaseStore, GetOp, PutOp
from langgraph.store.memory import InMemoryStore
from langmem import create_manage_memory_tool, create_search_memory_tool

from langchain_taoctx import EmbedderMismatchError, StorageError, UsageError
from langchain_taoctx.core.memory import archive_of
from langchain_taoctx.core.storage.table import Table
from langgraph_taoctx import ChromaStore, ContextState, add_context_nodes, context_messages
from langgraph_taoctx.store import times
from langgraph_taoctx.store.items import export_items, import_items
from tests.support import FACT, QUESTION, ScriptedModel, chat, fill, recalled

NS = ("users", "ada")
ADA = ChromaStore.turns_namespace("ada")


def words(texts, salt=""):
    """A toy embedder: texts that share words are close."""
    hashed = [[zlib.crc32((salt + w).encode()) % 64 for w in re.findall(r"\w+", t)] for t in texts]
    return [[found.count(n) + 0.01 for n in range(64)] for found in hashed]


INDEX = {"dims": 64, "embed": words, "fields": ["text"]}


def keys(items):
    return [item.key for item in items]


def rows(store):
    return archive_of(store.memory).database.table("items").ids()


@pytest.fixture
def store(location):
    with ChromaStore(location, index=INDEX) as store:
        yield store


@pytest.fixture
def other(location):
    """A second worker on the same database."""
    with ChromaStore(location, index=INDEX) as store:
        yield store


@pytest.fixture
def local(memory):
    return ChromaStore(memory, index=INDEX)


@pytest.fixture
def wait(monkeypatch):
    """Moves the store's clock on by some minutes."""

    class Clock:
        ahead = 0

        def time_ns(self, real=times.time.time_ns):
            return real() + self.ahead

        def wait(self, minutes):
            self.ahead += int(minutes * 60e9)

    monkeypatch.setattr(times, "time", clock := Clock())
    return clock.wait


def meanwhile(monkeypatch, method, action):
    """Run `action` once, just before the next call of a table's `method`."""
    real = getattr(Table, method)

    def interrupted(*arguments):
        monkeypatch.setattr(Table, method, real)
        action()
        return real(*arguments)

    monkeypatch.setattr(Table, method, interrupted)


def test_it_agrees_with_the_in_memory_store(store):
    labels = st.sampled_from(["a", "ab", "数"])
    paths = st.lists(labels, max_size=2).map(tuple)
    patterns = st.lists(labels | st.just("*"), max_size=2).map(tuple)
    names, numbers = st.sampled_from(["k", "k.1", ""]), st.sampled_from([1, 1.5, 2, 10])
    texts = st.sampled_from(["tea", "black tea", "green apple"])
    values = st.fixed_dictionaries(
        {"n": numbers, "text": texts}, optional={"in": st.fixed_dictionaries({"n": numbers})}
    )
    operators = st.sampled_from(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"])
    tests = numbers | st.dictionaries(operators, numbers, min_size=1, max_size=2)
    filters = st.fixed_dictionaries({}, optional={"n": tests, "in": st.just({"n": 1})})
    roots = counter()

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.root, self.model = (f"run{next(roots)}",), InMemoryStore(index=INDEX)
            self.both = (store, self.model)

        @rule(writes=st.lists(st.tuples(paths, names, values | st.none()), min_size=1, max_size=4))
        def write(self, writes):
            ops = [PutOp(self.root + path, key, value) for path, key, value in writes]
            store.batch(ops)
            for op in ops:  # the model cannot embed one text twice in a batch
                self.model.batch([op])

        @rule(path=paths, key=names)
        def get(self, path, key):
            ours, theirs = (each.get(self.root + path, key) for each in self.both)
            assert (ours and ours.value) == (theirs and theirs.value)

        @rule(path=paths, filter=filters, query=st.none() | texts, offset=st.integers(0, 2))
        def search(self, path, filter, query, offset):
            asked = {"filter": filter, "query": query}
            ours, theirs = (s.search(self.root + path, limit=99, **asked) for s in self.both)
            assert {(i.namespace, i.key): i.value for i in ours} == {
                (i.namespace, i.key): i.value for i in theirs
            }
            assert [i.score for i in ours] == pytest.approx([i.score for i in theirs], abs=1e-5)
            page = store.search(self.root + path, limit=2, offset=offset, **asked)
            assert page == ours[offset : offset + 2]

        @rule(prefix=patterns, suffix=patterns, depth=st.none() | st.integers(1, 3))
        def namespaces(self, prefix, suffix, depth):
            asked = {"prefix": self.root + prefix, "suffix": suffix}
            # The model also lists namespaces that were only read, or have been emptied.
            used = {item.namespace for item in self.model.search((), limit=99)}
            listed = sorted({n[:depth] for n in self.model.list_namespaces(**asked) if n in used})
            assert store.list_namespaces(max_depth=depth, **asked) == listed
            assert store.list_namespaces(max_depth=depth, offset=1, limit=1, **asked) == listed[1:2]

    run_state_machine_as_test(Machine, settings=settings(max_examples=12, stateful_step_count=20))


def test_numbers_are_compared_exactly(store):
    store.batch(PutOp(NS, str(n), {"n": n}) for n in (2, 9, 10, 2**53, 2**53 + 1, None, "x", [1]))

    def found(test):
        return [item.value["n"] for item in store.search(NS, filter={"n": test})]

    assert found({"$gte": 10}) == [10, 2**53, 2**53 + 1]
    assert found({"$gt": 2**53}) == found(2**53 + 1) == [2**53 + 1]
    assert found({"$gt": "w"}) == ["x"]
    both = {"$and": [{"n": {"$gt": 2}}, {"n": {"$lt": 10}}]}
    assert keys(store.search(NS, filter=both)) == ["9"]


def test_odd_and_large_values_come_back_unchanged(store):
    noise = "".join(f"{zlib.crc32(b'%d' % n):x}" for n in range(150_000))
    value = {"text": "\0 \ud800 数", "n": [10**30, 1.0, True, None, math.inf], "noise": noise}
    deep = (*"abcdefghij", "\ud800/#")
    store.put(deep, "\0.\ud800", value)
    store.put((*deep[:9], "z"), "sibling", {})
    assert [repr(item.value) for item in store.search(deep)] == [repr(value)]
    assert store.get((*deep[:9], "z"), "sibling").value == {}


def test_an_update_keeps_the_creation_time_and_the_place(local, wait):
    for key in "bac":
        local.put(NS, key, {})
    first = local.get(NS, "b")
    wait(-60)  # a worker whose clock is behind
    local.put(NS, "b", {"n": 1})
    second = local.get(NS, "b")
    assert second.created_at == first.created_at and second.updated_at > first.updated_at
    assert second.value == {"n": 1} and keys(local.search(NS)) == list("bac")
    assert len(rows(local)) == 3


def test_mistakes_are_named_and_write_nothing(local):
    loop = {}
    loop["loop"] = loop
    for named, op in {
        r"value\['at'\]\[0\]": PutOp(NS, "k", {"at": [datetime.now()]}),
        "keys of `value`": PutOp(NS, "k", {1: 2}),
        "contains itself": PutOp(NS, "k", loop),
        "`value` must be a dict": PutOp(NS, "k", "text"),
        "`ttl`": PutOp(NS, "k", {}, ttl=-1),
        "`index`": PutOp(NS, "k", {}, index="text"),
        "`namespace`": PutOp("users", "k", {}),
        "cannot be written": PutOp(ADA, "k", {}),
    }.items():
        with pytest.raises(UsageError, match=named):
            local.batch([PutOp(NS, "good", {}), op])
    assert not rows(local)
    for named, call in {
        "operators": lambda: local.search(NS, filter={"n": {"$regex": "x"}}),
        "`limit`": lambda: local.search(NS, limit=-1),
        "`ttl`": lambda: ChromaStore(local.memory, ttl={"default": 1}),
        "`profile`": lambda: ChromaStore(local.memory, profile="low"),
        "`dims`": lambda: ChromaStore(local.memory, index=INDEX | {"dims": 3}).put(
            NS, "k", {"text": "tea"}
        ),
    }.items():
        with pytest.raises(UsageError, match=named):
            call()


def test_a_query_works_through_the_memorys_embedder(memory):
    store = ChromaStore(memory)
    store.put(NS, "hidden", {"text": "Her favourite beverage is coffee."}, index=False)
    store.put(NS, "pet", {"text": "She has a cat."})
    store.put(NS, "drink", {"text": "The shelf holds boxes. " * 60 + "She takes her tea black."})
    store.put(NS, "car", {"text": "She drinks tea.", "car": "A red van."}, index=["car"])
    found = store.search(NS, query="How does she like her tea?")
    assert (found[0].key, found[-1].key, found[-1].score) == ("drink", "hidden", None)
    off = ChromaStore(memory, index=False).search(NS, query="tea")
    assert [item.score for item in off] == [None] * 4


def test_vectors_of_two_models_never_mix(local):
    local.put(NS, "tea", {"text": "black tea"})
    before = local.get(NS, "tea")
    changed = ChromaStore(local.memory, index=INDEX | {"embed": lambda texts: words(texts, "x")})
    with pytest.raises(EmbedderMismatchError, match="reindex"):
        changed.search(NS, query="tea")
    changed.reindex()
    assert changed.search(NS, query="black tea")[0].score == pytest.approx(1)
    assert changed.get(NS, "tea") == before


async def test_async_calls_run_off_the_loop_and_embed_on_it(location, monkeypatch):
    loops, threads = set(), set()

    async def embed(texts):
        loops.add(asyncio.get_running_loop())
        return words(texts)

    async with ChromaStore(location, index={"embed": embed}) as store:
        meanwhile(monkeypatch, "insert", lambda: threads.add(threading.current_thread()))
        await asyncio.gather(*(store.aput(NS, f"k{n}", {"text": f"w{n}"}) for n in range(20)))
        assert keys(await store.asearch(NS, query="w7", limit=1)) == ["k7"]
        assert loops == {asyncio.get_running_loop()}
        assert threads and threading.current_thread() not in threads
        assert keys(store.search(NS, query="w7", limit=1)) == ["k7"]


def test_it_closes_only_a_memory_that_it_opened(memory, tmp_path):
    with ChromaStore(memory) as store:
        assert store.memory is memory
    assert memory.turns(user_id="ada") == []
    with ChromaStore(tmp_path / "own", index=False, profile="low") as store:
        store.put(NS, "k", {"n": 1})
        assert store.memory.settings.profile == "low"
    with pytest.raises(StorageError, match="closed"):
        store.get(NS, "k")
    with ChromaStore(tmp_path / "own") as store:
        assert store.get(NS, "k").value == {"n": 1}


def test_reads_renew_a_ttl_and_expired_items_are_hidden_then_swept(store, wait):
    store.batch(PutOp((key,), key, {}, ttl=10) for key in ("got", "found", "peeked", "left"))
    store.put(("kept",), "kept", {})
    wait(6)
    assert store.get(("got",), "got") and store.search(("found",))
    assert store.get(("peeked",), "peeked", refresh_ttl=False)
    wait(6)
    assert store.get(("left",), "left") is None
    assert keys(store.search((), refresh_ttl=False)) == ["got", "found", "kept"]
    assert store.list_namespaces() == [("found",), ("got",), ("kept",)]
    assert store.sweep_ttl() == 2 and len(rows(store)) == 3


def test_a_store_in_use_sweeps_by_itself(memory, wait):
    ttl = {"default_ttl": 10, "refresh_on_read": False, "sweep_interval_minutes": 0}
    store = ChromaStore(memory, index=False, ttl=ttl)
    store.put(NS, "brief", {})
    store.put(NS, "kept", {}, ttl=None)
    for expected in (["brief", "kept"], ["kept"]):
        wait(6)
        assert keys(store.search(NS)) == expected and len(rows(store)) == len(expected)


def test_workers_see_each_others_writes_and_deletions(store, other):
    assert other.search(NS) == []
    store.put(NS, "k", {"text": "tea"})
    assert keys(other.search(NS, query="tea")) == ["k"]
    other.delete(NS, "k")
    assert store.get(NS, "k") is None and store.list_namespaces() == []

    def write_and_read(n):
        worker = (store, other)[n % 2]
        worker.put(NS, "k", {"n": n})
        return worker.get(NS, "k").value["n"]

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(24))) <= set(range(24))
    assert len(rows(store)) == 1


@pytest.mark.parametrize("value", [{"n": 2}, None])
def test_a_refresh_undoes_no_write_of_another_worker(store, other, wait, monkeypatch, value):
    store.put(NS, "k", {"n": 1}, ttl=10)
    wait(5)
    meanwhile(monkeypatch, "update", lambda: other.batch([PutOp(NS, "k", value)]))
    assert store.get(NS, "k").value == {"n": 1}
    assert [item.value for item in store.search(NS)] == ([value] if value else [])
    assert len(rows(store)) == bool(value)


def test_a_sweep_deletes_no_write_of_another_worker(store, other, wait, monkeypatch):
    store.put(NS, "k", {"n": 1}, ttl=1)
    wait(2)
    meanwhile(monkeypatch, "delete", lambda: other.put(NS, "k", {"n": 2}))
    store.sweep_ttl()
    assert store.get(NS, "k").value == {"n": 2}


def test_an_interrupted_write_never_uncovers_the_older_value(local, wait, monkeypatch):
    local.put(NS, "k", {"n": 1})
    meanwhile(monkeypatch, "delete", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        local.put(NS, "k", {"n": 2}, ttl=1)
    assert [item.value for item in local.search(NS)] == [{"n": 2}]
    wait(2)
    assert local.batch([GetOp(NS, "k")]) == [None]
    assert local.sweep_ttl() == 1 and not rows(local)


def test_export_and_import_keep_times_and_ttl(local, tmp_path, wait):
    local.put(NS, "tea", {"text": "black tea"}, ttl=10)
    local.put(NS, "plain", {"text": "black tea"}, index=False)
    records = json.loads(json.dumps([*export_items(archive_of(local.memory).database)]))
    with ChromaStore(tmp_path / "copy", index=INDEX) as copy:
        assert [import_items(copy, records) for _ in range(2)] == [2, 0]
        assert [*export_items(archive_of(copy.memory).database)] == records
        assert [bool(item.score) for item in copy.search(NS, query="tea")] == [True, False]
        wait(11)
        assert keys(copy.search(NS)) == ["plain"]
        with pytest.raises(UsageError, match="cannot be imported"):
            import_items(copy, [{"key": "k"}])


async def test_langmems_tools_work(memory):
    given = {"namespace": ("memories", "{user_id}"), "store": ChromaStore(memory)}
    manage, search = create_manage_memory_tool(**given), create_search_memory_tool(**given)
    ada, bob = ({"configurable": {"user_id": name}} for name in ("ada", "bob"))
    manage.invoke({"content": "She has a cat."}, ada)
    key = (await manage.ainvoke({"content": FACT}, ada)).split()[-1]
    asked = {"query": QUESTION, "limit": 1}
    assert FACT in search.invoke(asked, ada) and FACT not in search.invoke(asked, bob)
    manage.invoke({"action": "delete", "id": key}, ada)
    assert FACT not in await search.ainvoke(asked, ada)


def test_turns_are_listed_searched_and_forgotten(store, other):
    fill(store.memory)
    assert other.list_namespaces() == [ADA]
    listed = other.search(ADA)
    assert keys(listed) == [turn.id for turn in store.memory.turns(user_id="ada")]
    assert other.search(ADA, offset=1, limit=2) == listed[1:3]
    assert other.search(ADA, filter={"at": {"$lt": "2024-04"}}) == listed[:1]
    (best,) = other.search(ADA, query=QUESTION, limit=1)
    assert FACT in best.value["text"] and best.score and other.get(ADA, best.key) == best
    assert not other.search(ADA, query=QUESTION, filter={"thread_id": "sunday"})
    store.delete(ADA, best.key)
    assert other.get(ADA, best.key) is None and len(other.memory.turns(user_id="ada")) == 5


def test_only_a_users_own_namespace_reaches_their_turns(local):
    users = ["ann", "ann@example.com", "ann@example%2Ecom", "*"]
    for user in users:
        local.memory.add(chat(f"I am {user}"), user_id=user)
    local.memory.add(chat("I have no user"), thread_id="alone")
    (key,) = local.memory.add(chat("I am at work"), user_id="ann", project="v1.2")
    spaces = [ChromaStore.turns_namespace(user) for user in users]
    work = ChromaStore.turns_namespace("ann", "v1.2")
    assert local.list_namespaces() == sorted([*spaces, work])
    assert local.list_namespaces(prefix=spaces[0]) == [spaces[0], work]
    for query in (None, "Who am I?"):
        for user, space in zip(users[1:], spaces[1:], strict=True):
            found = local.search(space, query=query)
            assert [item.value["text"] for item in found] == [f"user: I am {user}"]
        assert keys(local.search(work, query=query)) == [key]
        assert len(local.search(spaces[0], query=query)) == 2
        for prefix in ((), ADA[:1], ADA[:2], (*ADA[:2], "*"), (*ADA[:2], "%61nn")):
            assert local.search(prefix, query=query) == []
    for space in spaces:
        local.delete(space, key)
    assert local.get(work, key)


class Wrapper(BaseStore):
    def __init__(self, store):
        self._store = store

    batch = abatch = None


def chat_graph(model, store):
    builder = StateGraph(ContextState)
    builder.add_node("model", lambda state: {"messages": model.invoke(context_messages(state))})
    ctx = add_context_nodes(builder, model_node="model")
    builder.add_edge(START, ctx.entry)
    builder.add_edge("model", ctx.exit)
    return builder.compile(store=store)


async def test_nodes_without_a_memory_use_the_graphs_store(local):
    model = ScriptedModel()
    monday, friday = ({"configurable": {"user_id": "ada", "thread_id": t}} for t in "mf")
    chat_graph(model, local).invoke({"messages": FACT}, monday)
    await chat_graph(model, Wrapper(local)).ainvoke({"messages": QUESTION}, friday)
    assert FACT in recalled(model.requests[-1])


@pytest.mark.parametrize("store", [None, InMemoryStore()])
def test_nodes_without_any_memory_say_how_to_give_one(store):
    with pytest.raises(UsageError, match="store=ChromaStore"):
        chat_graph(ScriptedModel(), store).invoke({"messages": FACT})
