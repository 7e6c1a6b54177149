"""A small thread-safe cache."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from cachetools import LRUCache

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Cache(Generic[K, V]):
    """Keeps the most recently used values up to `limit`, counted in entries or by `weigh`."""

    def __init__(self, limit: int, weigh: Callable[[V], int] = lambda _: 1) -> None:
        # A value heavier than the whole limit displaces all others, but is still kept.
        self._values: LRUCache[K, V] = LRUCache(limit, lambda value: min(weigh(value), limit))
        self._lock = threading.Lock()

    def get(self, key: K) -> V | None:
        with self._lock:
            return self._values.get(key)

    def put(self, key: K, value: V) -> V:
        with self._lock:
            self._values[key] = value
        return value

    def fetch(self, key: K, make: Callable[[], V]) -> V:
        """The value under `key`, made on a miss. Of two racing callers, both get the first."""
        if (value := self.get(key)) is not None:
            return value
        made = make()
        with self._lock:
            return self._values.setdefault(key, made)

    def pop(self, key: K) -> V | None:
        with self._lock:
            return self._values.pop(key, None)

    def clear(self) -> None:
        with self._lock:
            self._values.clear()
