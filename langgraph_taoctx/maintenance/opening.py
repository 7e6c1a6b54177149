"""Opening a database for the length of one job."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

from langchain_taoctx import Memory
from langchain_taoctx.core.storage.connection import Embedded, Location, connection_to


def opened(location: Memory | Location) -> AbstractContextManager[Memory]:
    """The memory at `location`. One that the caller opened stays open."""
    return nullcontext(location) if isinstance(location, Memory) else Memory(location)


def existing(location: Memory | Location) -> AbstractContextManager[Memory]:
    """The same, but a mistyped folder is an error and not a new, empty database."""
    if not isinstance(location, Memory) and isinstance(found := connection_to(location), Embedded):
        found.folder.require_database()
    return opened(location)
