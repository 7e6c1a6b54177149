"""Moving a thread's rows as they are: to another thread, or to and from an export.

Nothing is deserialized, so it needs no serializer, and what was encrypted stays so.
"""

import base64
import zlib
from collections.abc import Iterator, Sequence
from typing import Literal, Self

import ormsgpack
from pydantic import BaseModel, Field, model_validator

from langchain_taoctx import UsageError
from langchain_taoctx.core.storage.table import Table
from langgraph_taoctx.checkpointer.rows import Record, ThreadRows, by_thread, dependency_order
from langgraph_taoctx.checkpointer.values import (
    is_node,
    reachable,
    references_of,
    roots_of,
    value_key,
)


class RowLine(BaseModel):
    type: Literal["checkpoint_row"] = "checkpoint_row"
    thread: str = Field(pattern="^[0-9a-f]{32}$")
    key: str = Field(pattern="^(s|v/.+|[cw]/.+/.+)$")
    data: str
    crc: int  # nobody could tell by reading `data` that it is damaged

    @classmethod
    def of(cls, thread: str, key: str, record: Record) -> Self:
        data = base64.b64encode(ormsgpack.packb(record)).decode()
        return cls(thread=thread, key=key, data=data, crc=_crc(thread, key, data))

    @property
    def record(self) -> Record:
        return ormsgpack.unpackb(base64.b64decode(self.data, validate=True))

    @model_validator(mode="after")
    def _is_readable(self) -> Self:
        if self.crc != _crc(self.thread, self.key, self.data):
            raise ValueError("it is damaged, as its `crc` does not match")
        record = self.record
        if not (
            isinstance(record, dict) and "run" in record
            if self.key[0] in "cw"
            else isinstance(record, list)
        ):
            raise ValueError("`data` is not a row of this kind")
        return self


def copy_thread(table: Table, source_id: str, target_id: str) -> None:
    source, target = ThreadRows.of(table, source_id), ThreadRows.of(table, target_id)
    if target.all_keys():
        raise UsageError(
            f"The thread {target_id!r} exists, and a copy would mix two histories. "
            "Copy to a new id, or call `delete_thread` first."
        )
    for page in source.pages(sorted(source.all_keys(), key=dependency_order)):
        moved = {key: {**page[key], "thread": str(target_id)} for key in page if key[0] == "c"}
        target.put(page | moved)


def export_rows(table: Table) -> Iterator[RowLine]:
    for rows, keys in by_thread(table, table.ids()):
        listed = set(keys)
        for page in rows.pages(sorted(keys, key=dependency_order)):
            # A row that was replaced since the listing may refer to newer values.
            newer = [
                reference
                for key, record in page.items()
                for reference in references_of(key, record)
                if not listed.issuperset(map(value_key, roots_of(reference)))
            ]
            for key, record in (rows.get(reachable(rows, newer) - listed) | page).items():
                yield RowLine.of(rows.prefix, key, record)


def check_references(lines: Sequence[RowLine]) -> None:
    """Every value that a row refers to must be there, or its thread could not be read."""
    held = {(line.thread, line.key) for line in lines}
    for line in lines:
        if line.key[0] == "v":
            hashes = line.record if is_node(line.key[2:]) else []
        else:
            hashes = [h for ref in references_of(line.key, line.record) for h in roots_of(ref)]
        if not held.issuperset((line.thread, value_key(found)) for found in hashes):
            raise ValueError(f"it lacks a value that the checkpoint row {line.key} refers to")


def import_rows(table: Table, lines: Sequence[RowLine]) -> int:
    """Add the rows that `table` lacks, and say how many checkpoints were among them."""
    by_id = {f"{line.thread}/{line.key}": line for line in lines}
    added = 0
    for rows, keys in by_thread(table, by_id.keys() - table.present(by_id)):
        rows.put({key: by_id[f"{rows.prefix}/{key}"].record for key in keys})
        added += sum(key[0] == "c" for key in keys)
    return added


def _crc(*parts: str) -> int:
    return zlib.crc32("/".join(parts).encode())
