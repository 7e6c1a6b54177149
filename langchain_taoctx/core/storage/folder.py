"""Guarding an embedded Chroma folder: one process at a time, and repair after a crash.

Chroma takes no lock, and a kill during an index flush can leave a collection unreadable. Our
indexes hold only dummy vectors, so they can be thrown away. This leans on Chroma's file layout,
which is why its version is bounded.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any
from uuid import UUID

from filelock import FileLock, Timeout

from langchain_taoctx.core.errors import StorageError, UsageError
from langchain_taoctx.core.storage.format import FORMAT_KEY, check_format

_OUR_INDEXES = """
    SELECT segments.id FROM segments JOIN collection_metadata ON collection_id = collection
    WHERE key = ? AND scope = 'VECTOR'"""
_APPLIED = """
    SELECT collection, seq_id FROM segments JOIN collection_metadata ON collection_id = collection
    JOIN max_seq_id ON segment_id = segments.id WHERE key = ? AND scope = 'METADATA'"""
# The newest entry stays, or the log's numbering would start again.
_TRIM_LOG = """
    DELETE FROM embeddings_queue WHERE topic LIKE ? AND seq_id <= ?
    AND seq_id < (SELECT max(seq_id) FROM embeddings_queue)"""
_FILE = "chroma.sqlite3"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(path / "taoctx.lock", thread_local=False)
        self._unclean = path / "taoctx.open"  # exists from opening to a clean close

    def acquire(self) -> None:
        """Lock the folder and make it safe for Chroma to open."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise self.in_use("another process") from None
        try:
            for (version,) in self._query(
                "SELECT int_value FROM collection_metadata WHERE key = ?"
            ):
                check_format(version, str(self.path))
            if self._unclean.exists():
                self.reset_indexes()
            self._unclean.touch()
        except BaseException:
            self._lock.release()
            raise

    def release(self, *, clean: bool) -> None:
        try:
            if clean:
                self._unclean.unlink(missing_ok=True)
        finally:
            self._lock.release()

    def reset_indexes(self) -> None:
        """Delete the index folders of our collections, and no others."""
        for (segment,) in self._query(_OUR_INDEXES):
            if (index := self.path / str(UUID(segment))).exists():
                shutil.rmtree(index)

    def mark_unclean(self) -> None:
        """Have the next opening reset the indexes. A server leaves no such mark when it dies."""
        self.require_database()
        self._unclean.touch()

    def require_database(self) -> None:
        if not (self.path / _FILE).exists():
            raise UsageError(f"There is no Chroma database in {self.path}.")

    def check_integrity(self) -> None:
        with closing(sqlite3.connect(self.path / _FILE)) as database:
            (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise StorageError(f"{self.path / _FILE} is damaged ({verdict}). Restore a backup.")

    def vacuum(self) -> None:
        """Remove what deleted rows left behind: their copies in Chroma's log, and free pages."""
        with closing(sqlite3.connect(self.path / _FILE)) as database:
            with database:
                for collection, applied in database.execute(_APPLIED, [FORMAT_KEY]).fetchall():
                    database.execute(_TRIM_LOG, [f"%{collection}", applied])
            database.execute("VACUUM")

    def in_use(self, holder: str) -> StorageError:
        return StorageError(
            f"{self.path} is in use by {holder}, and embedded Chroma loses data when processes "
            f"share a folder. To share it, start a server with `chroma run --path {self.path}` "
            "and give every process its URL, as in Memory('http://localhost:8000')."
        )

    def _query(self, sql: str) -> list[Any]:
        file = self.path / _FILE
        if not file.exists():
            return []
        with closing(sqlite3.connect(file)) as database:
            # A crash during the very first opening leaves the tables half made.
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
            is_complete = {"segments", "collection_metadata"} <= tables
            return database.execute(sql, [FORMAT_KEY]).fetchall() if is_complete else []
