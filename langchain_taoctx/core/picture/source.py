"""The turns that were considered, with the spans that reached the prompt marked in them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from langchain_taoctx.core.picture.markup import bounded, clipped, omitted, tag

if TYPE_CHECKING:
    from langchain_taoctx.core.report import CandidateReport, Considered

_KEPT_CHARS, _DROPPED_CHARS = 800, 320  # of one stretch of text
_MESSAGE_HTML, _TURN_HTML, _ALL_HTML = 12_000, 24_000, 100_000
_DROPPED_IN_A_ROW = 3  # messages


def source_turns(candidates: Sequence[CandidateReport], considered: Sequence[Considered]) -> str:
    messages: defaultdict[str, list[Considered]] = defaultdict(list)
    for message in considered:
        messages[message.turn_id].append(message)
    turns = [turn for turn in candidates if turn.turn_id in messages]
    if not turns:
        return tag("tx-dim", "No stored turn was considered.")
    turns.sort(key=lambda turn: (not turn.kept_tokens, -turn.score))
    quoted = sum(turn.kept_tokens > 0 for turn in turns)
    key = _kept("kept", "score") + " " + tag("tx-dim", "dropped", name="span")
    heading = tag("tx-title", f"Source turns: {quoted} of {len(turns)} quoted")
    body = bounded(turns, lambda turn: _turn(turn, messages[turn.turn_id]), _ALL_HTML, "turn")
    return tag("tx-heading", heading, tag("", key)) + tag("tx-turns", body)


def _turn(turn: CandidateReport, messages: list[Considered]) -> str:
    figures = (
        f"score {turn.score:.2f} · {turn.keep_ratio:.0%} allowed"
        f" · {turn.kept_tokens:,} of {turn.tokens:,} tokens kept"
    )
    heading = tag(
        "tx-heading", tag("tx-name", f"{messages[0].at:%Y-%m-%d}"), tag("tx-dim", figures)
    )
    rows: list[str] = []
    for is_quoted, group in groupby(messages, lambda message: bool(message.kept)):
        run = list(group)
        if is_quoted or len(run) <= _DROPPED_IN_A_ROW:
            rows += map(_message, run)
        else:  # a long tool loop must not crowd out what was kept after it
            rows += [_message(run[0]), omitted(len(run) - 1, "dropped message")]
    return tag("tx-turn", heading, bounded(rows, str, _TURN_HTML, "message"))


def _message(message: Considered) -> str:
    text, done, pieces = message.text, 0, []
    for start, end, score in message.kept:
        if end > done:  # excerpts may share a piece, such as a table's header
            start = max(start, done)
            kept = _kept(clipped(text[start:end], _KEPT_CHARS), f"{score:.2f}")
            pieces.append(_dropped(text[done:start]) + kept)
            done = end
    body = bounded(pieces, str, _MESSAGE_HTML, "kept span") + _dropped(text[done:])
    return tag("tx-message", tag("tx-dim", clipped(message.speaker, 40)), tag("tx-text", body))


def _kept(html: str, score: str) -> str:
    return tag("tx-kept", html, name="span") + tag("tx-score", score, name="span")


def _dropped(text: str) -> str:
    return text and tag("tx-dim", clipped(text, _DROPPED_CHARS), name="span")
