"""The part of a history that one request may recall."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from datetime import date
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from langchain_taoctx.core.graph.facts import Fact
from langchain_taoctx.core.graph.snapshot import Snapshot
from langchain_taoctx.core.history.history import History
from langchain_taoctx.core.history.index import Said
from langchain_taoctx.core.history.ledger import Turn
from langchain_taoctx.core.text import bm25
from langchain_taoctx.core.text.bm25 import Floats
from langchain_taoctx.core.text.periods import find_period
from langchain_taoctx.core.text.terms import search_terms

_DAYS_AFTER = 7  # people tell of a day soon after it


class View:
    """One project as the log stood at entry `as_of`, less the `hidden` and the forgotten turns.

    It is valid while the history's lock is held.
    """

    def __init__(
        self, history: History, project: str, hidden: Iterable[Turn] = (), as_of: int | None = None
    ) -> None:
        self.index = history.index
        self.as_of = history.ledger.length if as_of is None else as_of
        self._ledger = history.ledger
        self._project = project
        self._hidden = set(hidden)
        self._graphs = history.graphs
        self._messages: dict[Turn, list[Said]] = {}

    @cached_property
    def rows(self) -> NDArray[np.bool_]:
        """Which passages can be seen."""
        index = self.index
        in_project = index.project.values == index.projects.get(self._project, -1)
        rows: NDArray[np.bool_] = (
            index.alive.values & in_project & (index.entry.values < self.as_of)
        )
        for turn in self._hidden:
            for said in index.of_turn(turn):
                rows[said.rows.start : said.rows.stop] = False
        return rows

    def message(self, message_id: str) -> Said | None:
        said = self.index.messages.get(message_id)
        return said if said and said.rows and self.rows[said.rows.start] else None

    def messages(self, turn: Turn) -> list[Said]:
        if turn not in self._messages:
            self._messages[turn] = [*filter(None, map(self.message, turn.message_ids))]
        return self._messages[turn]

    def following(self, message_id: str) -> str | None:
        """The id of the next message in the same thread."""
        said = self.index.messages[message_id]
        turn, place = said.turn, said.position + 1
        if place == len(turn.message_ids):
            thread = self._ledger.threads[turn.project, turn.thread]
            if turn is thread[-1]:
                return None
            turn, place = thread[turn.position + 1], 0
        return next(iter(turn.message_ids[place : place + 1]), None)

    def turn(self, turn_id: str) -> Turn | None:
        return self._ledger.turns.get(turn_id)

    def hides(self, turn_id: str | None) -> bool:
        return self._ledger.turns.get(turn_id or "") in self._hidden

    def snapshot(self, project: str | None = None) -> Snapshot:
        """The graph at that same entry."""
        fold = self._graphs.of(self._project if project is None else project)
        return Snapshot(fold.state, lambda source: source.entry < self.as_of)

    def stated(self, message_id: str) -> list[tuple[str, Fact]]:
        """The nodes that a message spoke of, each with the fact that did."""
        stated = self._graphs.of(self._project).stated.get(message_id, ())
        return [(key, fact) for key, fact, entry in stated if entry < self.as_of]

    @cached_property
    def passages(self) -> int:
        return int(np.count_nonzero(self.rows))

    def hits(self, term: str) -> tuple[NDArray[np.int32], Floats]:
        """The passages that have `term`, and its BM25 score in each."""
        rows = np.array(self.index.postings.get(term, ()), np.int32)
        rows, repeats = np.unique(rows[self.rows[rows]], return_counts=True)
        relative = self.index.length.values[rows] / self._usual_length
        worth = bm25.saturation(repeats.astype(np.float32), relative)
        return rows, worth * np.float32(bm25.rarity(self.passages, max(len(rows), 1)))

    def rarity(self, term: str) -> float:
        """A quick one, by all that was written before `as_of`."""
        uses = bisect_left(self.index.postings.get(term, ()), self._written)
        return bm25.rarity(self._written, min(max(uses, 1), self._written))

    def named_speakers(self, terms: Sequence[str]) -> dict[str, int]:
        """The speakers in view whose first name is among `terms`: that name, and their number."""
        names = ((name.partition(" ")[0], number) for name, number in self.index.speakers.items())
        return {
            name: number
            for name, number in names
            if name not in ("user", "assistant", "tool")
            and set(search_terms(name)[:1]) & set(terms)
            and self.rows[self.index.speaker.values == number].any()
        }

    def on_named_days(self, text: str, today: date) -> Floats:
        """1 for the passages of the days that `text` names, and less for those just after."""
        days, closeness = self.index.day.values, np.zeros(len(self.rows), np.float32)
        latest = date.fromordinal(int(days.max(initial=1, where=self.rows)))
        if period := find_period(text, today, latest):
            first, last = (day.toordinal() for day in period)
            closeness[(first <= days) & (days <= last + _DAYS_AFTER)] = 0.7
            closeness[(first <= days) & (days <= last)] = 1
        return closeness

    @cached_property
    def _usual_length(self) -> float:
        total = self.index.length.values.sum(where=self.rows, dtype=np.float64)
        return max(float(total) / max(self.passages, 1), 1.0)

    @cached_property
    def _written(self) -> int:
        return int(np.searchsorted(self.index.entry.values, self.as_of))
