"""An owner's graphs: the stored facts, worked in one after another in time order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from langchain_taoctx.core.graph.facts import Fact
from langchain_taoctx.core.graph.resolve import apply
from langchain_taoctx.core.graph.state import GraphState, Source
from langchain_taoctx.core.history.ledger import Batch, Ledger
from langchain_taoctx.core.storage.turn_log import Entry, TurnLog

PREFERENCES = ""  # in place of a project: they hold across projects
_BEGINNING = datetime.min.replace(tzinfo=UTC)
_BYTES_PER_FACT = 3_000


@dataclass
class Fold:
    state: GraphState = field(default_factory=GraphState)
    # By message id, each node that the message spoke of, with the fact that did and its entry.
    stated: defaultdict[str | None, list[tuple[str, Fact, int]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    seen: int = 0  # of the ledger's batches
    latest: datetime = _BEGINNING


class Graphs:
    """Only readers pay for a graph. New facts extend it; a lost or a backdated one rebuilds it."""

    def __init__(self, ledger: Ledger, log: TurnLog) -> None:
        self._ledger, self._log = ledger, log
        self._folds: dict[str, Fold] = {}
        self._dropped = 0

    @property
    def size(self) -> int:
        return _BYTES_PER_FACT * sum(len(f.state.aliases) for f in list(self._folds.values()))

    def of(self, project: str) -> Fold:
        if self._dropped != len(self._ledger.dropped):
            self._folds, self._dropped = {}, len(self._ledger.dropped)
        if (known := self._folds.get(project)) and known.seen == len(self._ledger.batch_ids):
            return known
        fold = self._folds.pop(project, None) or Fold()  # half a fold must not outlive a failure
        batches = self._batches(project, fold.seen)
        if batches and batches[0].at < fold.latest:
            fold, batches = Fold(), self._batches(project, 0)
        rows = self._log.facts(batch.id for batch in batches)
        for batch in batches:
            for fact, source in _facts(batch, rows.get(batch.id)):
                if (fact.type == "preference") == (project == PREFERENCES):
                    apply(fold.state, fact, source)
                    if node := fold.state.get(source.id):
                        fold.stated[source.message_id].append((node.id, fact, batch.entry))
            fold.latest = batch.at
        fold.seen = len(self._ledger.batch_ids)
        self._folds[project] = fold
        return fold

    def _batches(self, project: str, start: int) -> list[Batch]:
        standing = filter(None, map(self._ledger.batches.get, self._ledger.batch_ids[start:]))
        wanted = (
            batch
            for batch in standing
            if (batch.has_preference if project == PREFERENCES else batch.project == project)
        )
        return sorted(wanted, key=lambda batch: batch.at)


def facts_row(thread_id: str | None, stated: Sequence[tuple[str, str, Fact]]) -> Entry:
    """Facts as they are stored, each with its id and the role that stated it."""
    facts = [
        {"id": key, "role": role, **fact.model_dump(mode="json", exclude_defaults=True)}
        for key, role, fact in stated
    ]
    return {"thread_id": thread_id, "facts": facts}


def _facts(batch: Batch, row: Entry | None) -> Iterator[tuple[Fact, Source]]:
    """There is no row if another worker has just forgotten it."""
    if row is None:
        return
    for stored in row["facts"]:
        fact, turn = Fact.model_validate(stored), batch.turn
        turn_id, message_id = (turn.id, turn.message_ids[fact.message]) if turn else (None, None)
        where = (turn_id, row["thread_id"], message_id)
        yield fact, Source(stored["id"], batch.at, batch.entry, *where, stored["role"])
