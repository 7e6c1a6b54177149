"""The compress stage: BEAVER over all candidate turns in one batch, each with its own ratio."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from langchain_taoctx.core.compression.beaver import Beaver, unit_range
from langchain_taoctx.core.compression.document import units_within
from langchain_taoctx.core.compression.signals import is_specific
from langchain_taoctx.core.compression.words import Words
from langchain_taoctx.core.evidence import BEST_RANK, WEIGHTS, Candidate, Excerpt, Piece, Query
from langchain_taoctx.core.history.view import View
from langchain_taoctx.core.text.bm25 import Floats
from langchain_taoctx.core.text.periods import asks_when, says_when
from langchain_taoctx.core.text.segments import split_units
from langchain_taoctx.core.text.terms import search_terms

COST = 0.7  # how much a sentence's length counts against it
_MARK_TOKENS = 8  # what a speaker and gap marks add to one
_FIRST_PERSON = re.compile(r"\b(?:I|[Ww]e|[Mm][ye]|[Oo]ur)\b|我")
_SECOND_PERSON = re.compile(r"\b[Yy]our?\b|[你您]")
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
                    unit = Piece(said.id, offset + start, offset + end, passage.score)
                    found.append((candidate, unit, text[start:end]))
    if not found:
        return []
    texts, best = [text for *_, text in found], candidates[0].score
    tokens = [count(text) for text in texts]
    speakers = {view.index.messages[unit.message_id].speaker for _, unit, _ in found}
    signals = _signals(view, query, texts, beaver)
    greeted = re.compile("|".join(map(re.escape, speakers)))  # their names are no news
    signals["specifics"] = np.array(
        [is_specific(t) and is_specific(greeted.sub("", t)) for t in texts], np.float32
    )
    signals["answer"] = _answers(view, [unit for _, unit, _ in found], signals)
    gains = sum(WEIGHTS[name] * signal for name, signal in signals.items())
    gains -= COST * np.log(np.array(tokens) + _MARK_TOKENS)
    ranks = np.array([unit.score for _, unit, _ in found]) / best + gains / BEST_RANK
    scores = (best * np.maximum(0, 1 + ranks - ranks.max())).round(4).tolist()
    excerpts: list[Excerpt] = []
    spent: Counter[str] = Counter()
    for n in np.argsort(-ranks, kind="stable").tolist():
        candidate, unit, _ = found[n]
        if spent[candidate.turn_id] < candidate.keep_ratio * candidate.tokens:
            spent[candidate.turn_id] += tokens[n]
            excerpts.append([unit._replace(score=scores[n])])
    return excerpts


def whole_turns(view: View, candidates: Sequence[Candidate]) -> list[Excerpt]:
    """What stands in for compression when it is skipped."""
    turns = ((view.turn(candidate.turn_id), candidate.score) for candidate in candidates)
    return [
        [Piece(said.id, 0, len(said.text), score) for said in view.messages(turn)]
        for turn, score in turns
        if turn is not None
    ]


def _signals(view: View, query: Query, texts: Sequence[str], beaver: Beaver) -> dict[str, Floats]:
    asked = query.without(view.named_speakers(query.terms))
    terms = [set(search_terms(text)) for text in texts]
    rarity = {term: view.rarity(term) for term in sorted(set().union(*terms))}
    wanted, wants_time = set(asked.terms), asks_when(query.text)
    words = np.array([math.fsum(rarity[term] for term in own & wanted) for own in terms])
    signals = {
        "sentence's words": words / max(words.max(), 1e-6),
        "rare words": np.log1p([math.fsum(map(rarity.__getitem__, own)) / 10 for own in terms]),
        "statement": [not text.endswith(("?", "？")) for text in texts],
        "own news": [bool(_FIRST_PERSON.search(t)) - bool(_SECOND_PERSON.search(t)) for t in texts],
        "says when": [wants_time and says_when(text) for text in texts],
    }
    if meaning := beaver.meaning(Words(texts), asked.text):
        closest = np.einsum("t,tu", meaning.rarity, meaning.likeness)
        signals["sentence's meaning"] = (
            2 * unit_range(meaning.cosine.clip(0)) + unit_range(closest)
        ) / 3
    return {name: np.asarray(signal, np.float32) for name, signal in signals.items()}


def _answers(view: View, units: Sequence[Piece], signals: dict[str, Floats]) -> Floats:
    """For each unit, how like the query a question in the message before it is."""
    likeness = (signals["sentence's words"] + signals.get("sentence's meaning", 0)) / 2
    answers: dict[str | None, float] = {}
    for n in np.flatnonzero(signals["statement"] == 0).tolist():
        reply = view.following(units[n].message_id)
        answers[reply] = max(answers.get(reply, 0), likeness[n])
    return np.array([answers.get(unit.message_id, 0) for unit in units], np.float32)
