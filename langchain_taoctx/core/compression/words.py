"""Units as runs of words. A text repeats its words, so each distinct one is examined only once."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, count, pairwise

import numpy as np

from langchain_taoctx.core.models.table import EmbeddingTable, Ints
from langchain_taoctx.core.text.bm25 import Floats
from langchain_taoctx.core.text.terms import is_cjk, search_terms, spelling

QUERY_TERMS = 256  # half from each end of a longer query
# Tokenising is most of the cost. The distinct words of English prose stay within these limits.
SHORTLIST_SHARE = 0.33  # of a text's characters
SHORTLIST_CHARS = 10_000  # at least
_PUNCTUATION = (". ", *',;:!?*"()[]{}，。、；：！？（）“”')  # no search term spans these


def query_terms(query: str) -> list[str]:
    terms = [*dict.fromkeys(search_terms(query))]
    del terms[QUERY_TERMS // 2 : -QUERY_TERMS // 2]
    return terms


def fold(text: str) -> str:
    """`text` with its letters as search terms have them."""
    return unicodedata.normalize("NFKC", text).casefold()


class Words:
    """A word is whatever stands between spaces and punctuation: in Chinese, a whole clause."""

    def __init__(self, units: Sequence[str]) -> None:
        text = " ".join([*units, ""])
        for mark in _PUNCTUATION:
            text = text.replace(mark, " " * len(mark))
        number: defaultdict[str, int] = defaultdict(count().__next__)
        ids: list[int] = []
        bounds = [0]
        for start, end in pairwise(accumulate((len(unit) + 1 for unit in units), initial=0)):
            ids += map(number.__getitem__, text[start:end].split())
            bounds.append(len(ids))
        self._chars = len(text)
        self._distinct = [*number]
        self._ids = np.array(ids, np.int64)  # [words]
        self._bounds = np.array(bounds, np.int64)  # [units + 1]

    def __len__(self) -> int:
        return len(self._ids)

    def find(self, query: str) -> Iterator[Ints]:
        """For each term of `query` that occurs, the unit of every word that holds it."""
        folded = [*map(fold, self._distinct)]
        plain, ends = " ".join(folded), np.cumsum([len(word) + 1 for word in folded])
        for term in query_terms(query):
            places = [match.start() for match in re.finditer(re.escape(spelling(term)), plain)]
            found = np.searchsorted(ends, places, "right").tolist()
            if not is_cjk(term):
                found = [n for n in set(found) if term in search_terms(self._distinct[n])]
            if found:
                holds = np.zeros(len(self._distinct), bool)
                holds[found] = True
                yield np.searchsorted(self._bounds, np.flatnonzero(holds[self._ids]), "right") - 1

    def tokenize(self, table: EmbeddingTable, promise: Floats | None = None) -> tuple[Ints, Ints]:
        """The token ids of all units, end to end, and how many each has.

        Given each unit's `promise`, words that only the least promising have may be left out.
        """
        read = np.arange(len(self._distinct)) if promise is None else self._shortlist(promise)
        lengths = np.zeros(len(self._distinct), np.int64)
        tokens, lengths[read] = table.tokenize([f" {self._distinct[n]}" for n in read.tolist()])
        sizes = lengths[self._ids]
        before = np.concatenate([[0], np.cumsum(sizes)])  # tokens before each word
        shifts = (np.cumsum(lengths) - lengths)[self._ids] - before[:-1]
        places = np.repeat(shifts, sizes) + np.arange(before[-1])
        return tokens[places], np.diff(before[self._bounds])

    def _shortlist(self, promise: Floats) -> Ints:
        best = np.zeros(len(self._distinct), np.float32)
        np.maximum.at(best, self._ids, np.repeat(promise, np.diff(self._bounds)))
        order = np.argsort(-best, kind="stable")
        chars = np.cumsum(np.fromiter(map(len, self._distinct), np.int64)[order])
        return np.sort(order[chars <= max(SHORTLIST_CHARS, SHORTLIST_SHARE * self._chars)])
