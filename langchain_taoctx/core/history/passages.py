"""Cutting a message into passages, so that a fact deep in a long one can be found."""

import re

from langchain_taoctx.core.text.segments import split_units
from langchain_taoctx.core.text.spans import Span

PASSAGE_CHARS = 480  # about the 128 tokens that the default embedder reads
_USER_PASSAGES, _SHORT_REPLY = 8, 2
_WIDE = re.compile("[\u2e80-\uffff]")


def split_passages(text: str) -> list[Span]:
    """Runs of whole sentences or lines."""
    limit = PASSAGE_CHARS
    if not text.isascii():  # a Chinese character costs nearly a token
        limit = int(limit / (1 + 1.7 * len(_WIDE.findall(text)) / len(text)))
    passages: list[Span] = []
    for start, end in split_units(text):
        if passages and end - passages[-1][0] <= limit:
            passages[-1] = (passages[-1][0], end)
        else:
            passages.append((start, end))
    return passages


def passages_to_embed(role: str, passages: int) -> list[int]:
    """Embedding is the slow part of a write, and most text is long replies and tool output. Those
    are found by their words, and through the question that they answer."""
    if role == "user":
        return list(range(min(passages, _USER_PASSAGES)))
    return list(range(passages)) if passages <= _SHORT_REPLY else []
