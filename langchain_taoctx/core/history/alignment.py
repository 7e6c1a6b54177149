"""Finding which of the given turns a thread already holds.

Message ids decide. Without them, runs of equal turns do. Where the two readings of an input are
"said again" and "replaces what was said", and nothing around it decides, both are kept.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from langchain_taoctx.core.history.ledger import Turn
from langchain_taoctx.core.history.marks import Mark

Marks = Sequence[Mark]


class Placement(NamedTuple):
    """The given messages from `known` on follow the first `keep` messages of `turn`."""

    turn: Turn | None  # `None` for a new turn
    keep: int = 0
    known: int = 0


def align(
    given: Sequence[Marks], stored: Sequence[Turn], *, brief: bool = False
) -> list[Placement]:
    """One placement for each of the `given` turns. `brief` says that they are a few words, which
    may well be said again, where a longer text that comes twice is a retry."""
    places = _Matcher(given, stored).match()
    if (
        brief
        and len(given) == 1
        and places[0] is not None
        and _is_said_again(given[0], stored[places[0]], stored[-1])
    ):
        places = [None]
    placements = [
        Placement(None) if place is None else _overlap(marks, stored[place])
        for marks, place in zip(given, places, strict=True)
    ]
    if given and given[0][0].kind != "user" and places[0] is None:
        is_latest = all(place is None for place in places)
        placements[0] = _place_fragment(given[0], stored, is_latest=is_latest)
    return placements


def _is_said_again(marks: Marks, equal: Turn, latest: Turn) -> bool:
    if equal.forgotten or (marks[0].key and marks[0].key == equal.marks[0].key):
        return False
    return equal is not latest or len(marks) == 1 < len(equal.marks)


def _overlap(marks: Marks, turn: Turn) -> Placement:
    """Messages may be missing from `marks`. The first unknown one replaces all that followed."""
    digests, position = [mark.digest for mark in turn.marks], 0
    for known, mark in enumerate(marks):
        try:
            position = digests.index(mark.digest, position) + 1
        except ValueError:
            return Placement(turn, position, known)
    return Placement(turn, len(digests), len(marks))


def _place_fragment(marks: Marks, stored: Sequence[Turn], *, is_latest: bool) -> Placement:
    """Place messages that lack their user message: a trimmed window, or a reply added alone."""
    first = marks[0]
    holders = [
        (turn, held)
        for turn in reversed(stored)
        for held in turn.marks
        if held.digest == first.digest and not held.conflicts(first)
    ]
    for turn, held in holders:
        if turn is stored[-1] or (first.key and first.key == held.key):
            return _overlap(marks, turn)
    if is_latest and stored and stored[-1].marks[-1].kind != "reply":
        return Placement(stored[-1], len(stored[-1].marks))
    overlaps = (_overlap(marks, turn) for turn, _ in holders)
    return next((found for found in overlaps if found.known == len(marks)), Placement(None))


class _Matcher:
    def __init__(self, given: Sequence[Marks], stored: Sequence[Turn]) -> None:
        self.given, self.stored = given, stored
        self.places: list[int | None] = [None] * len(given)
        self.taken: set[int] = set()
        self.by_opening: dict[str, list[int]] = defaultdict(list)

    def match(self) -> list[int | None]:
        """For each given turn, its place in the stored thread."""
        by_id: dict[str | None, int] = {}
        for place, turn in enumerate(self.stored):
            by_id.setdefault(turn.marks[0].key, place)
            self.by_opening[turn.marks[0].digest].append(place)
        for index, marks in enumerate(self.given):
            if marks[0].key and marks[0].key in by_id:
                self._take(index, by_id.pop(marks[0].key), 1)
        for index in range(len(self.given)):
            if self.places[index] is None:
                self._match_by_content(index)
        return self.places

    def _match_by_content(self, index: int) -> None:
        previous = self.places[index - 1] if index else None
        following = None if previous is None else previous + 1
        opening = self.given[index][0]
        length, place = 0, 0
        for start in self.by_opening[opening.digest]:
            if len(self.stored) - start < length:
                break
            run = self._run(index, start)
            # One equal turn out of order is something said again, and not an overlap.
            in_order = index == 0 or start >= (following or len(self.stored) - 1)
            if (run > 1 or (run and in_order)) and (
                run > length or (run == length and place != following)
            ):
                length, place = run, start
        if length:
            self._take(index, place, length)
        elif (
            following in self.by_opening[opening.digest]
            and following not in self.taken
            and not opening.conflicts(self.stored[following].marks[0])
        ):  # the same history and question with another answer: a regenerated reply
            self._take(index, following, 1)

    def _run(self, index: int, place: int) -> int:
        """How many turns agree from here on."""
        length, has_new_ids = 0, False
        while index + length < len(self.given) and place + length < len(self.stored):
            marks, turn = self.given[index + length], self.stored[place + length]
            if self.places[index + length] != place + length:
                is_free = self.places[index + length] is None and place + length not in self.taken
                conflicts = marks[0].conflicts(turn.marks[0])
                is_last = index + length == len(self.given) - 1
                if not is_free or not _agrees(marks, turn) or (conflicts and is_last):
                    break
                has_new_ids |= conflicts
            length += 1
        # A graph with no checkpointer gives a resent history new ids on every run. That is told
        # from a repetition by its leading right up to the end of the stored thread.
        return 0 if has_new_ids and place + length < len(self.stored) else length

    def _take(self, index: int, place: int, length: int) -> None:
        self.places[index : index + length] = range(place, place + length)
        self.taken.update(range(place, place + length))


def _agrees(marks: Marks, turn: Turn) -> bool:
    """Whether `marks` repeat or extend `turn`."""
    return marks[0].digest == turn.marks[0].digest and _overlap(marks, turn).keep == len(turn.marks)
