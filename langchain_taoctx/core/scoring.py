"""The score stage: relevance and importance decide which turns get how much of the budget."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from langchain_taoctx.core.evidence import Candidate, Piece, Query
from langchain_taoctx.core.history.index import Said
from langchain_taoctx.core.history.ledger import Turn
from langchain_taoctx.core.history.view import View
from langchain_taoctx.core.settings import Profile
from langchain_taoctx.core.text.terms import search_terms

# The share of a message's score that reaches the messages this far from it. An answer follows
# the question that names its subject, so more flows forward.
NEIGHBOURS = {-2: 0.25, -1: 0.2, 1: 0.35, 2: 0.3}
THREAD = 0.4  # the share of a thread's best score that its messages get
THREAD_REACH = 12  # in turns from that best one: a long thread has many subjects
OTHER_SPEAKER = 0.65  # when the question names a speaker, what the others' words are worth
BULK = 0.7  # what a long reply or a tool's output is worth beside the user's own statement
OVERBOOKING = 1.6  # how many budgets of passages go on to be compressed
# While retrieval is in doubt, what is quoted grows from a hunch with its confidence.
HUNCH_TOKENS, DOUBTFUL_TOKENS = 40, 3_000


def score(
    view: View,
    query: Query,
    matches: Sequence[Piece],
    budget: int,
    profile: Profile,
    count: Callable[[str], int],
) -> list[Candidate]:
    """The turns worth quoting, best first, each with the share of it to keep."""
    ranked = rank(view, query, matches)
    passages: defaultdict[Turn, list[Piece]] = defaultdict(list)
    allowed: defaultdict[Turn, float] = defaultdict(float)
    confidence = matches[0].score
    most = math.inf if confidence >= 1 else HUNCH_TOKENS + DOUBTFUL_TOKENS * confidence**2
    room = booked = min(OVERBOOKING * budget, most)
    for said, passage in ranked:
        if room <= 0 or passage.score < profile.cutoff * ranked[0][1].score:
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


def rank(view: View, query: Query, matches: Sequence[Piece]) -> list[tuple[Said, Piece]]:
    """The matches and the passages around them, rescored in their context, best first."""
    own: dict[tuple[str, int, int], float] = {}
    best: dict[str, tuple[Said, float]] = {}
    threads: dict[str, tuple[int, float]] = {}  # where each one's best match is, and its score
    for match in matches:
        if said := view.message(match.message_id):
            own[match[:3]] = match.score
            best.setdefault(said.id, (said, match.score))
            threads.setdefault(said.turn.thread, (said.turn.position, match.score))

    near: defaultdict[str, float] = defaultdict(float)
    for said, value in best.values():
        for distance, neighbour in view.around(said, max(NEIGHBOURS)).items():
            near[neighbour.id] = max(near[neighbour.id], NEIGHBOURS[distance] * value)
            own.setdefault((neighbour.id, *view.index.spans[neighbour.rows[0]]), 0.0)

    saids = {key: view.index.messages[key] for key, _, _ in own}
    named = _named_speakers({said.speaker for said in saids.values()}, query)
    scale = 1 + max(NEIGHBOURS.values()) + THREAD
    ranked = []
    for (key, start, end), value in own.items():
        said = saids[key]
        if said.text in query.present and (
            said.role != "user" or all(m.text in query.present for m in view.messages(said.turn))
        ):
            continue  # the prompt has it; but a question asked before leads to its answer
        top, peak = threads[said.turn.thread]
        is_near_peak = abs(said.turn.position - top) <= THREAD_REACH
        relevance = (value + near[key] + THREAD * peak * is_near_peak) / scale
        ranked.append(
            (said, Piece(key, start, end, round(relevance * _importance(said, named), 4)))
        )
    return sorted(ranked, key=lambda pair: -pair[1].score)


def _named_speakers(speakers: set[str], query: Query) -> set[str]:
    names = {s for s in speakers if s.partition(" ")[0] not in ("user", "assistant", "tool")}
    return {name for name in names if set(search_terms(name)[:1]) & set(query.terms)}


def _importance(said: Said, named: set[str]) -> float:
    weight = OTHER_SPEAKER if named and said.speaker not in named else 1.0
    is_bulk = said.role == "tool" or (said.role == "assistant" and len(said.rows) > 1)
    return weight * (BULK if is_bulk else 1.0)
