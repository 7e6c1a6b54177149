"""What makes a unit of a document worth keeping: signals, each in about 0..1, and their weights.

The weights began as a log-linear fit of where answers stand. The benchmark in
`tests/benchmarks/documents.py` shows what each signal buys.
"""

import functools
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from langchain_taoctx.core.compression.beaver import Beaver, unit_range
from langchain_taoctx.core.compression.words import Words
from langchain_taoctx.core.text import bm25
from langchain_taoctx.core.text.bm25 import Floats
from langchain_taoctx.core.text.terms import search_terms

Signals = dict[str, Floats]
Flags = NDArray[np.bool_]

WEIGHTS = {
    "words": 2.5,  # it has the query's terms
    "words nearby": 3.0,  # they stand around it
    "similar words nearby": 3.0,
    "meaning": 2.5,  # its vector is close to the query's
    "label": 2.0,  # the query names the speaker or field that its line begins with
    "specifics": 0.8,  # it has a number or a name
    "first person": 0.6,  # what writers say of themselves cannot be known from elsewhere
    "position": 1.5,  # documents say early what they are about
}
# Over how many bytes a match fades by a factor of e. Bytes, since sentences differ so in length.
REACH_AFTER, REACH_BEFORE = 600, 400
_CELLS_AT_ONCE = 50_000

_LABEL = re.compile(r"[^:：]{1,30}(?=[:：])")
# A digit or a capital within a sentence; and I, we, my or our. Both begin with a set of
# characters, which `re` finds much faster than a boundary.
_SPECIFIC = re.compile(r"[0-9A-Z](?:(?<=[0-9])|(?<=[a-z,] .)[A-Za-z])")
_FIRST_PERSON = re.compile(r"[IWwMmOo](?<!\w.)(?:(?<=I)|(?<=[Ww])e|(?<=[Mm])y|(?<=[Oo])ur)\b")


def weigh(signals: Signals) -> Floats:
    weights = np.array([WEIGHTS[name] for name in signals], np.float32)
    return weights @ np.stack([*signals.values()])


def query_signals(units: Sequence[str], query: str, beaver: Beaver) -> Signals:
    """How `units`, which follow each other in one text, bear on `query`."""
    words = Words(units)
    hits = [*words.find(query)]
    matches = np.zeros((len(hits), len(units)), bool)
    for match, places in zip(matches, hits, strict=True):
        match[places] = True
    rarity = np.array([bm25.rarity(len(units), n) for n in matches.sum(1).tolist()], np.float32)
    sizes = np.array([len(unit.encode("utf-8", "ignore")) for unit in units])
    middles = np.cumsum(sizes) - sizes / 2
    signals = {
        "words": np.einsum("t,tu", rarity, matches),
        "words nearby": _reach(matches, rarity, middles),
    }
    # Where no word is shared, as across languages, the table has to read everything.
    if meaning := beaver.meaning(words, query, signals["words nearby"] if hits else None):
        signals["similar words nearby"] = _reach(meaning.likeness, meaning.rarity, middles)
        signals["meaning"] = meaning.cosine
    return {name: unit_range(signal) for name, signal in signals.items()}


def prose_signals(units: Sequence[str], opens: Flags, query: str, words: Floats) -> Signals:
    """What the layout and wording of prose add. `opens` marks the units that begin a line."""
    asked = set(search_terms(query))

    @functools.cache
    def is_asked(label: str) -> bool:
        return bool(terms := search_terms(label)) and asked.issuperset(terms)

    labelled = np.zeros_like(opens)
    for n in np.flatnonzero(opens & (words > 0)).tolist():
        if label := _LABEL.match(units[n]):
            labelled[n] = is_asked(label[0])
    numbers = np.arange(len(units))
    signals = {
        "label": labelled[np.maximum.accumulate(numbers * opens)],
        "specifics": [*map(is_specific, units)],
        "first person": [bool(_FIRST_PERSON.search(unit)) for unit in units],
        "position": -np.log1p(numbers) / 5,
    }
    return {name: np.asarray(signal, np.float32) for name, signal in signals.items()}


def is_specific(unit: str) -> bool:
    return bool(_SPECIFIC.search(unit))


def _reach(matches: Floats | Flags, weights: Floats, middles: NDArray[np.float64]) -> Floats:
    """For each unit, the weighted sum of each term's best faded match in `matches` [terms, units].

    So a passage scores by how many different terms it has, not by how often it repeats one.
    """
    after, before = -middles / REACH_AFTER, -middles / REACH_BEFORE
    reached, step = np.zeros(len(middles), np.float32), 1 + _CELLS_AT_ONCE // (len(middles) + 1)
    for rows in (slice(n, n + step) for n in range(0, len(matches), step)):
        # In logarithms fading is a slope, and the best match a running maximum.
        logs = np.log(matches[rows] + np.float32(1e-9))
        forward = np.maximum.accumulate(logs - after, 1) + after
        backward = np.maximum.accumulate((logs + before)[:, ::-1], 1)[:, ::-1] - before
        reached += weights[rows] @ np.exp(np.maximum(forward, backward), dtype=np.float32)
    return reached
