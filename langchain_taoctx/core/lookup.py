"""What an agent may ask of memory itself: a search, the text behind a reference, and decisions."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage

from langchain_taoctx.core.compression.document import cut_text
from langchain_taoctx.core.errors import UsageError
from langchain_taoctx.core.graph.resume import describe_step
from langchain_taoctx.core.messages.content import Count, reference_of, text_of
from langchain_taoctx.core.messages.injected import MEMORY, is_users
from langchain_taoctx.core.pipeline import Pipeline
from langchain_taoctx.core.request import Request
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.text.gaps import REFERENCE_CHARS
from langchain_taoctx.core.user_graph import Graph, record_decision

_REFERENCE = re.compile(rf"\b[0-9a-f]{{{REFERENCE_CHARS}}}\b")
_FRAME_TOKENS = 70  # the envelope, and the lines that say what this is and how to go on


class Part(NamedTuple):
    """Which part of a text is wanted."""

    query: str | None
    start_line: int
    end_line: int | None
    offset: int


def search_text(
    pipeline: Pipeline, scope: Scope, thread: Sequence[BaseMessage], query: str, budget: int
) -> str:
    """A block of what bears on `query`, from all threads and from what this one has let go of."""
    changes = {"memory_tokens": budget, "max_prompt_tokens": None, "retrieve_min_tokens": 0}
    settings = pipeline.settings.model_copy(
        update={**changes, "strict": True, "brief_answers": False, "preferences": False}
    )
    request = Request([HumanMessage(query)], scope, settings, datetime.now(UTC), 0, pipeline.count)
    # The call that asks this would be its own best match.
    request.query = replace(request.query, present=frozenset(map(text_of, thread[-1:])))
    block, *_ = pipeline.prepare(request).messages
    return "Nothing in memory matches." if is_users(block) else block.text


def expand(
    pipeline: Pipeline,
    scope: Scope,
    thread: Sequence[BaseMessage],
    reference: str,
    wish: Part,
    budget: int,
) -> str:
    """The original of a shortened message, or as much of it as fits, with the way to the rest."""
    text, room = _find(pipeline, scope, thread, reference), budget - _FRAME_TOKENS
    lines, (query, start_line, end_line, offset) = text.split("\n"), wish
    if not 1 <= start_line <= min(len(lines), end_line or len(lines)):
        raise UsageError(f"Give a first and a last line, in order, within lines 1-{len(lines)}.")
    last = min(end_line or len(lines), len(lines))
    wanted = "\n".join(lines[start_line - 1 : last])
    if offset > len(wanted):
        raise UsageError(f"`offset` is past the end: those lines have {len(wanted)} characters.")

    def block(room: int) -> str:
        if query and pipeline.count(wanted) > room:
            padded = "\n" * (start_line - 1) + wanted  # so that marks count lines from the top
            return MEMORY.wrap(
                cut_text(padded, query, room, pipeline.beaver, pipeline.count, describe_gaps=True)[
                    0
                ]
            )
        part = _first_part(wanted[offset:], room, pipeline.count)
        end = start_line + wanted.count("\n", 0, offset + len(part))
        heading, rest = f"Lines {start_line}-{end} of {len(lines)}:", wanted[offset + len(part) :]
        if not rest:
            return MEMORY.wrap(f"{heading}\n{part}")
        column = offset + len(part) - wanted.rfind("\n", 0, offset + len(part)) - 1
        onward = (
            f"start_line={end + 1}" if rest[0] == "\n" else f"start_line={end}, offset={column}"
        )
        return MEMORY.wrap(f"{heading}\n{part}\n[… go on with {onward}]")

    while (excess := pipeline.count(result := block(room)) - budget) > 0 and room > 1:
        room = max(1, room - excess)
    return result


def why_text(
    pipeline: Pipeline, scope: Scope, thread: Sequence[BaseMessage], query: str, budget: int
) -> str:
    """The steps behind a decision, or as many of the latest as fit."""
    across = replace(scope, thread_id=None) if scope.user_id else scope
    graph = Graph(pipeline.archive, across, None, "coding", pipeline.beaver, pipeline.count)
    lines = [describe_step(step) for step in graph.why(query)]
    while lines[1:] and pipeline.count(MEMORY.wrap("\n".join(lines))) > budget:
        del lines[0]
    text = _first_part("\n".join(lines), budget - pipeline.count(MEMORY.wrap(" ")), pipeline.count)
    return MEMORY.wrap(text) if lines else "No decision about that is on record."


def record_text(
    pipeline: Pipeline,
    scope: Scope,
    thread: Sequence[BaseMessage],
    label: str,
    details: tuple[str | None, str | None, str | None],
) -> str:
    """The thread is recorded first, so that the decision belongs to the call that states it."""
    if thread:
        with pipeline.archive.history(scope.owner) as history:
            history.add(thread, scope, datetime.now(UTC), append=False)
        pipeline.extract(scope, strict=False)  # what it replaces may have been said in this turn
    record_decision(pipeline.archive, scope, label, *details, in_turn=bool(thread))
    return "Recorded."


def _find(pipeline: Pipeline, scope: Scope, thread: Sequence[BaseMessage], given: str) -> str:
    """The running thread comes first: its newest steps may not be recorded yet."""
    reference = match[0] if (match := _REFERENCE.search(given.lower())) else None
    for message in reversed(thread):
        if reference_of(message) == reference:
            return text_of(message)
    if reference and scope.has_memory:
        with pipeline.archive.reading(scope.owner) as history:
            for said in reversed(history.index.messages.values()):
                if said.reference == reference and said.turn.project == scope.project_key:
                    return said.text
    raise UsageError(f"No text has the ref {given[:40]!r}. Copy one from a `[… ref …]` mark.")


def _first_part(text: str, budget: int, count: Count) -> str:
    """The longest start of `text` within `budget`, in whole lines where there is one."""
    part = text[: 8 * budget]
    while len(part) > 1 and (tokens := count(part)) > budget:
        part = part[: max(1, len(part) * budget // (tokens + 1))]
    is_whole = text[len(part) : len(part) + 1] in ("", "\n")
    return part if is_whole else part.rpartition("\n")[0] or part
