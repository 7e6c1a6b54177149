"""The shape of JSON values: each path, with the values found at it."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from langchain_taoctx.core.digest.columns import profile
from langchain_taoctx.core.digest.outline import clip, plural


class Number(str):
    """A JSON number as it was written, since a float loses the 0 of 19.90."""

    __slots__ = ()


class Shape:
    def __init__(self) -> None:
        self.seen = 0
        self.objects = 0
        self.lengths: Counter[int] = Counter()  # of lists
        self.numbers: Counter[str] = Counter()
        self.words: Counter[str] = Counter()
        self.keys: defaultdict[str, Shape] = defaultdict(Shape)
        self.items: defaultdict[str, Shape] = defaultdict(Shape)  # of lists "[]" and maps ".*"

    def add(self, value: Any) -> None:
        self.seen += 1
        kind = type(value)
        if kind is str:
            self.words[value] += 1
        elif kind is Number:
            self.numbers[value] += 1
        elif kind is list:
            self.lengths[len(value)] += 1
            for item in value:
                self.items["[]"].add(item)
        elif kind is dict:
            self.objects += 1
            is_map = len(value) > 20 and _is_map(value)
            for key, item in value.items():
                (self.items[".*"] if is_map else self.keys[key]).add(item)
        else:
            self.words[dump(value)] += 1

    def paths(self, path: str, absent: int = 0) -> Iterator[tuple[str, "Shape", int]]:
        """Each path that has something to describe, and how many of its parents lack it."""
        if self.seen > self.objects or absent or not self.keys:
            yield path, self, absent
        for key, shape in self.keys.items():
            yield from shape.paths(path + step(key), self.objects - shape.seen)
        for mark, shape in self.items.items():
            yield from shape.paths(path + mark)

    def describe(self, absent: int) -> str:
        kinds = []
        if self.objects:
            members = self.items.get(".*")
            kinds.append(f"object with {plural(members.seen, 'key')}" if members else "object")
        if self.lengths:
            ends = dict.fromkeys([min(self.lengths), max(self.lengths)])
            kinds.append(f"list of {' to '.join(f'{end:,}' for end in ends)}")
        if not self.numbers and not self.words:
            return " or ".join(kinds) + (f"; {absent:,} missing" if absent else "")
        quoted = self.words.total() - self.words["null"]
        values = self.numbers + self.words if self.numbers else self.words
        column = profile(values, absent, json_numbers=bool(self.numbers) and not quoted)
        is_numeric = column.extremes and not column.description.startswith("date")
        note = f"; {quoted:,} not JSON numbers" if quoted and is_numeric else ""
        return " or ".join([*kinds, column.description + note])


def step(key: str) -> str:
    return f".{key}" if key.isidentifier() else f"[{dump(clip(key, 200))}]"


def dump(value: Any) -> str:
    """`value` on one line, with its numbers as they were written."""
    if isinstance(value, Number):
        return value
    if isinstance(value, dict):
        return "{" + ", ".join([f"{_encode(k)}: {dump(v)}" for k, v in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(dump, value)) + "]"
    return _encode(value)


_encode = json.JSONEncoder(ensure_ascii=False).encode


def _is_map(value: dict[str, Any]) -> bool:
    """Whether the keys are data, such as ids, rather than the names of fields."""
    return len(value) > 500 or all(type(item) is dict for item in value.values())
