"""The digest of a log: when, how severe, what repeats and what failed."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from langchain_taoctx.core.digest.columns import profile
from langchain_taoctx.core.digest.outline import Outline, clip, plural
from langchain_taoctx.core.digest.selection import CANDIDATES, WEAK_MATCH, Selector
from langchain_taoctx.core.text.spans import GAP

LOGGED_SHARE = 0.3  # of a log's lines have a time or a level; the rest may be tracebacks
ERRORS = 10
REPEATS = 5
_PREFIX_CHARS = 100  # where a line's time and level stand
_LINE_CHARS = 200

_STAMP = re.compile(
    r"(?:\d{4}[-/]\d\d[-/]\d\d|\d\d?[-/.](?:\d\d?|[A-Z][a-z]{2})[-/.]\d{4}|[A-Z][a-z]{2} +\d\d?)"
    r"[T :]\d\d?:\d\d:\d\d(?:[.,]\d+)?(?: [AP]M)?(?:Z| ?[-+]\d\d:?\d\d)?"
)
_LEVELS = "TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|SEVERE|CRIT(?:ICAL)?|FATAL|PANIC"
_LEVEL = re.compile(rf"\b({_LEVELS})\b|(?:\[|level=\"?|^|\t)((?i:{_LEVELS}))(?=[\]\":\t]|$| \w+=)")
_SEVERE = {"ERROR", "SEVERE", "CRIT", "CRITICAL", "FATAL", "PANIC"}
_FAILURE = re.compile(r"(?i:\b(?:error|failed|fatal|panic)\b)|\w(?:Error|Exception)\b|失败|错误")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_ZEROS = str.maketrans("123456789", "0" * 9)
_VARIABLE = re.compile(r"\b[0a-f-]{8,}\b|0[0.,]*")


def looks_like_log(text: str) -> bool:
    lines = [line[:_PREFIX_CHARS] for line in text[:50_000].split("\n") if line.strip()]
    logged = sum(bool(_STAMP.search(line) or _level(line)) for line in lines)
    return logged >= max(2, LOGGED_SHARE * len(lines))


def log_outline(text: str, selector: Selector) -> Outline:
    lines = _COLOUR.sub("", text).rstrip("\n").split("\n")
    kinds = _kinds(lines)
    levels: Counter[str] = Counter()
    errors: list[list[int]] = []
    others: list[list[int]] = []
    for kind in kinds:
        level = _level(lines[kind[0]])
        levels[level] += len(kind)
        is_error = level in _SEVERE if level else _is_failure(lines[kind[0]])
        (errors if is_error else others).append(kind)
    del levels[""]

    def folded(label: str, kind: list[int]) -> str:
        times = f"×{len(kind):,}, last at line {kind[-1] + 1}, first " if len(kind) > 1 else ""
        return f"{label} {times}at line {kind[0] + 1}: {clip(lines[kind[0]], _LINE_CHARS)}"

    facts = list(_times(lines))
    if levels:
        facts.append("Levels: " + ", ".join(f"{name} ×{n:,}" for name, n in levels.most_common()))
    errors.sort(key=len)  # a rare error is more often the cause, a frequent one its effect
    shown = errors if len(errors) <= ERRORS else [*errors[: ERRORS - 3], *errors[-3:]]
    facts += [folded("Error", kind) for kind in sorted(shown)]
    if len(errors) > len(shown):
        facts.append(f"[… {len(errors) - len(shown):,} more kinds of error]")
    repeats = sorted(others, key=len, reverse=True)[:REPEATS]
    facts += [folded("Repeated", kind) for kind in repeats if len(kind) > 2]

    kept = {
        0,
        len(lines) - 1,
        *(kind[0] for kind in kinds[:CANDIDATES]),
        *_matches(lines, selector),
    }
    kept.update(n for kind in errors[:CANDIDATES] for n in _entry(lines, kind[0]))
    source = "\n".join(
        GAP + "\n" + lines[n] if n and n - 1 not in kept else lines[n] for n in sorted(kept)
    )
    return Outline(
        f"log, {plural(len(lines), 'line')}",
        facts,
        lambda budget: "Excerpt:\n" + selector.passages(source, max(0, budget - 4)),
    )


def _kinds(lines: Sequence[str]) -> list[list[int]]:
    """The lines that differ only in their numbers and ids, in order of first appearance."""
    template = functools.lru_cache(10_000)(functools.partial(_VARIABLE.sub, "0"))
    kinds: dict[str, list[int]] = {}
    for n, line in enumerate(lines):
        if line.strip():
            # An HTTP status is the one number that says what kind of line this is.
            status = line.partition('" ')[2][:1] if " HTTP/" in line else ""
            kinds.setdefault(template(line[:500].translate(_ZEROS)) + status, []).append(n)
    return list(kinds.values())


def _level(line: str) -> str:
    match = _LEVEL.search(line, 0, _PREFIX_CHARS)
    return (match[1] or match[2]).upper() if match else ""


def _is_failure(line: str) -> bool:
    is_server_error = " HTTP/" in line and '" 5' in line
    return is_server_error or (not line[0].isspace() and bool(_FAILURE.search(line, 0, 500)))


def _times(lines: Sequence[str]) -> Iterator[str]:
    stamps = [match[0] for line in lines if (match := _STAMP.search(line, 0, _PREFIX_CHARS))]
    if stamps:
        column = profile(Counter(dict.fromkeys(stamps, 1)))
        # Without a year, times cannot be sorted.
        unsorted = f"first {stamps[0]}, last {stamps[-1]}"
        yield "Time: " + (
            column.description.removeprefix("date, ") if column.extremes else unsorted
        )


def _matches(lines: Sequence[str], selector: Selector) -> list[int]:
    words = selector.word_scores(lines)
    best = np.argsort(-words, kind="stable")[:CANDIDATES].tolist()
    return [n for n in best if words[n] > WEAK_MATCH * words[best[0]]]


def _entry(lines: Sequence[str], first: int) -> Iterator[int]:
    """A line, and the traceback below it."""
    yield first
    for n in range(first + 1, min(first + 100, len(lines))):
        if _level(lines[n]) or _STAMP.search(lines[n], 0, _PREFIX_CHARS):
            return
        yield n
