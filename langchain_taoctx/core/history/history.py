"""One owner's memory: recording, forgetting and reading turns, in step with the log."""

import random
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

from langchain_core.messages import BaseMessage

from langchain_taoctx.core.errors import StorageError
from langchain_taoctx.core.history.draft import Draft
from langchain_taoctx.core.history.embedding import VectorSpace
from langchain_taoctx.core.history.graphs import Graphs
from langchain_taoctx.core.history.index import Index
from langchain_taoctx.core.history.ledger import Batch, Ledger, Turn
from langchain_taoctx.core.history.marks import Mark
from langchain_taoctx.core.messages.codec import load_message
from langchain_taoctx.core.records import TurnRecord
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.storage.turn_log import Body, Entry, TurnLog

_LOAD_BATCH = 2_000
_WRITE_ATTEMPTS = 200
_BYTES_PER_CHANGE = 500
_OUTRUN = "Nothing was written: other workers kept writing to this memory first."


class History:
    """Hold `lock` while using `ledger`, `index` or `graphs`."""

    def __init__(self, log: TurnLog, space: VectorSpace) -> None:
        self.lock = threading.RLock()
        self.ledger = Ledger()
        self.index = Index("")
        self.graphs = Graphs(self.ledger, log)
        self.log = log
        self._space = space
        self._indexed = 0  # how many of the ledger's changes the index has seen

    @property
    def size(self) -> int:
        changes = len(self.ledger.changes) + len(self.ledger.batch_ids)
        return 10_000 + self.index.size + self.graphs.size + _BYTES_PER_CHANGE * changes

    def catch_up(self) -> None:
        """Learn what other workers wrote. It costs one small read when they wrote nothing."""
        with self.lock:
            for entry in self.log.entries(self.ledger.length):
                self.ledger.apply(entry)

    def update_index(self) -> None:
        """Only readers pay for the index."""
        with self.lock:
            while changes := self.ledger.changes[self._indexed : self._indexed + _LOAD_BATCH]:
                self.index.embedder = self._space.id
                bodies = self.log.bodies(key for _, key in changes if key in self.ledger.live)
                for entry, key in changes:
                    if key in bodies:
                        self.index.add(key, bodies[key], self.ledger.live[key], entry)
                    else:
                        self.index.remove(key)
                self._indexed += len(changes)

    def add(
        self, messages: Sequence[BaseMessage], scope: Scope, at: datetime, *, append: bool
    ) -> list[str]:
        """Store what is new in `messages`, and return the ids of the turns that changed."""
        draft = Draft(messages, scope, at, append=append)
        for _ in range(_WRITE_ATTEMPTS):
            with self.lock:
                self.catch_up()
                if not draft.place(self.ledger.thread(scope)):
                    return []
                if draft.is_embedded:
                    entry, bodies, replaced = draft.entry()
                    if self._commit(entry, bodies, replaced):
                        return [change["id"] for change in entry["turns"]]
            draft.embed(self._space)  # slow, so outside the lock; the draft is placed again after
        raise StorageError(_OUTRUN)

    def add_facts(self, batches: Sequence[tuple[Entry, Entry]], sources: Sequence[str] = ()) -> int:
        """Store each heading with its row, unless another worker did, and count those stored.

        Nothing is stored if one of the messages `sources` went while it was being read.
        """
        with self.lock:
            for _ in range(_WRITE_ATTEMPTS):
                self.catch_up()
                new = [(heading, row) for heading, row in batches if self.ledger.accepts(heading)]
                if not new or not all(key in self.ledger.live for key in sources):
                    return 0
                rows = {heading["id"]: row for heading, row in new if "id" in heading}
                if self._commit({"facts": [heading for heading, _ in new]}, {}, (), rows):
                    return len(new)
        raise StorageError(_OUTRUN)

    def forget(self, chosen: Callable[[Turn | Batch], bool]) -> int:
        """Forget the chosen turns and facts, and delete what an interrupted write left behind."""
        with self.lock:
            for _ in range(_WRITE_ATTEMPTS):
                # Listed before the commit, so no writer that can still win has rows among them.
                stored = [*self.log.body_ids(), *self.log.fact_ids()]
                self.catch_up()
                ledger = self.ledger
                turns = {t for t in ledger.turns.values() if not t.forgotten and chosen(t)}
                given = [b.id for b in ledger.batches.values() if not b.uses and chosen(b)]
                doomed = [k for k in stored if k not in ledger.live and k not in ledger.batches]
                doomed += [key for turn in turns for key in turn.message_ids]
                entry = {"forget": [turn.id for turn in turns], "forget_facts": given}
                if not (doomed or given) or self._commit(entry, {}, doomed):
                    return len(turns)
        raise StorageError(_OUTRUN)

    def restore(
        self, changes: Sequence[Entry], bodies: dict[str, Body], forgotten: set[str]
    ) -> int:
        """Add whole turns under their own ids, or what they go on with, and count those."""
        with self.lock:
            for _ in range(_WRITE_ATTEMPTS):
                self.catch_up()
                known = self.ledger.turns
                new = list(filter(None, map(self.lacking, changes)))
                forget = [key for key in forgotten if key not in known or not known[key].forgotten]
                doomed = [
                    key for turn in forget if turn in known for key in known[turn].message_ids
                ]
                named = {
                    key: bodies[key] for c in new for key, *_ in c["messages"] if key in bodies
                }
                if not (new or forget) or self._commit(
                    {"turns": new, "forget": forget}, named, doomed
                ):
                    return sum(change["id"] not in forgotten for change in new)
        raise StorageError(_OUTRUN)

    def lacking(self, change: Entry) -> Entry | None:
        """What a whole turn adds to ours. If they differ, either may be newer, and ours stays."""
        if (turn := self.ledger.turns.get(change["id"])) is None:
            return change
        keep, messages = len(turn.marks), change["messages"]
        digests = [Mark(*mark).digest for _, *mark in messages[:keep]]
        if turn.forgotten or digests != [mark.digest for mark in turn.marks] or not messages[keep:]:
            return None
        return {"id": turn.id, "keep": keep, "messages": messages[keep:]}

    def turns(self, scope: Scope) -> list[Turn]:
        """The turns of a project, or of its one thread that `scope` names, oldest first."""
        with self.lock:
            self.catch_up()
            turns = self.ledger.thread(scope) if scope.thread_id else self.ledger.turns.values()
            project = scope.project_key
            return sorted(
                (t for t in turns if t.project == project and not t.forgotten), key=lambda t: t.at
            )

    def records(self, turns: Sequence[Turn]) -> list[TurnRecord]:
        """Whole turns, less any that was forgotten meanwhile."""
        with self.lock:
            wanted = {turn: list(turn.message_ids) for turn in turns}
        bodies = self.log.bodies(key for keys in wanted.values() for key in keys)
        records = []
        for turn, keys in wanted.items():
            if found := [bodies[key] for key in keys if key in bodies]:
                first, messages = found[0], [load_message(body.message) for body in found]
                records.append(
                    TurnRecord(
                        turn.id, first.thread_id, turn.at, messages, first.user_id, first.project
                    )
                )
        return records

    def _commit(
        self,
        entry: Entry,
        bodies: dict[str, Body],
        obsolete: Sequence[str],
        facts: Mapping[str, Entry] | None = None,
    ) -> bool:
        if not self.log.append(self.ledger.length, entry, bodies, facts or {}):
            time.sleep(random.uniform(0, 0.02))  # so that the same writer does not always lose
            return False
        dropped = len(self.ledger.dropped)
        self.ledger.apply(entry)
        self.log.delete([*obsolete, *self.ledger.dropped[dropped:]])
        return True
