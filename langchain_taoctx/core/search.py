"""Searching a history for whole turns."""

from dataclasses import replace

from langchain_taoctx.core.evidence import Query
from langchain_taoctx.core.history.archive import Archive
from langchain_taoctx.core.history.ledger import Turn
from langchain_taoctx.core.history.view import View
from langchain_taoctx.core.records import Hit
from langchain_taoctx.core.retrieval import Search
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.text.question import question_of


def search_turns(archive: Archive, scope: Scope, query: Query, k: int) -> list[Hit]:
    """The `k` turns with the best passages, however weak: the caller asked for `k`."""
    with archive.reading(scope.owner) as history:
        if not history.index.messages or not query.text.strip():
            return []
    query = replace(query, text=question_of(query.text))
    embedder = archive.space.embedder
    vector = embedder.query(query.text)
    scores: dict[Turn, float] = {}
    with archive.reading(scope.owner) as history:
        turns = history.ledger.turns.values() if scope.thread_id else ()
        view = View(history, scope.project_key, [t for t in turns if t.thread != scope.thread_key])
        if not view.rows.any():
            return []
        for passage in Search(view, query, vector, embedder.signature.floor).ranked():
            scores.setdefault(view.index.messages[passage.message_id].turn, passage.score)
            if len(scores) == k:
                break
    by_id = {turn.id: score for turn, score in scores.items()}
    return [Hit(record, by_id[record.id]) for record in history.records([*scores])]
