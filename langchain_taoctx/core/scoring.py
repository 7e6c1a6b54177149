"""The score stage: relevance and importance decide which turns get how much of the budget."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langchain_taoctx.core.evidence import BEST_RANK, WEIGHTS, Candidate, Match, Piece, Query
from langchain_taoctx.core.history.index import THREAD_BITS, TURN_BITS, Said
from langchain_taoctx.core.history.ledger import Turn
from langchain_taoctx.core.history.view import View
from langchain_taoctx.core.settings import Profile
from langchain_taoctx.core.text.bm25 import Floats

Ints = NDArray[np.intp]

# What reaches the messages this far away. An answer follows its question, so more flows forward.
WORDS_REACH = {-2: 0.5, -1: 0.5, 0: 0.6, 1: 0.8, 2: 0.6}
MATCH_REACH = {1: 1.0, 2: 1.0}
STRETCH_BITS = 5  # a long thread has many subjects, so each 32 turns count as a thread
OVERBOOKING, SPARE_TOKENS = 1.4, 700  # how many budgets of passages are compressed, and more
# While retrieval is in doubt, what is quoted grows from a hunch with its confidence.
HUNCH_TOKENS, DOUBTFUL_TOKENS = 40, 10_000
_MAX_TERMS = 32


def score(
    view: View,
    query: Query,
    matches: Sequence[Match],
    budget: int,
    profile: Profile,
    count: Callable[[str], int],
) -> list[Candidate]:
    """The turns worth quoting, best first, each with the share of it to keep."""
    passages: defaultdict[Turn, list[Piece]] = defaultdict(list)
    allowed: defaultdict[Turn, float] = defaultdict(float)
    confidence = matches[0].score
    most = math.inf if confidence >= 1 else HUNCH_TOKENS + DOUBTFUL_TOKENS * confidence**3
    room = booked = min(OVERBOOKING * budget + SPARE_TOKENS, most)
    for said, passage in rank(view, query, matches, profile.cutoff):
        if room <= 0 or not passage.score:
            break
        share = min(1, profile.least_kept + 1.5 * (1 - profile.least_kept) * room / booked)
        tokens = count(said.text[passage.start : passage.end])
        passages[said.turn].append(passage)
        allowed[said.turn] += share * tokens
        room -= min(tokens, budget)
    candidates = []
    for turn, pieces in passages.items():
        tokens = sum(count(said.text) for said in view.messages(turn))
        ratio = 1.0 if profile.least_kept == 1 else min(1.0, allowed[turn] / max(tokens, 1))
        candidates.append(
            Candidate(
                turn_id=turn.id,
                score=pieces[0].score,
                keep_ratio=float(f"{ratio:.3g}"),
                tokens=tokens,
                passages=pieces,
            )
        )
    return candidates


def rank(
    view: View, query: Query, matches: Sequence[Match], cutoff: float
) -> Iterator[tuple[Said, Piece]]:
    """The matches and the passages around them, rescored in their context, best first."""
    index, (own, meaning) = view.index, np.zeros((2, len(view.rows)), np.float32)
    for match in matches:
        if said := view.message(match.message_id):
            row = bisect_left(index.spans, match[1:3], said.rows.start, said.rows.stop)
            own[row], meaning[row] = match.score, match.meaning
    if not own.any():  # they were forgotten meanwhile
        return
    layout, confidence = _Layout(view), matches[0].score
    own = own[layout.rows] / confidence
    signals = {"meaning": meaning[layout.rows], **_signals(view, layout, query, own)}
    near = np.flatnonzero(_bears(layout, own, signals, cutoff))
    ranks = np.asarray(sum(WEIGHTS[name] * signal[near] for name, signal in signals.items()))
    ranks -= ranks.max()
    order = np.argsort(-ranks, kind="stable")
    for row, value in zip(layout.rows[near[order]], ranks[order], strict=True):
        said = index.messages[index.message_ids[row]]
        if not _is_present(view, query, said):
            worth = confidence * max(0.0, 1 + float(value) / BEST_RANK)
            start, end = index.spans[row]
            yield said, Piece(said.id, start, end, round(worth, 4))


class _Layout:
    """The passages in view in the order of their threads, grouped into messages and stretches."""

    def __init__(self, view: View) -> None:
        rows, places = np.flatnonzero(view.rows), view.index.place.values
        self.rows = rows[np.argsort(places[rows], kind="stable")]
        self.position = np.empty(len(places), np.intp)  # of each row in `rows`
        self.position[self.rows] = np.arange(len(rows))
        self.message, self._starts = _runs(places[self.rows])  # [passages], [messages]
        places = places[self.rows[self._starts]]
        self.thread, firsts = _runs(places >> THREAD_BITS)  # [messages]
        self.depth = np.arange(len(places)) - firsts[self.thread]
        self.stretch, self.stretch_starts = _runs(places >> TURN_BITS + STRETCH_BITS)

    def best_of_message(self, values: Floats) -> Floats:
        return np.maximum.reduceat(values, self._starts)

    def reach(self, messages: Ints, values: Floats, shares: dict[int, float]) -> Floats:
        """For every message, the most that it gets of the `values` of `messages` in its thread."""
        reached = np.zeros(len(self.thread), np.float32)
        for distance, share in shares.items():
            there = (messages + distance).clip(0, len(reached) - 1)
            inside = (there == messages + distance) & (self.thread[there] == self.thread[messages])
            np.maximum.at(reached, there[inside], share * values[inside])
        return reached


def _signals(view: View, layout: _Layout, query: Query, own: Floats) -> dict[str, Any]:
    """Each for every passage, in the layout's order."""
    index, rows, message = view.index, layout.rows, layout.message
    named, around = view.named_speakers(query.terms), np.zeros_like(own)
    for term in query.without(named).terms[:_MAX_TERMS]:
        found, worth = view.hits(term)
        if len(places := layout.position[found]):
            reached = layout.reach(message[places], worth, WORDS_REACH)[message]
            reached[places] = np.maximum(reached[places], worth)
            around += reached
    best = np.maximum.reduceat(layout.best_of_message(own), layout.stretch_starts)
    return {
        "words around": around / max(around.max(), 1e-6),
        "thread's best match": best[layout.stretch[message]],
        "named days": view.on_named_days(query.text, query.now.date())[rows],
        "other speaker": bool(named) & ~np.isin(index.speaker.values[rows], [*named.values()]),
        "long reply": index.is_bulk.values[rows],
        "early in thread": (1 / (1 + layout.depth / 3))[message],
    }


def _bears(layout: _Layout, own: Floats, signals: dict[str, Any], cutoff: float) -> Any:
    """Which passages have to do with the question. The rest stay out, however well they rank."""
    best = layout.best_of_message(own)
    matched = np.flatnonzero(best)
    follows = layout.reach(matched, best[matched], MATCH_REACH)[layout.message]
    bearing = 3 * own + follows + 1.2 * signals["words around"]
    bearing += 0.7 * signals["thread's best match"]
    others = signals["other speaker"]  # all that someone said bears on a question about them
    return (bearing >= cutoff * bearing.max()) | (others.any() & ~others)


def _is_present(view: View, query: Query, said: Said) -> bool:
    """Whether the prompt has it. A question that was asked before still leads to its answer."""
    turn = (
        view.messages(said.turn) if said.role == "user" and said.text in query.present else [said]
    )
    return all(message.text in query.present for message in turn)


def _runs(values: NDArray[np.int64]) -> tuple[Ints, Ints]:
    """Which run of equal values each is in, and where each run starts."""
    begins = np.concatenate([[True], values[1:] != values[:-1]])
    return np.cumsum(begins) - 1, np.flatnonzero(begins)
