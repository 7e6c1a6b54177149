"""Units as runs of words. A text repeats its words, so each distinct one is examined only once."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from langchain_taoctx.core.models.table import EmbeddingTable, Ints
from langchain_taoctx.core.text.terms import is_cjk, search_terms, spelling

QUERY_TERMS = 256  # half from each end of a longer query


class Words:
    """A word is whatever stands between spaces: in Chinese, often a whole sentence."""

    def __init__(self, units: Sequence[str]) -> None:
        number: defaultdict[str, int] = defaultdict(count().__next__)
        ids: list[int] = []
        ends = [0]
        for unit in units:
            ids += map(number.__getitem__, unit.split())
            ends.append(len(ids))
        self._distinct = [*number]
        self._ids = np.array(ids, np.int64)  # [words]
        self._bounds = np.array(ends, np.int64)  # [units + 1]

    def __len__(self) -> int:
        return len(self._ids)

    def find(self, query: str) -> Iterator[Ints]:
        """For each term of `query` that occurs, the unit of every word that holds it."""
        terms = [*dict.fromkeys(search_terms(query))]
        del terms[QUERY_TERMS // 2 : -QUERY_TERMS // 2]
        plain = unicodedata.normalize("NFKC", "\n".join(self._distinct)).casefold()
        ends = np.cumsum([len(word) + 1 for word in plain.split("\n")])
        for term in terms:
            places = [match.start() for match in re.finditer(re.escape(spelling(term)), plain)]
            found = np.searchsorted(ends, places, "right").tolist()
            if not is_cjk(term):
                found = [n for n in set(found) if term in search_terms(self._distinct[n])]
            if found:
                holds = np.zeros(len(self._distinct), bool)
                holds[found] = True
                yield np.searchsorted(self._bounds, np.flatnonzero(holds[self._ids]), "right") - 1

    def tokenize(self, table: EmbeddingTable) -> tuple[Ints, Ints]:
        """The token ids of all units, end to end, and how many each has."""
        tokens, lengths = table.tokenize([f" {word}" for word in self._distinct])
        sizes = lengths[self._ids]
        before = np.concatenate([[0], np.cumsum(sizes)])  # tokens before each word
        shifts = (np.cumsum(lengths) - lengths)[self._ids] - before[:-1]
        places = np.repeat(shifts, sizes) + np.arange(before[-1])
        return tokens[places], np.diff(before[self._bounds])
