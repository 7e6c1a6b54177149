"""`ChromaStore`: values, filters, opening and closing, and the tools that use it."""

import json
import math
import zlib
from datetime import datetime
from itertools import count as counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore
from langmem import create_manage_memory_tool, create_search_memory_tool

from langchain_taoctx import StorageError, UsageError
from langchain_taoctx.core.memory import archive_of
from langgraph_taoctx import ChromaStore
from langgraph_taoctx.store.items import export_items, import_items
from tests.fixtures import stores
from tests.fixtures.stores import ADA, INDEX, NS, keys, rows
from tests.support import FACT, QUESTION

local, store, wait = stores.local, stores.store, stores.wait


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
