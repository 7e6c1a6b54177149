"""The shape of a text: which units need which others, which report errors, and which repeat.

Shapes are recognised line by line, since one tool result often mixes prose, code and a log.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from langchain_taoctx.core.text.json_units import split_json
from langchain_taoctx.core.text.segments import MAX_UNIT_CHARS, split_units
from langchain_taoctx.core.text.spans import Span

_LISTING = re.compile(r"\ *\d+\t|(?:[^\s:]+[:-])?\d+[:-](?!\d)")  # `cat -n`, `grep -n`
_SCOPE = re.compile(
    r"(?:async |export |default |pub |public |private |static )*"
    r"(?:def|class|function|func|fn|impl|interface|struct)\b"
    r"|(?!(?:\} *)?(?:if|else|for|while|switch|try|catch)\b).*[{\[]$|[\w.-]+:$(?<!try:)(?<!else:)"
)
_LOG = re.compile(
    r"\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} +\d+ )?\d\d:\d\d:\d\d"
    r"|\W{0,2}(?:TRACE|DEBUG|INFO|WARN|ERROR|FATAL|CRITICAL)"
)
_PASSED = re.compile(r".{0,200}\b(?:PASSED|\.\.\. ok)\b")
_ERROR = re.compile(
    r"\b(?:ERROR|FATAL|CRITICAL|FAILED|PANIC)\b"
    r"|^(?:[\w.]+(?:Error|Exception)\b|E {3}|panic:|fatal:)"
    r"|\b[Ee]rror(?:\[\w+\])?: |^Caused by: |(?:错误|异常|失败)[:：]"
)
# Every error has one of these, and they are much cheaper to look for.
ERROR_HINTS = (
    "rror",
    "ERROR",
    "Exception",
    "FATAL",
    "fatal:",
    "CRITICAL",
    "FAILED",
    "PANIC",
    "panic:",
    "E   ",
    "Caused by",
    "错误",
    "异常",
    "失败",
)
_ERROR_HINT = re.compile("|".join(ERROR_HINTS))
_TRACEBACK = "Traceback (most recent call last)"
_FRAME = re.compile(r"\s+at \S")
_VARYING = re.compile(r"\b[0-9a-f-]{8,}\b|\d+")
_DELIMITERS = "|\t,;"
_TABLE_ROWS = 4


@dataclass(frozen=True)
class Outline:
    units: list[Span]
    parents: dict[int, int]  # what a unit makes no sense without: its signature, header or key
    alarms: dict[int, float]  # errors (1) and the lines of their tracebacks (less)
    patterns: dict[int, str]  # log lines with their numbers masked

    @property
    def is_structured(self) -> bool:
        return 4 * len(self.parents.keys() | self.patterns.keys()) >= len(self.units)

    def lineage(self, unit: int) -> Iterator[int]:
        """`unit` and all that it needs."""
        yield unit
        while unit in self.parents:
            yield (unit := self.parents[unit])


def outline(text: str) -> Outline:
    result = Outline([], {}, {}, {})
    lines: dict[int, str] = {}  # by their first unit
    for start, end in split_units(text):
        if result.units and start < result.units[-1][1]:
            continue  # part of a line of JSON that is already split
        begins_line = start == 0 or text[start - 1] == "\n"
        members = split_json(text, start) if begins_line else []
        if members:
            first = len(result.units)
            result.units.extend(span for span, _ in members)
            result.parents.update(
                {first + n: first + p for n, (_, p) in enumerate(members) if p >= 0}
            )
            continue
        if begins_line:
            lines[len(result.units)] = text[start:end]
        elif result.units and _runs_on(text, result.units[-1], end):
            start = result.units.pop()[0]
        result.units.append((start, end))
    _link_scopes(lines, result)
    _link_tables(list(lines.items()), result)
    _link_diffs(lines, result)
    _mark_logs(lines, result)
    return result


def _runs_on(text: str, clause: Span, end: int) -> bool:
    """A Chinese sentence is kept whole across its semicolons, unless it is too long."""
    return text[clause[1] - 1] == "；" and end - clause[0] <= MAX_UNIT_CHARS


def _link_scopes(lines: dict[int, str], result: Outline) -> None:
    """A line of code, JSON or YAML needs the signature or key that it is indented under."""
    scopes: list[tuple[int, int]] = []  # indentation and unit
    for unit, line in lines.items():
        code = line[listing.end() :] if (listing := _LISTING.match(line)) else line
        if not (content := code.strip()):
            continue
        depth = len(code) - len(code.lstrip())
        # The `):` that ends a signature of several lines does not end its scope.
        while scopes and scopes[-1][0] >= depth + content.startswith(")"):
            scopes.pop()
        if scopes:
            result.parents[unit] = scopes[-1][1]
        if len(content) < 200 and _SCOPE.match(content):
            scopes.append((depth, unit))


def _link_tables(lines: Sequence[tuple[int, str]], result: Outline) -> None:
    """A row needs its header: the first of a run of lines with as many delimiters."""
    for delimiter in _DELIMITERS:
        first, columns = 0, 0
        for n, (_, line) in enumerate([*lines, (0, "")]):
            cells = _cells(line, delimiter) if delimiter in line else 0
            if cells != columns:
                if columns and n - first >= _TABLE_ROWS and _is_header(lines[first][1]):
                    has_rule = not lines[first + 1][1].strip("|-:+= ")
                    for row in range(first + 1, n):
                        result.parents[lines[row][0]] = lines[
                            first + (has_rule and row > first + 1)
                        ][0]
                first, columns = n, cells


def _cells(line: str, delimiter: str) -> int:
    bare = re.sub(r'"[^"]*"', "", line) if '"' in line else line
    is_prose = delimiter in ",;" and (f"{delimiter} " in bare or bare.endswith(delimiter))
    return 0 if is_prose else bare.count(delimiter)


def _is_header(line: str) -> bool:
    return not _LISTING.match(line) and not re.search(r"\b\d{2,}\b.*\b\d{2,}\b|^\W*\d", line)


def _link_diffs(lines: dict[int, str], result: Outline) -> None:
    """A changed line needs its hunk's header, and that the file's."""
    file = hunk = None
    previous = ""
    for unit, line in lines.items():
        if line.startswith("diff --git"):
            file, hunk = unit, None
        elif line.startswith("+++ ") and previous.startswith("--- "):
            result.parents.pop(unit - 1, None)
            if file is not None and hunk is None:
                result.parents[unit - 1] = file
            result.parents[unit], file, hunk = unit - 1, unit, None
        elif line.startswith("@@ ") and file is not None:
            result.parents[unit], hunk = file, unit
        elif hunk is not None and line[0] in " +-\\":
            result.parents[unit] = hunk
        previous = line


def _mark_logs(lines: dict[int, str], result: Outline) -> None:
    traceback: list[int] = []
    for unit, line in lines.items():
        if _TRACEBACK in line:
            traceback = [unit]
        elif traceback and line[0].isspace():
            traceback.append(unit)
        elif traceback:  # the exception itself; the frames nearest to it matter most
            result.alarms.update(
                {frame: 0.8 - 0.02 * min(n, 15) for n, frame in enumerate(traceback[::-1])}
            )
            result.alarms[unit], result.parents[unit], traceback = 1, traceback[0], []
        elif _is_error(line) and not (line[0].isspace() and unit in result.parents):
            result.alarms[unit] = 1
        elif unit - 1 in result.alarms and _FRAME.match(line):
            result.alarms[unit] = 0.8 * result.alarms[unit - 1]
        if _LOG.match(line) or (("PASSED" in line or "... ok" in line) and _PASSED.match(line)):
            result.patterns[unit] = _VARYING.sub("0", line)


def _is_error(line: str) -> bool:
    return bool(_ERROR_HINT.search(line) and _ERROR.search(line))
