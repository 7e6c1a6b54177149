"""A Chroma collection as a table of rows, each with a payload of any size.

Chroma's vector index and `documents` column lose data in a crash and are slow to write, so a
row is a record with a dummy embedding whose payload lies in its metadata.
"""

import base64
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from langchain_taoctx.core.errors import StorageError
from langchain_taoctx.core.hashing import fingerprint

Scalar = str | int
Where = Mapping[str, Any]
Record = tuple[str, dict[str, Any]]
Call = Callable[..., Any]  # (collection, method, **arguments)
T = TypeVar("T")

PARTS = "parts"
_PART_CHARS = 500_000
_REQUEST_CHARS = 16_000_000  # a server refuses requests from about 40 MB
_REQUEST_ROWS = 2_000
_PAGE_ROWS = 500
_PAGE_IDS = 20_000


@dataclass(frozen=True)
class Row:
    id: str
    data: bytes
    fields: Mapping[str, Scalar] = field(default_factory=dict)  # what `where` can filter on


def to_json(value: object) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode("utf-8", "surrogatepass")


def from_json(data: bytes) -> Any:
    return json.loads(data.decode("utf-8", "surrogatepass"))


class Table:
    """Rows of one write land together if they fit in a request, and otherwise in order.

    A long payload is cut into parts, which are written before the row that names them.
    """

    def __init__(self, name: str, call: Call) -> None:
        self.name = name
        self._call = call

    def insert(self, rows: Iterable[Row]) -> None:
        """Write the rows whose ids are free, and leave the others as they are."""
        self._write("add", rows)

    def upsert(self, rows: Sequence[Row]) -> None:
        """Write the rows, replacing any with the same id."""
        self._replace("upsert", rows)

    def update(self, rows: Sequence[Row]) -> None:
        """Replace the rows that still exist."""
        self._replace("update", rows)

    def get(self, ids: Iterable[str]) -> dict[str, Row]:
        """The rows that exist among `ids`."""
        rows = (self._decode(*record) for record in self._read(self.name, ids))
        return {row.id: row for row in rows if row is not None}

    def present(self, ids: Iterable[str]) -> set[str]:
        """Which of `ids` exist."""
        pages = _pages(list(dict.fromkeys(ids)), _REQUEST_ROWS)
        return {
            found
            for page in pages
            for found in self._call(self.name, "get", ids=page, include=[])["ids"]
        }

    def ids(self, where: Where | None = None) -> list[str]:
        return self._ids(self.name, where)

    def find(self, where: Where | None = None) -> Iterator[Row]:
        for page in _pages(self.ids(where), _PAGE_ROWS):
            yield from self.get(page).values()

    def delete(self, ids: Iterable[str]) -> None:
        doomed = list(dict.fromkeys(ids))
        self._delete(self.name, doomed)
        self._delete(PARTS, self._parts_of(doomed))

    def delete_stray_parts(self) -> None:
        """Delete the parts of this table that no row names, as an interrupted write leaves them."""
        for page in _pages(self._ids(PARTS, None), _REQUEST_CHARS // _PART_CHARS):
            owners = {
                part: fields["row"].partition("/") for part, fields in self._read(PARTS, page)
            }
            ours = {
                part: row_id for part, (table, _, row_id) in owners.items() if table == self.name
            }
            named = {
                fields["data"][1:].partition(":")[0]
                for _, fields in self._read(self.name, ours.values())
            }
            self._delete(PARTS, [part for part in ours if part.partition(".")[0] not in named])

    def _replace(self, method: str, rows: Sequence[Row]) -> None:
        earlier = self._parts_of([row.id for row in rows])
        current = self._write(method, rows)
        self._delete(PARTS, [part for part in earlier if part not in current])

    def _write(self, method: str, rows: Iterable[Row]) -> set[str]:
        heads: list[Record] = []
        parts: list[Record] = []
        for row in rows:
            text = base64.b64encode(zlib.compress(row.data, 3)).decode()
            if len(text) > _PART_CHARS:
                owner = f"{self.name}/{row.id}"
                stem, pieces = fingerprint(owner, text), list(_pages(text, _PART_CHARS))
                parts += [(f"{stem}.{n}", {"data": p, "row": owner}) for n, p in enumerate(pieces)]
                text = f"@{stem}:{len(pieces)}"
            heads.append((row.id, {**row.fields, "data": text}))
        self._send(PARTS, "add", parts)
        self._send(self.name, method, heads)
        return {part_id for part_id, _ in parts}

    def _decode(self, row_id: str, metadata: dict[str, Any]) -> Row | None:
        text = metadata.pop("data")
        if text.startswith("@"):
            stem, count = text[1:].split(":")
            ids = [f"{stem}.{n}" for n in range(int(count))]
            parts = dict(self._read(PARTS, ids, _REQUEST_CHARS // _PART_CHARS))
            if len(parts) < len(ids):  # replaced or deleted while it was being read
                latest = dict(self._read(self.name, [row_id])).get(row_id)
                if latest and latest["data"] == text:
                    raise StorageError(f"Row {row_id} of the table {self.name} has lost a part.")
                return self._decode(row_id, latest) if latest else None
            text = "".join(parts[part_id]["data"] for part_id in ids)
        return Row(row_id, zlib.decompress(base64.b64decode(text)), metadata)

    def _parts_of(self, ids: Sequence[str]) -> list[str]:
        pages = _pages([f"{self.name}/{row_id}" for row_id in ids], _REQUEST_ROWS)
        return [part for page in pages for part in self._ids(PARTS, {"row": {"$in": page}})]

    def _send(self, collection: str, method: str, records: Sequence[Record]) -> None:
        for batch in _requests(records):
            ids, metadatas = map(list, zip(*batch, strict=True))
            self._call(
                collection, method, ids=ids, metadatas=metadatas, embeddings=[[0.0]] * len(ids)
            )

    def _read(
        self, collection: str, ids: Iterable[str], size: int = _PAGE_ROWS
    ) -> Iterator[Record]:
        for page in _pages(list(dict.fromkeys(ids)), size):
            found = self._call(collection, "get", ids=page, include=["metadatas"])
            yield from zip(found["ids"], found["metadatas"], strict=True)

    def _ids(self, collection: str, where: Where | None) -> list[str]:
        if where and len(where) > 1:
            where = {"$and": [{key: value} for key, value in where.items()]}
        ids: list[str] = []
        while len(ids) % _PAGE_IDS == 0:
            page = self._call(
                collection, "get", where=where or None, include=[], limit=_PAGE_IDS, offset=len(ids)
            )["ids"]
            if not page:
                break
            ids += page
        return ids

    def _delete(self, collection: str, ids: Sequence[str]) -> None:
        for page in _pages(ids, _REQUEST_ROWS):
            self._call(collection, "delete", ids=page)


def _pages(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def _requests(records: Sequence[Record]) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size = 0
    for record in records:
        size += len(record[1]["data"])
        if batch and (size > _REQUEST_CHARS or len(batch) == _REQUEST_ROWS):
            yield batch
            batch, size = [], len(record[1]["data"])
        batch.append(record)
    if batch:
        yield batch
