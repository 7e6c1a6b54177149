"""The part of a history that one request may recall."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from langchain_taoctx.core.graph.facts import Fact
from langchain_taoctx.core.graph.snapshot import Snapshot
from langchain_taoctx.core.history.history import History
from langchain_taoctx.core.history.index import Said
from langchain_taoctx.core.history.ledger import Turn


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
        return [said for key in turn.message_ids if (said := self.message(key))]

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

    def around(self, said: Said, reach: int) -> dict[int, Said]:
        """The messages up to `reach` before and after `said` in its thread, by distance."""
        turn = said.turn
        thread = self._ledger.threads[turn.project, turn.thread]
        earlier = thread[max(0, turn.position - reach) : turn.position]
        before = [key for other in earlier for key in other.message_ids[-reach:]]
        later = thread[turn.position + 1 : turn.position + 1 + reach]
        ids = [
            *before,
            *turn.message_ids,
            *(key for other in later for key in other.message_ids[:reach]),
        ]
        centre = len(before) + said.position
        places = range(max(0, centre - reach), min(len(ids), centre + reach + 1))
        return {n - centre: near for n in places if n != centre and (near := self.message(ids[n]))}
