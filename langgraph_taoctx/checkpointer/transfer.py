"""Moving a thread's rows as they are: to another thread, or to and from an export.

Nothing is deserialized, so it needs no serializer, and what was encrypted stays so.
"""

import base64
from collections.abc import Iterator, Sequence
from typing import Literal, Self

import ormsgpack
from pydantic import BaseModel, Field, model_validator

from langchain_taoctx.core.storage.table import Table
from langgraph_taoctx.checkpointer.rows import Record, ThreadRows, by_thread, dependency_order


class RowLine(BaseModel):
    type: Literal["checkpoint_row"] = "checkpoint_row"
    thread: str = Field(pattern="^[0-9a-f]{32}$")
    key: str = Field(pattern="^(s|v/.+|[cw]/.+/.+)$")
    data: str

    @property
    def record(self) -> Record:
        return ormsgpack.unpackb(base64.b64decode(self.data, validate=True))

    @model_validator(mode="after")
    def _is_readable(self) -> Self:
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
    for page in source.pages(sorted(source.all_keys(), key=dependency_order)):
        moved = {key: {**page[key], "thread": str(target_id)} for key in page if key[0] == "c"}
        target.put(page | moved)


def export_rows(table: Table) -> Iterator[RowLine]:
    for rows, keys in by_thread(table, table.ids()):
        for page in rows.pages(sorted(keys, key=dependency_order)):
            for key, record in page.items():
                data = base64.b64encode(ormsgpack.packb(record)).decode()
                yield RowLine(thread=rows.prefix, key=key, data=data)


def import_rows(table: Table, lines: Sequence[RowLine]) -> int:
    """Add the rows that `table` lacks, and say how many checkpoints were among them."""
    by_id = {f"{line.thread}/{line.key}": line for line in lines}
    added = 0
    for rows, keys in by_thread(table, by_id.keys() - table.present(by_id)):
        rows.put({key: by_id[f"{rows.prefix}/{key}"].record for key in keys})
        added += sum(key[0] == "c" for key in keys)
    return added
