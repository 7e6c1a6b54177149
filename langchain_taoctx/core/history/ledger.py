"""What an owner's log adds up to: which turns there are, in which threads, of which messages."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from langchain_taoctx.core.history.marks import Mark
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.storage.turn_log import Entry


@dataclass(slots=True, eq=False)
class Turn:
    """A turn without its text. A forgotten one keeps only its marks, to be recognised by."""

    id: str
    project: str
    thread: str
    at: datetime
    entry: int  # the log entry that began it
    position: int  # in its thread
    marks: list[Mark] = field(default_factory=list)
    message_ids: list[str] = field(default_factory=list)
    forgotten: bool = False
    read: int = 0  # how many of its messages an extractor has read


@dataclass(slots=True, eq=False)
class Batch:
    """Facts that were stored together, without their text."""

    id: str
    project: str
    thread: str
    at: datetime
    entry: int
    turn: Turn | None  # that stated them
    read: range  # its messages that they were extracted from; empty if they were given directly
    uses: dict[str, int]  # they go if one of these turns loses any of that many first messages
    has_preference: bool


class Ledger:
    def __init__(self) -> None:
        self.length = 0  # the log entries applied
        self.turns: dict[str, Turn] = {}
        self.threads: defaultdict[tuple[str, str], list[Turn]] = defaultdict(list)
        self.live: dict[str, Turn] = {}  # message id -> its turn
        self.changes: list[tuple[int, str]] = []  # (entry, id) of each message that came or went
        self.unread: defaultdict[tuple[str, str], dict[Turn, None]] = defaultdict(dict)  # by thread
        self.batches: dict[str, Batch] = {}  # those that stand
        self.batch_ids: list[str] = []  # all, in order
        self.dropped: list[str] = []
        self._dependents: defaultdict[str, list[Batch]] = defaultdict(list)  # by turn id

    def thread(self, scope: Scope) -> list[Turn]:
        return self.threads.get((scope.project_key, scope.thread_key), [])

    def accepts(self, heading: Entry) -> bool:
        """Whether a batch is new, follows on what was read, and has all its messages."""
        turn, (start, stop) = self.turns.get(heading["turn"]), heading["read"]
        return (
            heading.get("id") not in self.batches
            and (start == stop or (turn is not None and turn.read <= start))
            and all(
                key in self.turns and len(self.turns[key].message_ids) >= count
                for key, count in heading["uses"].items()
            )
        )

    def apply(self, entry: Entry) -> None:
        for change in entry.get("turns", ()):
            turn = self.turns.get(change["id"]) or self._begin(change)
            self._drop_messages(turn, change["keep"])
            del turn.marks[change["keep"] :]
            for message_id, *mark in change["messages"]:
                turn.marks.append(Mark(*mark))
                turn.message_ids.append(message_id)
                self.live[message_id] = turn
                self.changes.append((self.length, message_id))
            self._mark_read(turn, turn.read)
        for heading in entry.get("facts", ()):
            self._add_batch(heading)
        for batch_id in entry.get("forget_facts", ()):
            self._drop_batch(batch_id)
        for turn_id in entry.get("forget", ()):
            self.turns[turn_id].forgotten = True
            self._drop_messages(self.turns[turn_id], 0)
        self.length += 1

    def _begin(self, change: Entry) -> Turn:
        project, thread = change["project"], change["thread"]
        turns, at = self.threads[project, thread], datetime.fromisoformat(change["at"])
        turns.append(Turn(change["id"], project, thread, at, self.length, len(turns)))
        self.turns[change["id"]] = turns[-1]
        return turns[-1]

    def _drop_messages(self, turn: Turn, keep: int) -> None:
        for message_id in turn.message_ids[keep:]:
            del self.live[message_id]
            self.changes.append((self.length, message_id))
        del turn.message_ids[keep:]
        self._mark_read(turn, min(turn.read, keep))
        for batch in self._dependents.get(turn.id, ()):
            if batch.uses[turn.id] > keep:
                self._drop_batch(batch.id)

    def _add_batch(self, heading: Entry) -> None:
        """Without an id, it only says that the messages state nothing."""
        turn, read = self.turns.get(heading["turn"]), range(*heading["read"])
        if turn and read:
            self._mark_read(turn, read.stop)
        if key := heading.get("id"):
            place = (heading["project"], heading["thread"], datetime.fromisoformat(heading["at"]))
            batch = Batch(
                key, *place, self.length, turn, read, heading["uses"], heading["has_preference"]
            )
            self.batches[key] = batch
            self.batch_ids.append(key)
            for turn_id in batch.uses:
                self._dependents[turn_id].append(batch)

    def _drop_batch(self, key: str) -> None:
        """Those of its messages that remain are read again, with all after them in the turn."""
        if batch := self.batches.pop(key, None):
            self.dropped.append(key)
            if (turn := batch.turn) and batch.read:
                self._mark_read(turn, min(turn.read, batch.read.start))
                for later in self._dependents[turn.id]:
                    if later.turn is turn and later.read and later.read.start >= turn.read:
                        self._drop_batch(later.id)

    def _mark_read(self, turn: Turn, count: int) -> None:
        turn.read, unread = count, self.unread[turn.project, turn.thread]
        if count < len(turn.message_ids):
            unread[turn] = None
        else:
            unread.pop(turn, None)
