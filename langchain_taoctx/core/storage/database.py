"""One shared database for each location in a process."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

from langchain_taoctx.core.errors import StorageError, TaoctxError, describe
from langchain_taoctx.core.storage.connection import (
    Connection,
    Embedded,
    Location,
    connection_to,
    embedded,
)
from langchain_taoctx.core.storage.folder import Folder
from langchain_taoctx.core.storage.format import FORMAT, FORMAT_KEY, check_format
from langchain_taoctx.core.storage.table import Row, Table

T = TypeVar("T")

META = "meta"
# The cheapest index, flushed often: Chroma rereads its unflushed log on every write.
_INDEX = {"sync_threshold": 50, "ef_construction": 2, "max_neighbors": 2, "num_threads": 1}

_shared: dict[Hashable, _Shared] = {}
_sharing = threading.RLock()


class Database:
    """A handle on a location. The location closes with its last handle, or when Python exits."""

    def __init__(self, location: Location) -> None:
        connection = connection_to(location)
        with _sharing:
            shared = _shared.get(connection.key) or _Shared(connection)
            shared.notice_fork()
            shared.handles += 1
            _shared[connection.key] = shared
        self._shared = shared
        self._release = weakref.finalize(self, shared.release)
        self.name = connection.name

    def table(self, name: str) -> Table:
        return Table(name, self.call)

    def lock(self, key: str) -> AbstractContextManager[Any]:
        """A lock that all handles in this process share for `key`."""
        return self._shared.locks[hash(key) % len(self._shared.locks)]

    @property
    def is_exclusive(self) -> bool:
        """Whether this process is the only writer."""
        return (
            isinstance(self._shared.connection, Embedded) and not self._shared.connection.borrowed
        )

    def shared(self, name: str, make: Callable[[], T]) -> T:
        """An object that all handles in this process share, until the location closes."""
        objects = self._open().objects
        found: T = objects[name] if name in objects else objects.setdefault(name, make())
        return found

    def require_folder(self) -> None:
        embedded(self._shared.connection)

    def repair(self) -> None:
        with self._shared.paused() as folder:
            folder.check_integrity()

    def vacuum(self) -> None:
        """Take the bytes of deleted rows out of the files."""
        with self._shared.connection.guard:
            for name in self._shared.table_names():
                self.table(name).delete_stray_parts()
            self.table(META).upsert(
                [Row("vacuum", b"")]
            )  # so that the log's last entry is harmless
            with self._shared.paused() as folder:
                folder.vacuum()

    def close(self) -> None:
        self._release()

    def call(self, collection: str, method: str, **arguments: Any) -> Any:
        return self._open().call(collection, method, **arguments)

    def _open(self) -> _Shared:
        if not self._release.alive:
            raise StorageError(f"The database at {self.name} was closed.")
        self._shared.notice_fork()
        return self._shared


class _Shared:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.handles = 0
        self.objects: dict[str, Any] = {}
        self._collections: dict[str, Any] = {}
        self._process = os.getpid()
        self._healthy = True
        self.locks = [threading.RLock() for _ in range(64)]
        with self._failing_as("opened"):
            connection.open()
            try:
                self._collection(META)  # checks the format before anything else is created
            except BaseException:
                connection.close(clean=False)
                raise

    def call(self, collection: str, method: str, **arguments: Any) -> Any:
        with self.connection.guard, self._failing_as("read" if method == "get" else "written"):
            connection = self.connection
            if not self._healthy and isinstance(connection, Embedded) and not connection.borrowed:
                with self.paused():  # after a full disk, say
                    pass
            try:
                return getattr(self._collection(collection), method)(**arguments)
            except Exception as error:
                # Every call is safe to repeat. A server may have closed an idle connection, or
                # another worker may have created the collection at the same moment.
                if isinstance(connection, Embedded) or "Timeout" in type(error).__name__:
                    raise
                self._collections.pop(collection, None)
                return getattr(self._collection(collection), method)(**arguments)

    @contextmanager
    def paused(self) -> Iterator[Folder]:
        connection = embedded(self.connection)
        with connection.guard, self._failing_as("repaired"), connection.paused() as folder:
            self._collections, self._healthy = {}, True
            yield folder

    def table_names(self) -> list[str]:
        with self._failing_as("read"):
            names = (collection.name for collection in self.connection.client.list_collections())
            return [name.removeprefix("taoctx_") for name in names if name.startswith("taoctx_")]

    def notice_fork(self) -> None:
        """A client inherited through `fork` hangs."""
        if self._process != os.getpid():
            with self._failing_as("opened"):
                self.connection.reopen_after_fork()
            self._collections, self._process = {}, os.getpid()
            self.locks = [threading.RLock() for _ in self.locks]

    def release(self) -> None:
        with _sharing:
            self.handles -= 1
            if self.handles == 0 and self._process == os.getpid():
                del _shared[self.connection.key]
                self._collections = {}
                self.connection.close(clean=self._healthy)

    def _collection(self, name: str) -> Any:
        if name not in self._collections:
            collection = self.connection.client.get_or_create_collection(
                f"taoctx_{name}",
                embedding_function=None,  # the default one downloads a model
                metadata={FORMAT_KEY: FORMAT},
                configuration={"hnsw": dict(_INDEX)},
            )
            check_format((collection.metadata or {}).get(FORMAT_KEY), self.connection.name)
            self._collections[name] = collection
        return self._collections[name]

    @contextmanager
    def _failing_as(self, action: str) -> Iterator[None]:
        try:
            yield
        except TaoctxError:
            raise
        except Exception as error:
            self._healthy = False  # an index may be half written: have the next opening reset it
            raise StorageError(
                f"The database at {self.connection.name} could not be {action} ({describe(error)})."
            ) from error
