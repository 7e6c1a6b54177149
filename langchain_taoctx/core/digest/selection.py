"""Choosing the rows and passages to show. Words narrow a large file down, then BEAVER ranks."""

import functools
import operator
import re
from collections.abc import Callable, Sequence
from itertools import repeat

import numpy as np

from langchain_taoctx.core.compression.beaver import Beaver
from langchain_taoctx.core.compression.document import Count, cut_text
from langchain_taoctx.core.models.device import check_device
from langchain_taoctx.core.models.files import check_model
from langchain_taoctx.core.settings import Settings
from langchain_taoctx.core.text import bm25
from langchain_taoctx.core.text.bm25 import Floats
from langchain_taoctx.core.text.packing import pack
from langchain_taoctx.core.text.spans import GAP, render
from langchain_taoctx.core.text.terms import search_terms

CANDIDATES = 500  # rows that BEAVER reads
SAMPLES = 8  # rows shown without a query
QUERY_TERMS = 32
WEAK_MATCH = 0.5  # a row with less than this share of the best row's score is not shown
_ROW_CHARS = 1_000  # of a row, for BEAVER
_WHOLE_ROW_TOKENS = 150
_BLOCKS = 300  # of a text, for BEAVER
_BLOCK = re.compile(r"(?s).{1,1000}\Z|.{200,1000}\n|.{200,1000}[\s。]|.{1000}")
_GAPS = re.compile(rf"{re.escape(GAP)}(?:\s+{re.escape(GAP)})+")


class Selector:
    def __init__(self, query: str, count: Count) -> None:
        self.query = query
        self.count = count
        self.terms = list(dict.fromkeys(search_terms(query)))[:QUERY_TERMS]

    @functools.cached_property
    def beaver(self) -> Beaver:
        if not self.query:
            return Beaver(None)
        settings = Settings.load()
        model = check_model("compressor_model", settings.compressor_model)
        return Beaver(model, check_device(settings.device))

    def names(self, column: str) -> bool:
        return bool(self.terms) and not set(self.terms).isdisjoint(search_terms(column))

    def word_scores(self, units: Sequence[str]) -> Floats:
        """The summed rarity of the query's terms in each unit, with no unit split into words."""
        scores = np.zeros(len(units), np.float32)
        lowered = list(map(str.casefold, units)) if self.terms else []
        for term in self.terms:
            stem = term.removesuffix("i") if len(term) > 3 else term  # "citi" must find "city"
            holds = np.fromiter(map(operator.contains, lowered, repeat(stem)), bool)
            stands_alone = _whole(stem).search
            hits = [n for n in np.flatnonzero(holds).tolist() if stands_alone(lowered[n])]
            scores[hits] += bm25.rarity(len(units), len(hits))
        return scores

    def rank(self, rows: Sequence[str], noun: str) -> tuple[str, list[int]]:
        """A heading, and the rows to show under it, best first."""
        if not self.query or not rows:
            return f"Sample {noun}s:", spaced(len(rows), SAMPLES)
        words = self.word_scores(rows)
        if best := words.max():
            matches = np.flatnonzero(words >= WEAK_MATCH * best)
            chosen = matches[np.argsort(-words[matches], kind="stable")[:CANDIDATES]].tolist()
            heading, limit = f"Best of {len(matches):,} matching the query's words:", CANDIDATES
        else:
            chosen = spaced(len(rows), CANDIDATES)
            heading = f"No {noun} has the query's words. Closest in meaning, of {len(chosen)} read:"
            limit = SAMPLES
        meaning = self.beaver.relevance([rows[n][:_ROW_CHARS] for n in chosen], self.query)
        order = np.lexsort((-meaning, -words[chosen]))
        return heading, [chosen[n] for n in order[:limit]]

    def listing(
        self,
        heading: str,
        ranked: Sequence[int],
        total: int,
        row: Callable[[int], tuple[str, str]],
        budget: int,
    ) -> str:
        """The best of `total` rows in source order, each as its label and its text."""
        # One whole row says more than three cut ones, but a huge one must leave room for others.
        room = max(budget // 3, min(budget - 25, _WHOLE_ROW_TOKENS))

        @functools.cache
        def line(n: int) -> str:
            label, text = row(n)
            return label + self.passages(text, room, Beaver(None))

        def page(chosen: Sequence[int]) -> str:
            lines, following = [heading] if chosen else [], 0
            for n in sorted(chosen):
                lines += [GAP] * (n > following) + [line(n)]
                following = n + 1
            return "\n".join(lines + [GAP] * (following < total))

        cost = self.count(GAP) + 2
        return page(
            pack(
                dict.fromkeys(ranked),
                budget,
                lambda n: self.count(line(n)) + cost,
                lambda _: None,
                lambda chosen: self.count(page(chosen)),
            )
        )

    def passages(self, text: str, budget: int, beaver: Beaver | None = None) -> str:
        """The sentences and lines of `text` that bear most on the query."""
        if len(text) <= 20 * budget and self.count(text) <= budget:
            return text
        text = self._narrowed(text, max(_BLOCKS, budget // 100))
        _, spans = cut_text(text, self.query, budget, beaver or self.beaver, self.count)
        return _GAPS.sub(GAP, render(text, spans))

    def _narrowed(self, text: str, limit: int) -> str:
        """At most `limit` blocks of `text`: those with the query's words, and an even sample."""
        blocks = [match.span() for match in _BLOCK.finditer(text)]
        if len(blocks) <= limit:
            return text
        words = self.word_scores([text[start:end] for start, end in blocks])
        words[[0, -1]] = np.inf
        words[spaced(len(blocks), limit)] += 1e-6
        kept = [blocks[n] for n in np.argsort(-words, kind="stable")[:limit]]
        return render(text, [(start, end - text[end - 1].isspace()) for start, end in kept])


def spaced(total: int, wanted: int) -> list[int]:
    """Evenly spaced positions, the first and the last ahead of the others."""
    positions: list[int] = (
        np.linspace(0, total - 1, min(total, wanted)).round().astype(int).tolist()
    )
    return positions[:1] + positions[:0:-1]


def _whole(stem: str) -> re.Pattern[str]:
    """42 is not found in 1420 or 3.42, nor "us" in "user", but "refund" is in "refunded"."""
    literal = re.escape(stem)  # first in the pattern, where the engine finds it fastest
    if not stem.isascii():
        return re.compile(literal)
    before = rf"(?<!\d{literal})(?<!\d\.{literal})" if stem[0].isdigit() else ""
    if stem[-1].isdigit():
        return re.compile(rf"{literal}{before}(?!\d)")
    is_short = len(stem) < 4
    return re.compile(literal + (rf"(?<![a-z]{literal})s?(?![a-z])" if is_short else before))
