"""One owner's memory: recording, forgetting and reading turns, in step with the log."""

import random
import threading
import time
from collections.abc import Callable, Sequence
from datetime import datetime

from langchain_core.messages import BaseMessage

from langchain_taoctx.core.errors import StorageError
from langchain_taoctx.core.history.draft import Draft
from langchain_taoctx.core.history.embedding import VectorSpace
from langchain_taoctx.core.history.index import Index
from langchain_taoctx.core.history.ledger import Ledger, Turn
from langchain_taoctx.core.messages.codec import load_message
from langchain_taoctx.core.records import TurnRecord
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.storage.turn_log import Body, Entry, TurnLog

_LOAD_BATCH = 2_000
_WRITE_ATTEMPTS = 200
_BYTES_PER_CHANGE = 500
_OUTRUN = "Nothing was written: other workers kept writing to this memory first."


class History:
    """Hold `lock` while using `ledger` or `index`."""

    def __init__(self, log: TurnLog, space: VectorSpace) -> None:
        self.lock = threading.RLock()
        self.ledger = Ledger()
        self.index = Index("")
        self._log = log
        self._space = space
        self._indexed = 0  # how many of the ledger's changes the index has seen

    @property
    def size(self) -> int:
        return 10_000 + self.index.size + _BYTES_PER_CHANGE * len(self.ledger.changes)

    def catch_up(self) -> None:
        """Learn what other workers wrote. It costs one small read when they wrote nothing."""
        with self.lock:
            for entry in self._log.entries(self.ledger.length):
                self.ledger.apply(entry)

    def load(self) -> None:
        """Catch up and bring the index up to date. Only readers pay for the index."""
        with self.lock:
            self.catch_up()
            while changes := self.ledger.changes[self._indexed : self._indexed + _LOAD_BATCH]:
                self.index.embedder = self._space.id
                bodies = self._log.bodies(key for _, key in changes if key in self.ledger.live)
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

    def forget(self, chosen: Callable[[Turn], bool]) -> int:
        """Forget the chosen turns, and delete any bodies that an interrupted write left behind."""
        with self.lock:
            for _ in range(_WRITE_ATTEMPTS):
                # Listed before the commit, so no writer that can still win has bodies among them.
                stored = self._log.body_ids()
                self.catch_up()
                turns = {t for t in self.ledger.turns.values() if not t.forgotten and chosen(t)}
                live = self.ledger.live
                doomed = [key for key in stored if key not in live]
                doomed += [key for turn in turns for key in turn.message_ids]
                if not doomed or self._commit({"forget": [turn.id for turn in turns]}, {}, doomed):
                    return len(turns)
        raise StorageError(_OUTRUN)

    def restore(
        self, changes: Sequence[Entry], bodies: dict[str, Body], forgotten: set[str]
    ) -> int:
        """Add whole turns under their own ids, unless they are known, and count those with text."""
        with self.lock:
            for _ in range(_WRITE_ATTEMPTS):
                self.catch_up()
                known = self.ledger.turns
                new = [change for change in changes if change["id"] not in known]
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
        bodies = self._log.bodies(key for keys in wanted.values() for key in keys)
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

    def _commit(self, entry: Entry, bodies: dict[str, Body], obsolete: Sequence[str]) -> bool:
        if not self._log.append(self.ledger.length, entry, bodies):
            time.sleep(random.uniform(0, 0.02))  # so that the same writer does not always lose
            return False
        self.ledger.apply(entry)
        self._log.delete(obsolete)
        return True
