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


class Ledger:
    def __init__(self) -> None:
        self.length = 0  # the log entries applied
        self.turns: dict[str, Turn] = {}
        self.threads: defaultdict[tuple[str, str], list[Turn]] = defaultdict(list)
        self.live: dict[str, Turn] = {}  # message id -> its turn
        self.changes: list[tuple[int, str]] = []  # (entry, id) of each message that came or went

    def thread(self, scope: Scope) -> list[Turn]:
        return self.threads.get((scope.project_key, scope.thread_key), [])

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
