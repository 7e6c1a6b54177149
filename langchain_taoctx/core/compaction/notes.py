"""Folding the oldest steps into notes of what was done and found."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from langchain_core.messages import BaseMessage

from langchain_taoctx.core.compression.beaver import Beaver
from langchain_taoctx.core.messages.content import (
    MESSAGE_TOKENS,
    Count,
    role_of,
    speaker_of,
    text_of,
)
from langchain_taoctx.core.messages.injected import EARLIER, quote
from langchain_taoctx.core.text.packing import pack
from langchain_taoctx.core.text.segments import split_units
from langchain_taoctx.core.text.spans import GAP, Span, render

_ROLE_WEIGHT = {"user": 0.6, "assistant": 0.3, "tool": 0.0}


def write_notes(
    groups: Sequence[Sequence[BaseMessage]], query: str, budget: int, beaver: Beaver, count: Count
) -> list[str]:
    """One note for each group of messages, or an empty string, together within `budget`."""
    messages = [(n, message) for n, group in enumerate(groups) for message in group]
    texts = [text_of(message) for _, message in messages]
    units = [(m, span) for m, text in enumerate(texts) for span in split_units(text)]
    pieces = [texts[m][start:end] for m, (start, end) in units]
    scores = beaver.relevance(pieces, query) + np.array(
        [_ROLE_WEIGHT[role_of(messages[m][1])] + 0.3 * m / len(messages) for m, _ in units]
    )
    seen: set[str | int] = set()

    def guess(u: int) -> int | None:
        if pieces[u] in seen:
            return None
        return count(pieces[u]) + (3 if units[u][0] in seen else 8)

    def write(chosen: Sequence[int]) -> list[str]:
        spans: defaultdict[int, list[Span]] = defaultdict(list)
        for u in chosen:
            spans[units[u][0]].append(units[u][1])
        lines: list[list[str]] = [[] for _ in groups]
        for m, (group, message) in enumerate(messages):
            if m in spans:
                lines[group].append(quote(speaker_of(message), render(texts[m], spans[m])))
            elif lines[group][-1:] != [GAP]:
                lines[group].append(GAP)
        return [EARLIER.wrap("\n".join(note)) if note else "" for note in lines]

    def measure(chosen: Sequence[int]) -> int:
        return sum(MESSAGE_TOKENS + 1 + count(note) for note in write(chosen) if note)

    ranked = np.argsort(-scores, kind="stable").tolist()
    chosen = pack(ranked, budget, guess, lambda u: seen.update([pieces[u], units[u][0]]), measure)
    return write(chosen) if measure(chosen) <= budget else [""] * len(groups)
