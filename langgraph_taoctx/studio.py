"""For LangGraph's server: the factories that langgraph.json names, and a guard for its store.

    "checkpointer": {"path": "langgraph_taoctx.studio.checkpointer"},
    "store": {"path": "langgraph_taoctx.studio.store"}

Both open the `location` setting: `TAOCTX_LOCATION`, or by default `.taoctx`.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from langchain_taoctx import Memory
from langchain_taoctx.core.scope import Scope
from langgraph_taoctx.checkpointer import ChromaSaver
from langgraph_taoctx.store import ChromaStore
from langgraph_taoctx.store.turns import label_of, scope_of

__all__ = ["checkpointer", "may_access", "store"]


@asynccontextmanager
async def checkpointer() -> AsyncIterator[ChromaSaver]:
    # Opening blocks, and the server refuses that on its event loop.
    async with await asyncio.to_thread(Memory) as memory:
        yield await asyncio.to_thread(ChromaSaver, memory)


@asynccontextmanager
async def store() -> AsyncIterator[ChromaStore]:
    async with await asyncio.to_thread(ChromaStore) as opened:
        yield opened


def may_access(identity: str, namespace: Sequence[str] | None) -> bool:
    """Whether a namespace, or all under a prefix, is an authenticated caller's own.

    Theirs are the turns that their runs record, and the items under `("users", identity)`.
    """
    labels = tuple(namespace or ())
    if scope := scope_of(labels):
        return str(scope.user_id).partition("/")[0] == Scope().within(identity).user_id
    return labels[:2] == ("users", label_of(identity))
