"""What makes a unit of a document worth keeping: signals, each in about 0..1, and their weights.

The weights are rounded from a log-linear fit of where answers stand. The benchmark in
`tests/benchmarks/documents.py` shows what each signal buys.
"""

import functools
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from langchain_taoctx.core.compression.beaver import Beaver, unit_range
from langchain_taoctx.core.compression.words import Words
from langchain_taoctx.core.models.table import Ints
from langchain_taoctx.core.text import bm25
from langchain_taoctx.core.text.bm25 import Floats
from langchain_taoctx.core.text.terms import search_terms

Signals = dict[str, Floats]
Flags = NDArray[np.bool_]

WEIGHTS = {
    "words": 2.0,  # it has the query's terms
    "words nearby": 3.5,  # they stand around it
    "similar words nearby": 3.0,
    "meaning": 1.0,  # its vector is close to the query's
    "feedback": 1.0,  # or to those of the closest units
    "label": 2.0,  # the query names the speaker or field that its line begins with
    "heading": 1.5,  # the heading above it has the query's terms
    "specifics": 0.8,  # it has a number or a name
    "position": 1.5,  # documents say early what they are about
    "length": 0.0,
    "self": 0.0,
    "ask": 0.0,
}
# What is left of a match one unit after it, and one before: within a passage, and a section.
FADING = ((0.8, 0.65), (0.97, 0.95))
SHORTLIST_CHARS = 1_000_000  # of a longer text, the table reads only the most promising part
_UNIT_CHARS = 20  # what a unit costs the shortlist beyond its text

_LABEL = re.compile(r"[^:：]{1,30}(?=[:：])")
_HEADING_BYTES = 60
_SPECIFIC = re.compile(r"[0-9A-Z](?:(?<=[0-9])|(?<=[a-z,] .)[a-z])")


def weigh(signals: Signals) -> Floats:
    return np.sum([WEIGHTS[name] * signal for name, signal in signals.items()], 0, np.float32)


def query_signals(units: Sequence[str], query: str, beaver: Beaver) -> Signals:
    """How `units`, which follow each other in one text, bear on `query`."""
    words = Words(units)
    own, nearby = np.zeros((2, len(units)), np.float32)
    for places in words.find(query):
        match = np.zeros_like(own)
        match[places] = 1
        match *= bm25.rarity(len(units), int(match.sum()))
        own += match
        nearby += _reach(match)
    signals = {"words": unit_range(own), "words nearby": unit_range(nearby)}

    read = _shortlist(units, weigh(signals))
    if len(read) < len(units):
        words = Words([units[n] for n in read.tolist()])
    if meaning := beaver.meaning(words, query):

        def placed(scores: Floats) -> Floats:
            everywhere = np.zeros_like(own)
            everywhere[read] = scores
            return everywhere

        similar = sum((_reach(placed(row)) for row in meaning.likeness), np.zeros_like(own))
        signals["similar words nearby"] = unit_range(similar)
        signals["meaning"] = placed(unit_range(meaning.cosine))
        signals["feedback"] = placed(unit_range(meaning.feedback))
    return signals


def prose_signals(units: Sequence[str], opens: Flags, query: str, words: Floats) -> Signals:
    """What the layout and wording of prose add. `opens` marks the units that begin a line."""
    asked = set(search_terms(query))

    @functools.cache
    def is_asked(label: str) -> bool:
        return bool(terms := search_terms(label)) and asked.issuperset(terms)

    labelled, headings = np.zeros((2, len(units)), bool)
    for n in np.flatnonzero(opens & (words > 0)).tolist():
        labelled[n] = bool(label := _LABEL.match(units[n])) and is_asked(label[0])
    for n in np.flatnonzero(opens & np.append(opens[1:], True)).tolist():
        headings[n] = _is_heading(units[n])
    signals = {
        "label": labelled[_latest(opens)],
        "heading": words[_latest(headings)] * ~headings,
        "specifics": [bool(_SPECIFIC.search(unit)) for unit in units],
        "position": -np.log1p(np.arange(len(units))) / 5,
        "length": np.log([len(u.encode("utf-8", "ignore")) + 4 for u in units]),
        "self": [bool(re.search(r"(?i)\b(i|we|my|our)\b|我", p)) for p in units],
        "ask": [p[-1] in "?？" for p in units],
    }
    return {name: np.asarray(signal, np.float32) for name, signal in signals.items()}


def _reach(match: Floats) -> Floats:
    """Each unit's best faded match. Taken for each term apart, so that a passage scores by how
    many different terms it has, and not by how often it repeats one."""
    steps, reached = np.arange(len(match)), np.zeros_like(match)
    logs = np.log(match + 1e-9)  # where fading is a slope, and the best match a running maximum
    for after, before in np.log(FADING):
        forward = np.maximum.accumulate(logs - after * steps) + after * steps
        backward = np.maximum.accumulate((logs + before * steps)[::-1])[::-1] - before * steps
        reached += np.exp(np.maximum(forward, backward), dtype=np.float32)
    return reached


def _shortlist(units: Sequence[str], scores: Floats) -> Ints:
    order = np.argsort(-scores, kind="stable")
    sizes = np.fromiter(map(len, units), np.int64)[order] + _UNIT_CHARS
    return np.sort(order[np.cumsum(sizes) <= SHORTLIST_CHARS])


def _is_heading(line: str) -> bool:
    is_short = len(line.encode("utf-8", "ignore")) < _HEADING_BYTES
    return is_short and line.rstrip()[-1:] not in ".!?,;]。！？，；"


def _latest(flags: Flags) -> Ints:
    """For each unit, the last flagged one up to it, or the first unit."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), 0))
