"""Finding the memory of a running graph, for whatever was built without one."""

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.store.base import BaseStore

from langchain_taoctx import Memory, UsageError
from langchain_taoctx.core.runs import runtime_of
from langgraph_taoctx.store.store import ChromaStore


def memory_of(config: RunnableConfig | None = None) -> Memory:
    """The memory in the store of the run that `config` belongs to, by default the current one."""
    store = given = getattr(runtime_of(ensure_config(config)), "store", None)
    while isinstance(store, BaseStore):
        if isinstance(store, ChromaStore):
            return store.memory
        store = getattr(store, "_store", None)  # where a server's batching wrapper keeps it
    has = "there is none" if given is None else f"this one is of type {type(given).__name__}"
    raise UsageError(
        f"With no `memory` given, the running graph's store must be a ChromaStore, and {has}. "
        "Pass a `Memory`, compile with `store=ChromaStore(...)`, or in langgraph.json set "
        '"store": {"path": "langgraph_taoctx.studio.store"}.'
    )
