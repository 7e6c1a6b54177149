"""Input, results, notes and progress. Only results go to standard output."""

import json
import re
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from tqdm import tqdm

from langchain_taoctx.core.errors import UsageError
from langchain_taoctx.core.text.decoding import decode_text, read_text
from langgraph_taoctx.app.cli.parser import STREAM

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def name_of(file: str | None) -> str:
    return "standard input" if file is None or file == STREAM else file


def read(file: str | None) -> str:
    if file is not None and file != STREAM:
        return read_text(Path(file))
    if file is None and sys.stdin.isatty():
        raise UsageError("Name a file, or pipe the text in.")
    return decode_text(sys.stdin.buffer.read(), name_of(file))


def write(file: str, text: str) -> None:
    if file == STREAM:
        print(text)
    else:
        Path(file).write_text(text, "utf-8", "backslashreplace")
        note(f"Wrote {file}.")


def show(arguments: Namespace, data: object, text: str) -> None:
    """Print a result: `data` under `--json`, and otherwise `text`."""
    if arguments.json:
        print(as_json(data))
    elif text:
        # Escape codes in stored text would command a terminal. A pipe gets the exact text.
        print((_CONTROLS.sub("\ufffd", text) if sys.stdout.isatty() else text).removesuffix("\n"))


def as_json(data: object) -> str:
    return json.dumps(data, ensure_ascii=False, indent=2)


def note(text: str) -> None:
    print(text, file=sys.stderr)


def confirm(arguments: Namespace, deletion: str) -> None:
    if arguments.yes:
        return
    if not sys.stdin.isatty():
        raise UsageError(f"This would {deletion}. Add --yes to confirm.")
    print(f"This will {deletion}. Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UsageError("Nothing was deleted.")


@contextmanager
def progress(doing: str, messages: int | None = None) -> Iterator["tqdm[NoReturn]"]:
    """On a terminal, a bar or a clock. It keeps ticking while a model loads."""
    done = threading.Event()
    bar = tqdm(
        desc=doing,
        total=messages,
        unit=" messages",
        bar_format=None if messages else "{desc}... {elapsed}",
        disable=None,
        leave=False,
        delay=1,
        miniters=0,
    )

    def tick() -> None:
        while not done.wait(1):
            bar.update(0)

    ticker = threading.Thread(target=tick, daemon=True)
    with bar:
        ticker.start()
        try:
            yield bar
        finally:
            done.set()
            ticker.join()
