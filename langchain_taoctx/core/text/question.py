"""Finding the question in a message that also holds a pasted document."""

from langchain_taoctx.core.text.segments import split_units
from langchain_taoctx.core.text.spans import Span

_EDGE_CHARS = 500


def question_spans(text: str) -> list[Span]:
    """People ask before or after what they paste: the ends with a question mark, or else both."""
    head, offset = text[: 2 * _EDGE_CHARS], max(0, len(text) - 2 * _EDGE_CHARS)
    first = split_units(head)
    last = [(offset + start, offset + end) for start, end in split_units(text[offset:])]
    if not first or not last:
        return []
    line_start, line_end = text.rfind("\n", 0, last[-1][0]) + 1, text.find("\n", first[0][1])
    opening = (first[0][0], line_end) if 0 <= line_end <= _EDGE_CHARS else first[0]
    closing = (line_start, last[-1][1]) if last[-1][1] - line_start <= _EDGE_CHARS else last[-1]
    ends = sorted({opening, closing})
    asking = [end for end in ends if set("?？") & set(text[slice(*end)])]
    return asking or ends


def question_of(text: str) -> str:
    """`text` if it is short, and otherwise the part of it that asks."""
    if len(text) <= 2 * _EDGE_CHARS:
        return text
    return "\n".join(text[start:end] for start, end in question_spans(text))
