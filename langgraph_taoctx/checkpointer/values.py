"""Channel values, stored by their content so that a growing list costs only what it gained.

A reference to a value is one of:

    {"inline": [type, bytes]}   a small value, as the serializer wrote it
    {"whole": hash}             a large one, in a row of its own
    {"items": [hash, ...]}      a list whose items each have a row

Runs of item hashes are folded into nodes, and runs of those again, so that a reference stays
short. A run ends where a hash says so and not at a fixed length: an item added, changed or
removed anywhere then leaves the other nodes as they were. A hash starts with its level.
"""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from hashlib import blake2b
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from langchain_taoctx import StorageError
from langchain_taoctx.core.cache import Cache
from langchain_taoctx.core.hashing import fingerprint
from langgraph_taoctx.checkpointer.content import content_of
from langgraph_taoctx.checkpointer.rows import Record, ThreadRows

Reference = dict[str, Any]

_SALT = "s"
_INLINE_BYTES = 400
_ITEM_BYTES = 100  # a list of smaller items, such as numbers, is not worth a row for each
_MAX_RUN = 128


class ValueWriter:
    """Turns values into references, and collects the rows that the thread lacks for them."""

    def __init__(self, rows: ThreadRows, serde: SerializerProtocol) -> None:
        self._rows, self._serde = rows, serde
        self._new_salt: dict[str, Record] = {}
        self._leaves: dict[str, Any] = {}
        self._nodes: dict[str, list[str]] = {}
        self._roots: list[str] = []

    def reference(self, value: Any) -> Reference:
        reference: Reference
        if self._has_large_items(value):
            hashes = [self._add_leaf(item, content_of(item, self._comparable)) for item in value]
            reference = {"items": self._fold(hashes)}
        elif len(content := content_of(value, self._comparable)) > _INLINE_BYTES:
            reference = {"whole": self._add_leaf(value, content)}
        else:
            reference = {"inline": self._serde.dumps_typed(value)}
        self._roots += roots_of(reference)
        return reference

    def missing(self) -> dict[str, Record]:
        """A stored node vouches for all below it, so only the new edge of a list is looked up."""
        records, hashes = dict(self._new_salt), self._roots
        while hashes:
            present = self._rows.present(map(value_key, hashes))
            absent, hashes = [h for h in dict.fromkeys(hashes) if value_key(h) not in present], []
            for found in absent:
                node = self._nodes.get(found)
                records[value_key(found)] = node or self._serde.dumps_typed(self._leaves[found])
                hashes += node or ()
        return records

    def _has_large_items(self, value: Any) -> bool:
        """On average. If both ends of a list are large, the rest is not measured."""
        if type(value) is not list or not value:
            return False
        ends = (len(content_of(item, self._comparable)) for item in (value[0], value[-1]))
        if min(ends) >= _ITEM_BYTES:
            return True
        return len(content_of(value, self._comparable)) >= _ITEM_BYTES * len(value)

    def _add_leaf(self, value: Any, content: bytes) -> str:
        found = "0" + blake2b(content, digest_size=12, key=self._salt).hexdigest()
        self._leaves[found] = value
        return found

    def _fold(self, hashes: list[str], level: int = 1) -> list[str]:
        nodes, run = [], []
        for found in hashes:
            run.append(found)
            if (len(run) > 3 and found[-1] in "0123") or len(run) == _MAX_RUN:
                nodes.append(f"{level}{fingerprint(''.join(run), size=12)}")
                self._nodes[nodes[-1]], run = run, []
        return [*self._fold(nodes, level + 1), *run] if nodes else run

    @cached_property
    def _comparable(self) -> SerializerProtocol:
        """A serializer that gives equal bytes for equal values, as a cipher does not."""
        if isinstance(self._serde, EncryptedSerializer):
            return self._serde.serde
        is_stable = self._serde.dumps_typed("probe") == self._serde.dumps_typed("probe")
        return self._serde if is_stable else JsonPlusSerializer(pickle_fallback=True)

    @cached_property
    def _salt(self) -> bytes:
        """Under a cipher, a secret: plain hashes would confirm a guess at the content."""
        if self._comparable is self._serde:
            return b""
        if stored := self._rows.get([_SALT]).get(_SALT):
            return bytes.fromhex(self._serde.loads_typed(tuple(stored)))
        salt = secrets.token_hex(16)
        self._new_salt[_SALT] = self._serde.dumps_typed(salt)
        return bytes.fromhex(salt)


class ValueReader:
    """Value rows never change, so they are cached as stored. Each read makes new objects."""

    def __init__(self, rows: ThreadRows, cache: Cache[str, Record]) -> None:
        self._rows, self._cache = rows, cache
        self._records: dict[str, Record] = {}

    def fetch(self, references: Iterable[Reference]) -> None:
        """Read all that `references` need, a level at a time."""
        hashes = [found for reference in references for found in roots_of(reference)]
        while hashes:
            records = {h: self._cache.get(self._rows.prefix + h) for h in hashes}
            stored = self._rows.get(value_key(h) for h, record in records.items() if record is None)
            for found in (h for h, record in records.items() if record is None):
                if value_key(found) not in stored:
                    raise StorageError("A checkpoint's values were deleted while it was in use.")
                records[found] = self._cache.put(
                    self._rows.prefix + found, stored[value_key(found)]
                )
            self._records |= records
            hashes = [child for h in records if is_node(h) for child in self._records[h]]

    def load(self, reference: Reference, serde: SerializerProtocol) -> Any:
        """The value of a reference that was fetched."""
        if "items" in reference:
            return [serde.loads_typed(tuple(leaf)) for leaf in self._leaves(reference["items"])]
        return serde.loads_typed(
            tuple(reference.get("inline") or self._records[reference["whole"]])
        )

    def _leaves(self, hashes: Sequence[str]) -> Iterator[Record]:
        for found in hashes:
            if is_node(found):
                yield from self._leaves(self._records[found])
            else:
                yield self._records[found]


def reachable(rows: ThreadRows, references: Iterable[Reference]) -> set[str]:
    """The keys of all value rows that `references` need."""
    hashes = {found for reference in references for found in roots_of(reference)}
    seen: set[str] = set()
    while hashes:
        seen |= hashes
        nodes = rows.get(map(value_key, filter(is_node, hashes)))
        hashes = {child for node in nodes.values() for child in node} - seen
    return set(map(value_key, seen))


def references_of(key: str, record: Record) -> list[Reference]:
    """Those that a checkpoint or a write holds."""
    if key[0] == "c":
        return [*record["values"].values()]
    return [record["value"]] if key[0] == "w" else []


def roots_of(reference: Reference) -> list[str]:
    return [reference["whole"]] if "whole" in reference else reference.get("items", [])


def value_key(found: str) -> str:
    return f"v/{found}"


def is_node(found: str) -> bool:
    return found[0] != "0"


def weigh(record: Record) -> int:
    return 200 + sum(map(len, record))
