"""How turns lie in the database: a log for each owner, and rows for messages and facts.

The log is append-only and holds no text: only ids, times and hashes. Its entries have predictable
ids, so a worker catches up by asking for the next one, and of two writers only one gets a number.
Forgetting appends an entry and deletes the bodies; what remains in the log is the tombstone.
"""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import numpy as np

from langchain_taoctx.core.storage.database import Database
from langchain_taoctx.core.storage.table import Row, from_json, to_json
from langchain_taoctx.core.text.bm25 import Floats
from langchain_taoctx.core.text.spans import Span

Entry = dict[str, Any]

TURNS = "turns"
_MAX_LOOKAHEAD = 512


@dataclass(frozen=True)
class Body:
    """One message, whose it is, and the vectors of some of its passages."""

    user_id: str | None
    project: str | None
    thread_id: str
    message: dict[str, Any]
    passages: list[Span]
    embedded: list[int]  # which passages have a row in `vectors`
    embedder: str  # which embedder made them
    vectors: Floats = field(repr=False)

    def encode(self) -> bytes:
        header = {key: value for key, value in vars(self).items() if key != "vectors"}
        return to_json(header) + b"\0" + self.vectors.astype("<f2").tobytes()

    @classmethod
    def decode(cls, data: bytes) -> "Body":
        text, _, packed = data.partition(b"\0")  # JSON escapes NUL, so the first one is ours
        header = from_json(text)
        vectors = np.frombuffer(packed, "<f2").astype(np.float32)
        rows = len(header["embedded"])
        return cls(**header, vectors=vectors.reshape(rows, len(vectors) // max(rows, 1)))


def new_id() -> str:
    return secrets.token_hex(8)


class TurnLog:
    def __init__(self, database: Database, owner: str) -> None:
        self._table = database.table(TURNS)
        self.owner = owner

    def entries(self, start: int) -> Iterator[Entry]:
        """The entries from number `start` on."""
        lookahead = 2
        while True:
            ids = [self._entry_id(number) for number in range(start, start + lookahead)]
            rows = self._table.get(ids)
            found = list(takewhile(rows.__contains__, ids))
            yield from (from_json(rows[entry_id].data) for entry_id in found)
            if len(found) < lookahead:
                return
            start, lookahead = start + lookahead, min(lookahead * 8, _MAX_LOOKAHEAD)

    def append(
        self, number: int, entry: Entry, bodies: Mapping[str, Body], facts: Mapping[str, Entry]
    ) -> bool:
        """Write entry `number` after what it names. False if another writer took that number."""
        fields = {"facts": self.owner}
        stated = [Row(self._body_id(key), to_json(value), fields) for key, value in facts.items()]
        row = Row(self._entry_id(number), to_json({**entry, "writer": new_id()}))
        self._table.insert([*self._rows(bodies), *stated, row])
        if self._table.get([row.id])[row.id].data == row.data:
            return True
        self.delete([*bodies, *facts])
        return False

    def bodies(self, ids: Iterable[str]) -> dict[str, Body]:
        rows = self._table.get(map(self._body_id, ids))
        return {key.partition(".")[2]: Body.decode(row.data) for key, row in rows.items()}

    def body_ids(self) -> list[str]:
        return [key.partition(".")[2] for key in self._table.ids({"owner": self.owner})]

    def facts(self, ids: Iterable[str]) -> dict[str, Entry]:
        rows = self._table.get(map(self._body_id, ids))
        return {key.partition(".")[2]: from_json(row.data) for key, row in rows.items()}

    def fact_ids(self) -> list[str]:
        return [key.partition(".")[2] for key in self._table.ids({"facts": self.owner})]

    def rewrite(self, bodies: Mapping[str, Body]) -> None:
        self._table.update(self._rows(bodies))

    def delete(self, ids: Iterable[str]) -> None:
        self._table.delete(map(self._body_id, ids))

    def _rows(self, bodies: Mapping[str, Body]) -> list[Row]:
        fields = {"owner": self.owner}
        return [Row(self._body_id(key), body.encode(), fields) for key, body in bodies.items()]

    def _entry_id(self, number: int) -> str:
        return f"{self.owner}#{number}"

    def _body_id(self, key: str) -> str:
        return f"{self.owner}.{key}"


def all_owners(database: Database) -> list[str]:
    return list(
        dict.fromkeys(
            key.partition("#")[0].partition(".")[0] for key in database.table(TURNS).ids()
        )
    )
