"""The in-process search index of one owner: exact vectors and postings over passages.

It only grows. A message that is replaced or forgotten is masked, and its text dropped.
"""

from array import array
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from langchain_taoctx.core.history.ledger import Turn
from langchain_taoctx.core.messages.codec import load_message
from langchain_taoctx.core.messages.content import role_of, speaker_of, text_of
from langchain_taoctx.core.storage.turn_log import Body
from langchain_taoctx.core.text.gaps import REFERENCE_CHARS
from langchain_taoctx.core.text.spans import Span
from langchain_taoctx.core.text.terms import search_terms

TURN_BITS, THREAD_BITS = 16, 40  # where each begins in a `place`
_BYTES_PER_MESSAGE = 1_200  # its objects here and in the ledger
_BYTES_PER_TERM = 250


@dataclass(frozen=True, slots=True)
class Said:
    """A stored message as the stages see it."""

    id: str
    turn: Turn
    position: int  # in its turn
    role: str
    speaker: str
    text: str
    rows: range  # its passages

    @property
    def reference(self) -> str:
        return self.turn.marks[self.position].digest[:REFERENCE_CHARS]


class Column:
    """A numpy array that can be appended to."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._data: NDArray[Any] = np.empty(0, dtype)
        self._length = 0

    @property
    def values(self) -> NDArray[Any]:
        return self._data[: self._length]

    def extend(self, values: NDArray[Any] | list[Any]) -> None:
        end = self._length + len(values)
        if end > len(self._data):
            shape = (end + end // 4 + 8, *np.shape(values)[1:])
            grown = np.empty(shape, self._data.dtype)
            if self._length:
                grown[: self._length] = self.values
            self._data = grown
        if len(values):
            self._data[self._length : end] = values
        self._length = end


class Index:
    def __init__(self, embedder: str) -> None:
        self.embedder = embedder
        self.messages: dict[str, Said] = {}
        self.projects: dict[str, int] = {}
        self.threads: dict[tuple[str, str], int] = {}
        self.speakers: dict[str, int] = {}
        self.postings: defaultdict[str, array[int]] = defaultdict(partial(array, "i"))
        # One row for each passage.
        self.message_ids: list[str] = []
        self.spans: list[Span] = []
        self.alive = Column(np.bool_)
        self.project = Column(np.int32)
        self.entry = Column(np.int32)  # when it was written, as a log entry's number
        self.day = Column(np.int32)
        self.place = Column(np.int64)  # of its message: thread, turn and position, in that order
        self.speaker = Column(np.int32)
        self.is_bulk = Column(np.bool_)  # part of a long reply or of a tool's output
        self.length = Column(np.float32)  # in terms
        # One row for each passage that has a vector.
        self.vectors = Column(np.float32)
        self.vector_rows = Column(np.int32)
        self._bytes = 0

    @property
    def size(self) -> int:
        """Roughly the bytes that it takes."""
        return self._bytes + _BYTES_PER_TERM * len(self.postings)

    def add(self, message_id: str, body: Body, turn: Turn, entry: int) -> None:
        message = load_message(body.message)
        text, first = text_of(message), len(self.spans)
        rows = range(first, first + len(body.passages))
        position = turn.message_ids.index(message_id)
        said = Said(message_id, turn, position, role_of(message), speaker_of(message), text, rows)
        self.messages[message_id] = said
        lengths = []
        for row, (start, end) in zip(rows, body.passages, strict=True):
            terms = search_terms(text[start:end])
            for term in terms:
                self.postings[term].append(row)
            lengths.append(len(terms))
            self.spans.append((start, end))
        self.message_ids += [message_id] * len(rows)
        self.length.extend(lengths)
        self.alive.extend([True] * len(rows))
        self.project.extend(
            [self.projects.setdefault(turn.project, len(self.projects))] * len(rows)
        )
        thread = self.threads.setdefault((turn.project, turn.thread), len(self.threads))
        place = thread << THREAD_BITS | turn.position << TURN_BITS | min(position, 2**TURN_BITS - 1)
        self.place.extend([place] * len(rows))
        self.speaker.extend(
            [self.speakers.setdefault(said.speaker, len(self.speakers))] * len(rows)
        )
        is_bulk = said.role == "tool" or (said.role == "assistant" and len(rows) > 1)
        self.is_bulk.extend([is_bulk] * len(rows))
        self.entry.extend([entry] * len(rows))
        self.day.extend([turn.at.toordinal()] * len(rows))
        if body.embedder == self.embedder:  # vectors of two models never mix
            self.vectors.extend(body.vectors)
            self.vector_rows.extend([first + passage for passage in body.embedded])
        self._bytes += _BYTES_PER_MESSAGE + 2 * len(text) + 4 * sum(lengths) + body.vectors.nbytes

    def remove(self, message_id: str) -> None:
        if said := self.messages.pop(message_id, None):
            self.alive.values[said.rows.start : said.rows.stop] = False

    def of_turn(self, turn: Turn) -> list[Said]:
        return [self.messages[key] for key in turn.message_ids if key in self.messages]
