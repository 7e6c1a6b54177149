"""Running one command, and ending it well: one line for a mistake, and quiet for a closed pipe."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from langchain_taoctx.core.errors import TaoctxError, TaoctxWarning, UsageError
from langgraph_taoctx.app.cli.parser import parse

FAILED, MISTAKE = 1, 2
INTERRUPTED, PIPE_CLOSED = 130, 141  # as shells report those signals


def main(argv: Sequence[str] | None = None) -> int:
    """Run `taoctx` with these arguments, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe's default encoding may lack Chinese, and stored text may hold a lone surrogate.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", TaoctxWarning)
            warnings.showwarning = _show_warning
            arguments = parse(sys.argv[1:] if argv is None else argv)
            arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _fail("Interrupted.", INTERRUPTED)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return PIPE_CLOSED
    except TaoctxError as error:
        return _fail(str(error), MISTAKE if isinstance(error, UsageError) else FAILED)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else error, FAILED)
    return 0


def _fail(message: object, status: int) -> int:
    print("taoctx:", *str(message).splitlines(), file=sys.stderr)
    return status


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print("taoctx: warning:", *str(message).splitlines(), file=sys.stderr)
