"""The commands that only read: `search`, `resume`, `why`, `graph` and `stats`."""

import textwrap
from argparse import Namespace
from dataclasses import asdict
from typing import Any

from langchain_taoctx import Hit, UsageError
from langchain_taoctx.core.digest.outline import plural
from langchain_taoctx.core.graph.resume import describe_step, one_line
from langchain_taoctx.core.messages.content import speaker_of, text_of
from langgraph_taoctx.app import summaries
from langgraph_taoctx.app.cli.opening import reading
from langgraph_taoctx.app.cli.parser import STREAM
from langgraph_taoctx.app.cli.terminal import as_json, note, progress, show, write
from langgraph_taoctx.app.pages.graph import graph_page

_MESSAGE_CHARS = 300
_MESSAGES_SHOWN = 6


def search(arguments: Namespace) -> None:
    query = _query(arguments)
    with reading(arguments) as (memory, scope), progress("Searching"):
        hits = memory.search(query, k=arguments.k, **asdict(scope))
        if arguments.html:
            prepared = memory.prepare(
                query, user_id=scope.user_id, project=scope.project, strict=True
            )
    if arguments.html:
        write(arguments.html, prepared.to_html())
    if arguments.html != STREAM:
        show(arguments, summaries.hits_json(hits), "\n\n".join(map(_describe_hit, hits)))


def resume(arguments: Namespace) -> None:
    with reading(arguments) as (memory, scope):
        text = memory.graph(**asdict(scope)).resume(arguments.max_tokens)
    if not text:
        note("There is nothing to resume.")
    show(arguments, {"resume": text}, text)


def why(arguments: Namespace) -> None:
    query = _query(arguments)
    with reading(arguments) as (memory, scope):
        steps = memory.graph(**asdict(scope)).why(query)
    if not steps:
        note(f"No decision about {query!r} is on record.")
    show(arguments, summaries.steps_json(steps), "\n".join(map(describe_step, steps)))


def graph(arguments: Namespace) -> None:
    with reading(arguments) as (memory, scope), progress("Drawing"):
        found = memory.graph(**asdict(scope))
        if arguments.json:
            default, text = STREAM, as_json(summaries.graph_json(found))
        else:
            title = " · ".join(filter(None, (scope.user_id, scope.project, scope.thread_id)))
            default, text = "taoctx-graph.html", graph_page(found, title)
    write(arguments.output or default, text)


def stats(arguments: Namespace) -> None:
    with reading(arguments) as (memory, scope):
        counts = summaries.stats(memory, str(scope.user_id), scope.project)
    show(arguments, counts, _describe_stats(counts))


def _query(arguments: Namespace) -> str:
    if not (query := " ".join(arguments.query).strip()):
        raise UsageError("The query is empty.")
    return query


def _describe_hit(hit: Hit) -> str:
    turn = hit.turn
    lines = [
        one_line(f"{speaker_of(message)}: {text}", _MESSAGE_CHARS)
        for message in turn.messages
        if (text := text_of(message))
    ]
    if len(lines) > _MESSAGES_SHOWN:
        lines[1:-1] = [f"[… {len(lines) - 2} more messages]"]
    heading = f"{hit.score:.2f}  {turn.at.date()}  thread {turn.thread_id}  turn {turn.id}"
    return heading + "\n" + textwrap.indent("\n".join(lines), "  ")


def _describe_stats(counts: dict[str, Any]) -> str:
    threads = counts["threads"]
    total = f"{plural(counts['turns'], 'turn')} in {plural(len(threads), 'thread')}"
    by_thread = [
        f"{t['first_at'][:10]}  {t['last_at'][:10]}  {t['turns']:>6,}  {t['thread_id']}"
        for t in threads
    ]
    by_type = [
        f"{type:<12}" + ", ".join(f"{n:,} {status}" for status, n in statuses.items())
        for type, statuses in counts["nodes"].items()
    ]
    table = ["first       last         turns  thread", *by_thread] if threads else []
    parts = [f"{counts['user_id']}: {total}", "\n".join(table), "\n".join(by_type)]
    return "\n\n".join(filter(None, parts))
