"""`ChromaStore`: TTLs, and workers that race."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.store.base import GetOp, PutOp

from langgraph_taoctx import ChromaStore
from tests.fixtures import stores
from tests.fixtures.stores import NS, keys, meanwhile, rows

local, other, store, wait = stores.local, stores.other, stores.store, stores.wait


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
