"""`taoctx import`: all files are checked, and then what is new in them is remembered."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from langchain_core.messages import BaseMessage

from langchain_taoctx import Memory, UsageError
from langchain_taoctx.core.digest.outline import plural
from langchain_taoctx.core.messages.content import role_of
from langchain_taoctx.core.scope import Scope
from langgraph_taoctx.app.cli.histories import (
    Said,
    Threads,
    continued,
    json_values,
    read_conversations,
)
from langgraph_taoctx.app.cli.opening import location_of
from langgraph_taoctx.app.cli.terminal import name_of, progress, read, show
from langgraph_taoctx.app.cli.upkeep import describe_counts
from langgraph_taoctx.maintenance import import_jsonl

_EXPORTED = ("taoctx", "turn", "tombstone", "facts", "item", "checkpoint_row")
_BATCH_TURNS = 50
_OVERLAP_TURNS = 20  # sent again with each batch, so that `add` can tell a repeat from a retry


def run(arguments: Namespace) -> None:
    texts = {name_of(file): read(file) for file in arguments.files}
    exports = [name for name, text in texts.items() if _is_export(text, name)]
    if not exports:
        _import_threads(arguments, _threads(arguments, texts))
    elif len(texts) == 1:
        _import_export(arguments, texts[exports[0]], exports[0])
    else:
        raise UsageError(f"{exports[0]} is an export. Import it on its own.")


def _is_export(text: str, name: str) -> bool:
    _, first = next(json_values(text, name), (0, None))
    return isinstance(first, dict) and first.get("type") in _EXPORTED


def _import_export(arguments: Namespace, text: str, name: str) -> None:
    flags = {"user": "user_id", "project": "project", "thread": "thread_id", "at": "at"}
    for flag, field in flags.items():
        if (wanted := getattr(arguments, flag)) and any(
            isinstance(line, dict) and line.get("type") == "turn" and line.get(field) != wanted
            for _, line in json_values(text, name)
        ):
            raise UsageError(f"{name} is an export, whose turns keep their own. Drop --{flag}.")
    with TemporaryDirectory() as folder, progress("Importing"):
        copy = Path(folder, "export.jsonl")  # a pipe can be read only once
        copy.write_text(text, "utf-8")
        try:
            counts = import_jsonl(location_of(arguments), copy)
        except UsageError as error:
            raise UsageError(str(error).replace(str(copy), name)) from None
    show(arguments, counts, f"Imported {describe_counts(counts)}.")


def _threads(arguments: Namespace, texts: dict[str, str]) -> Threads:
    threads: Threads = {}
    named_users = set()
    for name, text in texts.items():
        for found, said in read_conversations(text, name):
            named_users.add(found.user_id)
            scope = Scope.of(
                arguments.user or found.user_id,
                arguments.thread or found.thread_id,
                arguments.project or found.project,
            )
            if scope.user_id is None:
                raise UsageError(f"Give --user: {name} does not say whose messages these are.")
            thread = threads.setdefault(scope, [])
            thread += continued(thread, said)
    if arguments.user and len(named_users - {None}) > 1:
        raise UsageError("These messages belong to several users, whom --user would mix. Drop it.")
    return threads


def _import_threads(arguments: Namespace, threads: Threads) -> None:
    changed: set[str] = set()
    total, undated = sum(map(len, threads.values())), arguments.at or datetime.now(UTC)
    with Memory(location_of(arguments)) as memory, progress("Importing", total) as bar:
        for scope, thread in threads.items():
            for messages, at, new in _batches(thread, undated):
                changed.update(memory.add(messages, at=at, **asdict(scope)))
                bar.update(new)
    source = f"{plural(total, 'message')} in {plural(len(threads), 'thread')}"
    text = f"Imported {plural(len(changed), 'new turn')} from {source}."
    show(arguments, {"turns": len(changed), "messages": total, "threads": len(threads)}, text)


def _batches(
    thread: list[Said], undated: datetime
) -> Iterator[tuple[list[BaseMessage], datetime, int]]:
    """Messages to add, the date of those that are new, and their count. `add` takes one date."""
    starts = [n for n, said in enumerate(thread) if not n or role_of(said.message) == "user"]
    dates, at = [], next((said.at for said in thread if said.at), undated)
    for start in starts:
        dates.append(at := thread[start].at or at)
    starts.append(len(thread))
    first = 0
    for end in range(1, len(starts)):
        if end == len(dates) or dates[end] != dates[first] or end - first == _BATCH_TURNS:
            window = thread[starts[max(0, first - _OVERLAP_TURNS)] : starts[end]]
            yield [said.message for said in window], dates[first], starts[end] - starts[first]
            first = end
