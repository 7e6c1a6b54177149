"""Carrying out a compaction plan."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage, HumanMessage

from langchain_taoctx.core.cache import Cache
from langchain_taoctx.core.compaction.notes import NoteWriter
from langchain_taoctx.core.compaction.plan import Plan, whole_from
from langchain_taoctx.core.compaction.steps import Step, map_texts, texts_of
from langchain_taoctx.core.compression.beaver import Beaver
from langchain_taoctx.core.compression.document import cut_text
from langchain_taoctx.core.hashing import fingerprint
from langchain_taoctx.core.messages.content import (
    SOURCE_DIGEST,
    Count,
    blocks_of,
    digest_of,
    message_tokens,
    reference_of,
    text_of,
)
from langchain_taoctx.core.text.identifiers import identifiers
from langchain_taoctx.core.text.question import question_of, question_spans
from langchain_taoctx.core.text.spans import GAP

_CACHED_CHARS = 20_000_000
_RECENT_STEPS = 3  # whose words and calls say what the agent is after
_QUERY_CHARS = 600  # of each of them


class Compactor:
    """It caches text and not messages, so the work of a compaction is done once while ids and
    `cache_control` marks always come from the request at hand."""

    def __init__(self, beaver: Beaver, count: Count, *, references: bool) -> None:
        """With `references`, gap marks name the message, for `expand`."""
        self._references, self._writer = references, NoteWriter(beaver, count)
        self._beaver, self._count = beaver, count
        self._done: Cache[str, list[str]] = Cache(_CACHED_CHARS, lambda t: 100 + sum(map(len, t)))

    def compact(self, steps: Sequence[Step], plan: Plan) -> list[BaseMessage]:
        """The messages of `steps`, with those before `plan.end` within `plan.tokens`."""
        query = _query(steps[: plan.end], plan)
        kept = {n: step.messages for n, step in enumerate(steps) if step.kind == "system"}
        kept |= {n: steps[n].messages for n in range(whole_from(steps, plan), len(steps))}
        if plan.goal is not None:
            kept[plan.goal] = self._shorten(steps[plan.goal], None, plan.goal_tokens)
        if plan.task is not None:
            kept[plan.task] = self._shorten(steps[plan.task], None, plan.task_tokens)
        if plan.newest_tokens:
            kept[plan.end - 1] = self._shorten(steps[plan.end - 1], query, plan.newest_tokens)

        folded = [n for n in range(plan.end) if n not in kept]
        sides = [
            [n for n in folded if n < (plan.task or 0)],
            [n for n in folded if n >= (plan.task or 0)],
        ]
        groups = [[message for n in side for message in steps[n].messages] for side in sides]
        beside = [m for n in sorted(kept) if n < plan.end for m in kept[n]]
        spent = sum(message_tokens(message, self._count) for message in beside)
        originals = [m for n in sorted(kept) if n < plan.end for m in steps[n].messages]
        notes = self._notes(groups, originals, beside, query, plan.tokens - spent)
        for side, group, note in zip(sides, groups, notes, strict=True):
            if note:
                kept[side[-1]] = [_note_message(note, group)]
        return [message for n in sorted(kept) for message in kept[n]]

    def _notes(
        self,
        groups: list[list[BaseMessage]],
        originals: list[BaseMessage],
        beside: list[BaseMessage],
        query: str,
        budget: int,
    ) -> list[str]:
        def write() -> list[str]:
            present = identifiers("\n".join(map(text_of, beside)))
            return self._writer.write(
                groups, originals, query, budget, present, references=self._references
            )

        digests = (
            f"{n}{m.name}{digest_of(m)}"
            for n, group in enumerate([*groups, originals, beside])
            for m in group
        )
        return self._done.fetch(fingerprint("notes", query, budget, *digests), write)

    def _shorten(self, step: Step, query: str | None, budget: int) -> list[BaseMessage]:
        """`step` within `budget`, which is at least its floor. Its short texts stay whole."""
        if step.tokens <= budget:
            return step.messages
        sizes = [self._count(text) for text in texts_of(step.messages)]
        room = budget - (step.tokens - sum(sizes))
        while True:
            cap = _fair_share(sizes, room)
            shortened = [self._cut_message(message, query, cap) for message in step.messages]
            excess = sum(message_tokens(message, self._count) for message in shortened) - budget
            if excess <= 0 or cap <= 0:
                return shortened
            room -= max(excess, room // 20)  # JSON escapes make an argument dearer than its text

    def _cut_message(self, message: BaseMessage, query: str | None, cap: int) -> BaseMessage:
        def cut(text: str) -> str:
            if self._count(text) <= max(cap, self._count(GAP)):
                return text
            reference = reference_of(message) if self._references else None
            key = fingerprint("text", text, query, cap, reference)
            return self._done.fetch(key, lambda: [self._cut_text(text, query, cap, reference)])[0]

        copy = map_texts(message, cut)
        if copy == message:
            return message
        copy.response_metadata = {SOURCE_DIGEST: digest_of(message), **message.response_metadata}
        return copy

    def _cut_text(self, text: str, query: str | None, cap: int, reference: str | None) -> str:
        """Without a `query`, the text is the user's own and holds its question."""
        pinned = question_spans(text) if query is None else []
        query = "\n".join(text[start:end] for start, end in pinned) if query is None else query
        return cut_text(
            text,
            query,
            cap,
            self._beaver,
            self._count,
            pinned=pinned,
            reference=reference,
            describe_gaps=True,
        )[0]


def _query(steps: Sequence[Step], plan: Plan) -> str:
    tasks = (text_of(steps[n].messages[0]) for n in (plan.goal, plan.task) if n is not None)
    asked = "\n".join(
        text if (part := question_of(text)) == text else f"{part}\n{text[:_QUERY_CHARS]}"
        for text in tasks
    )
    recent = [step for step in steps[(plan.task or 0) :] if step.kind == "agent"][-_RECENT_STEPS:]
    said = (step.messages[0] for step in recent)
    return "\n".join([asked, *(text_of(message)[-_QUERY_CHARS:] for message in said)])


def _fair_share(sizes: Sequence[int], room: int) -> int:
    """The largest cap at which `sizes`, each cut down to it, fit in `room`."""
    for done, size in enumerate(sorted(sizes)):
        if (share := room // (len(sizes) - done)) < size:
            return share
        room -= size
    return max(sizes, default=0)


def _note_message(note: str, folded: Sequence[BaseMessage]) -> BaseMessage:
    """The note takes over a `cache_control` mark from the messages that it stands for."""
    blocks = (block for message in folded for block in blocks_of(message))
    marks = [b["cache_control"] for b in blocks if isinstance(b, dict) and "cache_control" in b]
    return HumanMessage(
        [{"type": "text", "text": note, "cache_control": marks[-1]}] if marks else note
    )
