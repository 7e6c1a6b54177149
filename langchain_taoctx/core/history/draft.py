"""Messages on their way into the log."""

from collections.abc import Sequence
from datetime import datetime

from langchain_core.messages import BaseMessage

from langchain_taoctx.core.history.alignment import Placement, align
from langchain_taoctx.core.history.embedding import VectorSpace
from langchain_taoctx.core.history.ledger import Turn
from langchain_taoctx.core.history.marks import mark_of, split_turns
from langchain_taoctx.core.messages.content import text_of
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.storage.turn_log import Body, Entry, new_id

_BRIEF_CHARS = 24


class Draft:
    """It can be placed again after another writer got in first, and keeps its vectors."""

    def __init__(
        self, messages: Sequence[BaseMessage], scope: Scope, at: datetime, *, append: bool
    ) -> None:
        self._scope, self._at, self._append = scope, at, append
        self._turns = split_turns(messages)
        self._marks = [[mark_of(message) for message in turn] for turn in self._turns]
        self._brief = sum(len(text_of(m)) for turn in self._turns[:1] for m in turn) <= _BRIEF_CHARS
        self._placements: dict[int, Placement] = {}
        self._bodies: dict[tuple[int, int], Body] = {}  # by turn and position

    def place(self, thread: Sequence[Turn]) -> bool:
        """Work out what `thread` lacks, and say whether it lacks anything."""
        is_reimport = any(turn.at == self._at for turn in thread)
        placements = align(
            self._marks, () if self._append else thread, brief=self._brief and not is_reimport
        )
        self._placements = {
            n: placement
            for n, placement in enumerate(placements)
            if placement.known < len(self._turns[n])
            and not (placement.turn and placement.turn.forgotten)
        }
        return bool(self._placements)

    @property
    def is_embedded(self) -> bool:
        return not self._without_body()

    def embed(self, space: VectorSpace) -> None:
        if missing := self._without_body():
            bodies = space.bodies([(self._turns[n][i], self._scope) for n, i in missing])
            self._bodies.update(zip(missing, bodies, strict=True))

    def entry(self) -> tuple[Entry, dict[str, Body], list[str]]:
        """The log entry, the bodies that it names, and the ids of those that it replaces."""
        changes, bodies = [], {}
        replaced: list[str] = []
        for n, (turn, keep, _) in self._placements.items():
            ids = {i: new_id() for i in self._new(n)}
            added = [[key, *self._marks[n][i]] for i, key in ids.items()]
            changes.append({**self._heading(turn), "keep": keep, "messages": added})
            bodies.update({key: self._bodies[n, i] for i, key in ids.items()})
            replaced.extend(turn.message_ids[keep:] if turn else ())
        return {"turns": changes}, bodies, replaced

    def _heading(self, turn: Turn | None) -> Entry:
        if turn is not None:
            return {"id": turn.id}
        keys = {"project": self._scope.project_key, "thread": self._scope.thread_key}
        return {"id": new_id(), **keys, "at": self._at.isoformat()}

    def _new(self, n: int) -> range:
        return range(self._placements[n].known, len(self._turns[n]))

    def _without_body(self) -> list[tuple[int, int]]:
        return [
            (n, i) for n in self._placements for i in self._new(n) if (n, i) not in self._bodies
        ]
