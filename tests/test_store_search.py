"""`ChromaStore`: semantic search and its embedders."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from langchain_taoctx import EmbedderMismatchError
from langgraph_taoctx import ChromaStore
from tests.fixtures import stores
from tests.fixtures.stores import INDEX, NS, keys, meanwhile, rows, words

local = stores.local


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


async def test_an_async_embedder_may_use_the_default_executor_under_many_writes(memory):
    async def embed(texts):
        # The limit turns a deadlock into a failure.
        return await asyncio.wait_for(asyncio.to_thread(words, texts), 20)

    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    store = ChromaStore(memory, index=INDEX | {"embed": embed})
    await store.aput(NS, "first", {"text": "tea"})
    await asyncio.gather(*(store.aput(NS, f"k{n}", {"text": f"w{n}"}) for n in range(50)))
    await store.areindex()
    assert len(rows(store)) == 51 and keys(await store.asearch(NS, query="w7", limit=1)) == ["k7"]
