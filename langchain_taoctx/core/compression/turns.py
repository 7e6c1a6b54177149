"""The compress stage: BEAVER over all candidate turns in one batch, each with its own ratio."""

from collections import Counter
from collections.abc import Callable, Sequence

from langchain_taoctx.core.compression.beaver import Beaver
from langchain_taoctx.core.compression.document import units_within
from langchain_taoctx.core.evidence import Candidate, Excerpt, Piece, Query
from langchain_taoctx.core.history.view import View
from langchain_taoctx.core.text.segments import split_units

SENTENCE_SHARE = 0.3  # of a sentence's rank that is its own; the rest is its passage's
QUESTION = 0.7  # what a question is worth beside a statement
FULL_SENTENCE_BYTES = 60
_FRAME_TOKENS = 45  # the block's tags and label, one date and one speaker


def compress(
    view: View,
    query: Query,
    candidates: Sequence[Candidate],
    budget: int,
    beaver: Beaver,
    count: Callable[[str], int],
) -> list[Excerpt]:
    """Single sentences and lines, best first."""
    found: list[tuple[Candidate, Piece, str]] = []
    for candidate in candidates:
        for passage in candidate.passages:
            if said := view.message(passage.message_id):
                text, offset = said.text[passage.start : passage.end], passage.start
                for start, end in units_within(
                    text, split_units(text), budget - _FRAME_TOKENS, count
                ):
                    unit = passage._replace(start=offset + start, end=offset + end)
                    found.append((candidate, unit, text[start:end]))
    relevance = beaver.relevance([text for *_, text in found], query.text).tolist()
    ranks = [
        unit.score * (1 - SENTENCE_SHARE + SENTENCE_SHARE * own) * _substance(text)
        for (_, unit, text), own in zip(found, relevance, strict=True)
    ]
    excerpts: list[Excerpt] = []
    spent: Counter[str] = Counter()
    for n in sorted(range(len(found)), key=lambda n: -ranks[n]):
        candidate, unit, text = found[n]
        if spent[candidate.turn_id] < candidate.keep_ratio * candidate.tokens:
            spent[candidate.turn_id] += count(text)
            excerpts.append([unit._replace(score=round(ranks[n], 4))])
    return excerpts


def whole_turns(view: View, candidates: Sequence[Candidate]) -> list[Excerpt]:
    """What stands in for compression when it is skipped."""
    turns = ((view.turn(candidate.turn_id), candidate.score) for candidate in candidates)
    return [
        [Piece(said.id, 0, len(said.text), score) for said in view.messages(turn)]
        for turn, score in turns
        if turn is not None
    ]


def _substance(sentence: str) -> float:
    """Facts stand in statements of some length, and seldom in "Wow!" or in a question."""
    length = min(1.0, len(sentence.encode("utf-8", "ignore")) / FULL_SENTENCE_BYTES)
    return float(length**0.3) * (QUESTION if sentence.endswith(("?", "？")) else 1)
