"""Between the event loop and the threads that run a store's batches, in both directions."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

_caller: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("caller", default=None)
# By loop, so that a pool ends with its loop and a forked child starts its own.
_pools: WeakKeyDictionary[asyncio.AbstractEventLoop, ThreadPoolExecutor] = WeakKeyDictionary()


async def off_loop(work: Callable[[], T]) -> T:
    """Run `work` in a thread, but not of the default executor: what it waits for in `on_loop`
    may need one of those, if only to look up a host name."""
    loop, context = asyncio.get_running_loop(), copy_context()
    if loop not in _pools:
        _pools[loop] = ThreadPoolExecutor(thread_name_prefix="taoctx-store")
    context.run(_caller.set, loop)
    return await loop.run_in_executor(_pools[loop], context.run, work)


def on_loop(work: Coroutine[Any, Any, T]) -> T:
    """Wait for `work` on the loop that awaits this thread, to which its client may be bound."""
    if loop := _caller.get():
        return asyncio.run_coroutine_threadsafe(work, loop).result()
    with ThreadPoolExecutor(1) as thread:  # this thread may be running a loop already
        return thread.submit(asyncio.run, work).result()
