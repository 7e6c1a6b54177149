"""The memory's turns as items, under ("taoctx", "turns", user) and then a project, if any.

Only a namespace that names a user reaches turns, so a search with a shorter prefix finds none.
"""

import re
from collections.abc import Iterator
from itertools import islice
from urllib.parse import unquote

from langgraph.store.base import SearchItem, SearchOp

from langchain_taoctx import Memory, TurnRecord
from langchain_taoctx.core.arguments import MAX_NAME_CHARS, Name, wrong
from langchain_taoctx.core.memory import archive_of
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.storage.turn_log import all_owners
from langgraph_taoctx.store.filters import compile_filter
from langgraph_taoctx.store.rows import Namespace, pages

ROOT = "taoctx"
TURNS = (ROOT, "turns")
_UNSAFE = re.compile(r"[%.*\x00]")  # labels cannot hold "." or NUL, and "*" is a wildcard


def label_of(name: str) -> str:
    return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name)


def is_reserved(namespace: Namespace) -> bool:
    return namespace[:1] == (ROOT,)


def turns_namespace(user_id: Name, project: Name | None = None) -> Namespace:
    """The namespace of a user's turns. As a prefix, one without a project covers them all."""
    scope = Scope.of(user_id, None, project)
    if scope.user_id is None:
        raise wrong("user_id", "an id", user_id)
    return (*TURNS, *(label_of(name) for name in (scope.user_id, scope.project) if name))


def scope_of(namespace: Namespace) -> Scope | None:
    """Whose turns `namespace` holds. Each scope has one spelling, so that a guard can trust it."""
    names = [unquote(label) for label in namespace[len(TURNS) :]]
    if len(names) not in (1, 2) or max(map(len, names)) > MAX_NAME_CHARS:
        return None
    scope = Scope(names[0], None, names[1] if names[1:] else None)
    return scope if turns_namespace(names[0], scope.project) == namespace else None


class Turns:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._archive = archive_of(memory)

    def get(self, namespace: Namespace, key: str) -> SearchItem | None:
        scope = scope_of(namespace)
        records = self._records(scope, key) if scope else ()
        return next((item for item in map(_item, records) if item.namespace == namespace), None)

    def delete(self, namespace: Namespace, key: str) -> None:
        if (scope := scope_of(namespace)) and scope.user_id and self.get(namespace, key):
            self._memory.forget(user_id=scope.user_id, turn_id=key)

    def search(self, op: SearchOp) -> list[SearchItem]:
        passes, end = compile_filter(op.filter), op.offset + op.limit
        scope = scope_of(op.namespace_prefix)
        if scope is None or not op.limit:
            return []
        if op.query:
            items = self._ranked(scope, op.query, None if op.filter else end)
        else:
            items = map(_item, self._records(scope))
        return list(islice((item for item in items if passes(item.value)), op.offset, end))

    def namespaces(self, prefix: Namespace) -> set[Namespace]:
        """The namespaces that hold turns, at least those under `prefix`."""
        if prefix[: len(TURNS)] != TURNS[: len(prefix)]:
            return set()
        if len(prefix) > len(TURNS):
            owners = [scope.owner] if (scope := scope_of(prefix)) else []
        else:
            owners = all_owners(self._archive.database)
        samples = (record for owner in owners for record in self._one_per_project(owner))
        return {turns_namespace(r.user_id, r.project) for r in samples if r.user_id}

    def _ranked(self, scope: Scope, query: str, k: int | None) -> Iterator[SearchItem]:
        projects = [r.project for r in self._one_per_project(scope.owner)]
        hits = [
            hit
            for project in projects
            if scope.project in (None, project)
            for hit in self._memory.search(
                query, user_id=scope.user_id, project=project, k=k or 2**31
            )
        ]
        return (_item(hit.turn, hit.score) for hit in sorted(hits, key=lambda hit: -hit.score))

    def _records(self, scope: Scope, turn_id: str | None = None) -> Iterator[TurnRecord]:
        """Oldest first, and read only as far as they are consumed."""
        with self._archive.history(scope.owner) as history, history.lock:
            history.catch_up()
            turns = [
                turn
                for turn in history.ledger.turns.values()
                if not turn.forgotten and turn_id in (None, turn.id)
                if scope.project is None or turn.project == scope.project_key
            ]
        for page in pages(sorted(turns, key=lambda turn: turn.at)):
            yield from history.records(page)

    def _one_per_project(self, owner: str) -> list[TurnRecord]:
        """The log holds only hashes: the names of a user and a project are in the turns."""
        with self._archive.history(owner) as history, history.lock:
            history.catch_up()
            samples = {turn.project: turn for turn in history.ledger.live.values()}
            return history.records([*samples.values()])


def _item(turn: TurnRecord, score: float | None = None) -> SearchItem:
    value = {"text": turn.text, "thread_id": turn.thread_id, "at": turn.at.isoformat()}
    namespace = turns_namespace(turn.user_id or "", turn.project)
    return SearchItem(namespace, turn.id, value, turn.at, turn.at, score)
