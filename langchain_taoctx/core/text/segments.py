"""Splitting text into units that are kept or dropped whole: sentences of prose, lines of code.

Boundaries are found in the text and never in token ids, since some tokenizers drop newlines.
"""

import re
from collections.abc import Iterator

from langchain_taoctx.core.text.spans import Span

MAX_UNIT_CHARS = 600
_MAX_WORD_CHARS = 2_000  # a URL or a path stays whole up to here
_WRAPPED_LINE_CHARS = 50

_LINE = re.compile(r"^[^\S\n]*\S(?:[^\n]*\S)?[^\S\r\n]*", re.MULTILINE)
_LISTING = re.compile(
    r"""\ \  | \t | [|#$@+>{}] | // | \d+[:\t|] | [^\s:]+[:-]\d+[:-]
      | \[?\d{4}-\d\d-\d\d[T\ ]\d | \[?(?:DEBUG|INFO|WARN|ERROR|FATAL)""",
    re.VERBOSE,
)
_ASSIGNMENT = re.compile(r"= (?:(?<= = )|(?<= [-+=!:]= ))")
_CALL = re.compile(r"""\((?<=\w\()["']""")
_SENTENCE_END = re.compile(
    r"""[.!?。！？；](?:(?<=[.!?])["'”’)\]]*(?=\s+[^\sa-z])|(?<=[。！？；])[。！？”’」』）]*
      |(?<=[!?])(?=[\s\u4e00-\u9fff])|(?<=[a-z]{4}\.)(?=\s))""",
    re.VERBOSE,
)
_ABBREVIATION = re.compile(
    r"(?:\b(?:[A-Z]|Mrs?|Ms|Dr|Prof|Sr|Jr|St|Mt|No|Fig|Eq|Sec|Inc|Ltd|Co|vs|cf|al|approx"
    r"|Jan|Feb|Aug|Sept?|Oct|Nov|Dec|[a-z]\.[a-z])|^\W*\d{1,3})\.\Z",
    re.MULTILINE,
)
# Where a unit that is too long is cut, best first. Each pattern finds the last such place.
_CUTS = [
    re.compile(rf"(?s).*(?:{place})")
    for place in (r"\n", r"[,;:](?=\s)|[，、：]", r"\s", r""",(?=["{\[])|(?<=[}\]"]),""")
]
_WORD_END = re.compile(r"[^\x21-\x7e]|\Z")
_LAST_CUTS = [re.compile(r"(?s).*[,;]"), re.compile(r"(?s).*[^\x21-\x7e]")]
_VISIBLE = re.compile(r"\S")


def split_units(text: str) -> list[Span]:
    """Spans that cover all of `text` but the white space between them, in order."""
    units: list[Span] = []
    for start, end, is_prose in _paragraphs(text):
        for unit in _sentences(text, start, end) if is_prose else [(start, end)]:
            if unit[1] - unit[0] <= MAX_UNIT_CHARS:
                units.append(unit)
            else:
                units += split_span(text, unit, MAX_UNIT_CHARS)
    return units


def split_span(text: str, span: Span, limit: int) -> list[Span]:
    """Cut `span` into pieces of about `limit` characters, never inside a number, word or URL."""
    start, end = span
    pieces: list[Span] = []
    while end - start > limit:
        cut = _cut(text, start, start + limit, end)
        if piece := text[start:cut].rstrip():
            pieces.append((start, start + len(piece)))
        start = _skip_space(text, cut, end)
    return [*pieces, (start, end)] if start < end else pieces


def _paragraphs(text: str) -> Iterator[tuple[int, int, bool]]:
    """Lines, with those of hard-wrapped prose joined, and whether each is prose."""
    first = last = -1
    was_prose = runs_on = False
    for match in _LINE.finditer(text):
        line, (start, end) = match.group(), match.span()
        is_prose = len(line) > MAX_UNIT_CHARS or not _is_code(line)
        continues = runs_on and is_prose and line[0].islower() and text.count("\n", last, start) < 2
        if not continues:
            if first >= 0:
                yield first, last, was_prose
            first = start
        last, was_prose = end, is_prose
        runs_on = (
            is_prose
            and len(line) >= _WRAPPED_LINE_CHARS
            and (line[-1].isalpha() or line[-1] == ",")
            and line.count(" ") * 10 >= len(line)
        )
    if first >= 0:
        yield first, last, was_prose


def _is_code(line: str) -> bool:
    return line.rstrip()[-1] in "{};" or bool(
        _LISTING.match(line) or _ASSIGNMENT.search(line) or _CALL.search(line)
    )


def _sentences(text: str, start: int, end: int) -> Iterator[Span]:
    for match in _SENTENCE_END.finditer(text, start, end):
        stop = match.end()
        if text[stop - 1] == "." and _ABBREVIATION.search(text, max(start, stop - 8), stop):
            continue
        if (following := _skip_space(text, stop, end)) < end:
            yield start, stop
            start = following
    yield start, end


def _cut(text: str, start: int, stop: int, end: int) -> int:
    earliest = start + max(1, (stop - start) // 4)
    for pattern in _CUTS:
        if (match := pattern.match(text, earliest, stop + 1)) is not None:
            return match.end()
    is_url = "://" in text[start:stop]
    for pattern in _LAST_CUTS[is_url:]:
        if (match := pattern.match(text, earliest, stop)) is not None:
            return match.end()
    word_end = _WORD_END.search(text, stop, start + _MAX_WORD_CHARS)
    begins_word = start == 0 or _WORD_END.match(text, start - 1, start + 1)
    is_whole = begins_word and word_end and word_end.start() < start + _MAX_WORD_CHARS
    return min(word_end.start(), end) if word_end and is_whole else stop


def _skip_space(text: str, position: int, end: int) -> int:
    """The next visible character, or the start of its line if that lies ahead."""
    visible = _VISIBLE.search(text, position, end)
    if visible is None:
        return end
    return text.rfind("\n", position, visible.start()) + 1 or visible.start()
