"""A message's prose, cut into passages of a size that the tagger reads at once."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from langchain_core.messages import BaseMessage

from langchain_taoctx.core.extraction.prose.phrases import Phrase
from langchain_taoctx.core.messages.content import block_text, blocks_of, calls_of, role_of
from langchain_taoctx.core.text.segments import split_units
from langchain_taoctx.core.text.spans import Span

# Of a long message only the ends are read: that is where people say what they want or have done.
_HEAD_CHARS = 2_500
_TAIL_CHARS = 1_500
_PASSAGE_BYTES = 500  # bytes track tokens better than characters do, across languages
_PARAGRAPH_CHARS = 150  # a shorter one may be the heading of the next
_SURROGATE = re.compile("[\ud800-\udfff]")
_FENCE = re.compile(r"(?s)```[^\n`]{0,30}\n(.*?)(?:```|\Z)")


@dataclass
class Remark:
    """What one message says. Offsets are into `text`, which is a long message's two ends."""

    text: str
    is_user: bool
    calls_tools: bool
    sentences: list[Span] = field(default_factory=list)
    passages: list[Span] = field(default_factory=list)
    listings: list[str] = field(default_factory=list)  # what stands in code fences
    work: list[Span] = field(default_factory=list)  # the passages that passed the gate
    phrases: list[Phrase] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(end - start for start, end in self.passages)

    @property
    def prose(self) -> str:
        return "\n".join(self.text[start:end] for start, end in self.passages)

    def words(self, phrase: Phrase) -> str:
        return self.text[phrase.start : phrase.end]

    def sentence(self, position: int) -> Span:
        return next((s for s in self.sentences if s[1] > position), (position, position))

    def around(self, position: int) -> str:
        return self.text[slice(*self.sentence(position))]


def remark_of(message: BaseMessage) -> Remark | None:
    """`None` for a message that is not the user's or the assistant's, or has no text."""
    role = role_of(message)
    if role not in ("user", "assistant"):
        return None
    parts = ["\n".join(text for block in blocks_of(message) if (text := block_text(block)))]
    if len(whole := parts[0]) > _HEAD_CHARS + _TAIL_CHARS:
        parts = [whole[:_HEAD_CHARS], whole[-_TAIL_CHARS:]]
        if whole.count("```", 0, -_TAIL_CHARS) % 2:
            parts[1] = "```\n" + parts[1]
    # A fact cannot quote a lone surrogate, so no sentence may span one.
    parts = [_SURROGATE.sub("\n\n", part) for part in parts]
    remark, offset = Remark("".join(parts), role == "user", bool(calls_of(message))), 0
    for part in parts:
        remark.listings += _FENCE.findall(part)
        for start, end in _unfenced(part):
            at = offset + start
            sentences = [(at + first, at + last) for first, last in split_units(part[start:end])]
            remark.sentences += sentences
            remark.passages += _packed(remark.text, sentences)
        offset += len(part)
    return remark if remark.text.strip() else None


def _unfenced(text: str) -> Iterator[Span]:
    edges = [0, *(edge for fence in _FENCE.finditer(text) for edge in fence.span()), len(text)]
    return zip(edges[::2], edges[1::2], strict=True)


def _packed(text: str, sentences: list[Span]) -> list[Span]:
    passages: list[Span] = []
    for start, end in sentences:
        first, last = passages[-1] if passages else (start, start)
        is_closed = last - first > _PARAGRAPH_CHARS and "\n\n" in text[last:start]
        if passages and not is_closed and len(text[first:end].encode()) <= _PASSAGE_BYTES:
            start = passages.pop()[0]
        passages.append((start, end))
    return passages
