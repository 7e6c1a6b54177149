"""The digest of JSON and JSON Lines."""

import functools
import json
import re
from collections.abc import Iterator
from typing import Any

from langchain_taoctx.core.digest.outline import MAX_FACTS, Outline, clip, plural
from langchain_taoctx.core.digest.selection import Selector
from langchain_taoctx.core.digest.shape import Number, Shape, dump, step
from langchain_taoctx.core.errors import UsageError

RECORD_CHARS = 400  # a larger object is shown value by value

_OPENING = re.compile(r'\s*(?:\{\s*"|\[\s*(?:\{\s*["}]|\[\s*[-\d"\[{]|"|-?[\d.]+\s*,))')
_SPACE = re.compile(r"\s*")
_BREAK = re.compile(r"\n\s*")
_decode = json.JSONDecoder(
    parse_int=Number, parse_float=Number, parse_constant=Number, strict=False
).raw_decode

Entry = tuple[str, str, str]  # its label, its text, and that text without escapes


def looks_like_json(text: str) -> bool:
    return bool(_OPENING.match(text))


def json_outline(text: str, name: str, selector: Selector) -> Outline:
    try:
        return _outline(text, selector)
    except json.JSONDecodeError as error:
        raise UsageError(
            f"Broken JSON in {name} at line {error.lineno}, column {error.colno}: "
            f"{error.msg.removesuffix(' at')}."
        ) from None
    except RecursionError:
        raise UsageError(f"The JSON in {name} is nested too deeply to describe.") from None


def _outline(text: str, selector: Selector) -> Outline:
    shape, start = Shape(), _skip(text, 0)
    value, end = _decode(text, start)
    if _skip(text, end) < len(text):
        entries = list(_records(text, start, shape, in_array=False))
        summary, root, noun = f"JSON Lines, {plural(len(entries), 'record')}", "", "record"
    elif isinstance(value, list) and len(value) > 1 and all(type(v) is dict for v in value):
        del value  # read again record by record, to learn where each stands
        entries = list(_records(text, _skip(text, start + 1), shape, in_array=True))
        summary, root, noun = f"JSON array, {plural(len(entries), 'record')}", "", "record"
    else:
        shape.add(value)
        entries = [(f"{path} = ", shown, f"{path} {shown}") for path, shown in _values(value, "$")]
        summary, root, noun = "JSON", "$", "value"

    paths = sorted(shape.paths(root), key=lambda found: not selector.names(found[0]))
    facts = [
        f"- {clip(path.removeprefix('.'), 120) or 'record'}: {part.describe(absent)}"
        for path, part, absent in paths[:MAX_FACTS]
    ]
    heading, ranked = selector.rank([entry[2] for entry in entries], noun)
    excerpt = functools.partial(
        selector.listing, heading, ranked, len(entries), lambda n: entries[n][:2]
    )
    return Outline(summary, facts, excerpt, len(paths) - len(facts))


def _records(text: str, start: int, shape: Shape, in_array: bool) -> Iterator[Entry]:
    """Each record as it stands in `text`, on one line, while `shape` learns its values."""
    line, counted, index = 1, 0, 0
    while start < len(text) and not (in_array and text[start] == "]"):
        value, end = _decode(text, start)
        shape.add(value)
        line, counted = line + text.count("\n", counted, start), start
        source = _BREAK.sub(" ", text[start:end])
        label = f"{line} [{index}]: " if in_array else f"{line}: "
        yield label, source, dump(value) if "\\u" in source else source
        start, index = _skip(text, end), index + 1
        if text.startswith(",", start):
            start = _skip(text, start + 1)


def _values(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """Paths and values. A small object stays whole, so that a match comes with its siblings."""
    if not isinstance(value, dict | list) or not value:
        yield path, dump(value)
    elif path != "$" and _is_small(value) and len(shown := dump(value)) <= RECORD_CHARS:
        yield path, shown
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _values(item, path + step(key))
    else:
        for n, item in enumerate(value):
            yield from _values(item, f"{path}[{n}]")


def _is_small(value: Any, depth: int = 3) -> bool:
    """A cheap first check, so that a large value is not written out once for each level."""
    if not isinstance(value, dict | list):
        return True
    items = value.values() if isinstance(value, dict) else value
    return depth > 0 and len(value) <= 30 and all(_is_small(item, depth - 1) for item in items)


def _skip(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position
