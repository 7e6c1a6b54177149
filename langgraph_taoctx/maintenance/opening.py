"""Opening a database for the length of one job."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import TypeAlias

from langchain_taoctx import Memory
from langchain_taoctx.core.storage.connection import Embedded, Location, connection_to
from langgraph_taoctx.store import ChromaStore

Target: TypeAlias = "Memory | ChromaStore | Location"


def is_open(location: Target) -> bool:
    return isinstance(location, Memory | ChromaStore)


def opened(location: Target) -> AbstractContextManager[Memory]:
    """The memory at `location`. One that the caller opened stays open."""
    if isinstance(location, ChromaStore):
        return nullcontext(location.memory)
    return nullcontext(location) if isinstance(location, Memory) else Memory(location)


def existing(location: Target) -> AbstractContextManager[Memory]:
    """The same, but a mistyped folder is an error and not a new, empty database."""
    if not is_open(location) and isinstance(found := connection_to(location), Embedded):
        found.folder.require_database()
    return opened(location)
