"""All owners' histories in one database, behind a bounded cache."""

from collections.abc import Iterator
from contextlib import contextmanager

from langchain_taoctx.core.cache import Cache
from langchain_taoctx.core.history.embedding import VectorSpace
from langchain_taoctx.core.history.history import History
from langchain_taoctx.core.storage.database import Database
from langchain_taoctx.core.storage.turn_log import TurnLog


class Archive:
    def __init__(self, database: Database, space: VectorSpace, cache_bytes: int) -> None:
        self.database = database
        self.space = space
        self._histories: Cache[str, History] = Cache(cache_bytes, lambda history: history.size)

    @contextmanager
    def history(self, owner: str) -> Iterator[History]:
        """An owner's history. It is weighed again afterwards, since use makes it grow."""
        history = self._histories.fetch(
            owner, lambda: History(TurnLog(self.database, owner), self.space)
        )
        try:
            yield history
        finally:
            self._histories.put(owner, history)

    @contextmanager
    def reading(self, owner: str, *, again: bool = False) -> Iterator[History]:
        """An owner's history, up to date and locked. `again` within one call spares a read."""
        with self.history(owner) as history, history.lock:
            if not (again and history.ledger.length):
                history.catch_up()
            history.update_index()
            yield history

    def close(self) -> None:
        self._histories.clear()
        self.database.close()
