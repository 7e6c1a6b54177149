"""Async twins: each algorithm is written once, and run off the event loop."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def async_twin(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """`function`, run in a worker thread with the caller's context variables."""

    @functools.wraps(function)
    async def twin(*args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(function, *args, **kwargs)

    twin.__name__ = f"a{function.__name__}"
    twin.__qualname__ = function.__qualname__.removesuffix(function.__name__) + twin.__name__
    return twin
