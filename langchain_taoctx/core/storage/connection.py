"""Reaching Chroma: in a folder of this process, on a server, or through the caller's client."""

from __future__ import annotations

import os
import threading
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import urlsplit

from langchain_taoctx.core.arguments import wrong
from langchain_taoctx.core.errors import UsageError
from langchain_taoctx.core.storage.folder import Folder

if TYPE_CHECKING:
    from chromadb.api import ClientAPI

Location: TypeAlias = "str | os.PathLike[str] | ClientAPI"

CONNECT_SECONDS = 5.0
REQUEST_SECONDS = 20.0


class Connection:
    """A client that the caller made, and remains responsible for."""

    def __init__(self, name: str, key: Hashable, client: Any = None) -> None:
        self.name = name
        self.key = key  # equal for connections to the same data
        self.client = client
        self.guard: AbstractContextManager[Any] = nullcontext()  # held during each call
        self.borrowed = client is not None

    def open(self) -> None:
        """Chroma's HTTP client waits for ever by default, and has no setting for it."""
        import httpx

        session = getattr(getattr(self.client, "_server", None), "_session", None)
        if session is not None and session.timeout.read is None:
            session.timeout = httpx.Timeout(REQUEST_SECONDS, connect=CONNECT_SECONDS)

    def reopen_after_fork(self) -> None:
        raise UsageError("A Chroma client cannot cross a fork. Create it in the child process.")

    def close(self, *, clean: bool) -> None:
        if not self.borrowed and self.client is not None:
            self.client.close()
            self.client = None


class Server(Connection):
    def open(self) -> None:
        import chromadb
        import httpx

        # Creating the client already talks to the server, before its timeout can be set.
        heartbeat = f"{self.name}/api/v2/heartbeat"
        httpx.get(heartbeat, timeout=CONNECT_SECONDS).raise_for_status()
        self.client = chromadb.HttpClient(self.name, settings=_quiet_settings())
        super().open()

    def reopen_after_fork(self) -> None:
        self.open()


class Embedded(Connection):
    def __init__(self, path: Path, client: Any = None) -> None:
        super().__init__(str(path), path, client)
        self.folder = Folder(path)
        self.guard = threading.RLock()

    def open(self) -> None:
        import chromadb

        self.folder.acquire()
        try:
            self.client = self.client or chromadb.PersistentClient(self.name, _quiet_settings())
        except BaseException:
            self.folder.release(clean=False)
            raise

    @contextmanager
    def paused(self) -> Iterator[Folder]:
        """The folder, still locked, with Chroma shut. Its indexes are reset before it reopens."""
        import chromadb

        if self.borrowed:
            raise UsageError(
                f"Chroma must be shut for this. Give the folder {self.name}, not a client."
            )
        with self.guard:
            super().close(clean=False)
            try:
                yield self.folder
            finally:
                self.folder.reset_indexes()
                self.client = chromadb.PersistentClient(self.name, _quiet_settings())

    def reopen_after_fork(self) -> None:
        raise self.folder.in_use("the process that this one was forked from")

    def close(self, *, clean: bool) -> None:
        with self.guard:
            super().close(clean=clean)
            self.folder.release(clean=clean and not self.borrowed)


def connection_to(location: object) -> Connection:
    """The connection for `location`, not yet opened."""
    if isinstance(location, str) and "://" in location:
        return _server(location)
    if isinstance(location, str | os.PathLike) and os.fspath(location):
        path = Path(location).expanduser().resolve()
        if path.exists() and not path.is_dir():
            raise UsageError(f"`location` must be a folder, and {path} is a file.")
        return Embedded(path)

    from chromadb.api import ClientAPI

    if not isinstance(location, ClientAPI):
        raise wrong("location", "a folder, a Chroma server's URL or a Chroma client", location)
    settings = location.get_settings()
    if settings.is_persistent and not settings.chroma_server_host:
        return Embedded(Path(settings.persist_directory).resolve(), location)
    return Connection(
        f"the Chroma client for {settings.chroma_server_host or 'RAM'}", location, location
    )


def embedded(connection: Connection) -> Embedded:
    """`connection`, for work that needs the files themselves."""
    if not isinstance(connection, Embedded):
        raise UsageError(
            f"This works on a database's files, and {connection.name} is not a folder. "
            "Stop the server, and give its folder."
        )
    return connection


def _server(location: str) -> Server:
    try:
        url = urlsplit(location)
        is_valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or url.username or url.query:
        raise UsageError(
            "`location` must be a URL like http://localhost:8000. "
            "For credentials, a tenant or TLS settings, pass a `chromadb.HttpClient`."
        )
    address = f"{url.scheme}://{url.netloc.lower()}{url.path.rstrip('/')}"
    return Server(address, address)


def _quiet_settings() -> Any:
    from chromadb.config import Settings

    return Settings(anonymized_telemetry=False)
