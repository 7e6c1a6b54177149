"""Work on a database's files, which a server must be stopped for."""

from __future__ import annotations

from langchain_taoctx.core.memory import archive_of
from langchain_taoctx.core.storage.connection import connection_to, embedded
from langchain_taoctx.core.storage.turn_log import all_owners
from langgraph_taoctx.checkpointer import deletion
from langgraph_taoctx.checkpointer.listing import open_table
from langgraph_taoctx.checkpointer.rows import by_thread
from langgraph_taoctx.maintenance.opening import Target, existing, is_open
from langgraph_taoctx.store.rows import Rows


def purge(location: Target) -> None:
    """Take all that was forgotten, deleted or has expired out of the files, and shrink them."""
    with existing(_guarded(location)) as memory:
        archive = archive_of(memory)
        database, table = archive.database, open_table(archive.database)
        database.require_folder()
        for owner in all_owners(database):
            with archive.history(owner) as history:
                history.forget(lambda _: False)  # finishes what a crash interrupted
        for rows, _ in by_thread(table, table.ids()):
            with database.lock(rows.prefix):
                deletion.delete(rows)
        items = Rows(database)
        items.drop_superseded()
        items.sweep()
        database.vacuum()


def repair(location: Target) -> None:
    """Reset a folder's indexes and check its file, as a killed Chroma server's folder needs."""
    with existing(_guarded(location)) as memory:
        archive_of(memory).database.repair()


def _guarded(location: Target) -> Target:
    """A broken index can crash the process that reads it, so it is reset before opening."""
    if not is_open(location):
        embedded(connection_to(location)).folder.mark_unclean()
    return location
