"""The commands that look after a memory: `forget`, `export`, `purge` and `repair`."""

import shutil
import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from langchain_taoctx import Memory, UsageError
from langchain_taoctx.core.digest.outline import plural
from langchain_taoctx.core.storage.connection import connection_to, embedded
from langgraph_taoctx import maintenance
from langgraph_taoctx.app.cli.opening import existing_location
from langgraph_taoctx.app.cli.parser import STREAM
from langgraph_taoctx.app.cli.terminal import confirm, note, progress, show


def forget(arguments: Namespace) -> None:
    if not (arguments.user or arguments.thread):
        raise UsageError("Give --user, or --thread alone for a thread that had no user.")
    flags = {"user": "user_id", "project": "project", "thread": "thread_id", "turn": "turn_id"}
    given = {flag: name for flag in flags if (name := getattr(arguments, flag))}
    chosen = ", ".join(f"{flag} {name!r}" for flag, name in given.items())
    location = existing_location(arguments)
    confirm(arguments, f"forget everything of {chosen}")
    with Memory(location) as memory, progress("Forgetting"):
        count = memory.forget(**{flags[flag]: name for flag, name in given.items()})
    if not count:  # a mistyped name must not pass for a deletion
        hint = "" if arguments.user else " If the thread has a user, give --user too."
        raise UsageError(f"There are no turns of {chosen}.{hint}")
    text = f"Forgot {plural(count, 'turn')}. `taoctx purge` erases what is left in the files."
    show(arguments, {"turns": count}, text)


def export(arguments: Namespace) -> None:
    location, output = existing_location(arguments), Path(arguments.output)
    if arguments.output == STREAM:
        with TemporaryDirectory() as folder:
            _export(location, path := Path(folder, "export.jsonl"), arguments.user)
            with path.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
    elif output.exists() and not output.is_file():  # an export would take its place
        raise UsageError(f"{output} is not a regular file. Leave out --output, and use a pipe.")
    else:
        counts = _export(location, output, arguments.user)
        show(arguments, counts, f"Exported {describe_counts(counts)} to {output}.")


def purge(arguments: Namespace) -> None:
    folder = _folder(arguments)
    confirm(arguments, f"erase for good what was forgotten or deleted in {folder}")
    before = _size(folder)
    with progress("Purging"):
        maintenance.purge(folder)
    after = _size(folder)
    text = f"Purged {folder}: {before / 1e6:,.1f} MB before, {after / 1e6:,.1f} MB now."
    show(arguments, {"bytes_before": before, "bytes_after": after}, text)


def repair(arguments: Namespace) -> None:
    folder = _folder(arguments)
    with progress("Repairing"):
        maintenance.repair(folder)
    show(arguments, {"repaired": str(folder)}, f"Reset the indexes of {folder}. Its file is sound.")


def describe_counts(counts: dict[str, int]) -> str:
    shown = {kind: count for kind, count in counts.items() if count or kind == "turns"}
    return ", ".join(plural(count, kind.removesuffix("s")) for kind, count in shown.items())


def _export(location: str, path: Path, user: str | None) -> dict[str, int]:
    with progress("Exporting"):
        counts = maintenance.export_jsonl(location, path, user_id=user)
    if user and not counts["turns"]:
        note(f"There are no turns of user {user!r}.")
    return counts


def _folder(arguments: Namespace) -> Path:
    return embedded(connection_to(existing_location(arguments))).folder.path


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
