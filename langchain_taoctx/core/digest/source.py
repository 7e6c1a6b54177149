"""Telling a path from a text, and refusing what cannot be digested."""

import os
import re
from pathlib import Path

from langchain_taoctx.core.arguments import wrong
from langchain_taoctx.core.errors import UsageError
from langchain_taoctx.core.text.decoding import read_text

MAX_SIZE = 250_000_000  # bytes of a file, characters of a text
_MAX_PATH_CHARS = 1_000

_SUFFIX = r"\.(?:[ct]sv|jsonl?|ndjson|log|txt|md|xlsx?|parquet|pdf|gz|zip)"
_ROOT = r"(?:~?/|\.\.?[/\\]|[a-z]:[/\\]|\\\\)"
# With spaces in it, a string must begin like a path too: "see notes.txt" is a sentence.
_PATH = re.compile(
    rf"(?i){_ROOT}[\w.][^\s,;]*|[^\s,;，。]+{_SUFFIX}|(?:{_ROOT}|[\w.-]+[/\\]).*{_SUFFIX}"
)
_FENCE = re.compile(r"(?s)```\w*(\n.*\n)```\s*")
_SIGNATURES = {
    rb"PK\x03\x04": "an xlsx workbook or another zip archive. Save the sheet as CSV, or unpack it",
    rb"\xd0\xcf\x11\xe0": "an xls workbook or another Office file. Save it as CSV or text",
    rb"\x1f\x8b": "compressed with gzip. Unpack it first",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed. Unpack it first",
    rb"PAR1\x15": "a Parquet file. Export it as CSV",
    rb"SQLite format 3\0": "an SQLite database. Export a table as CSV",
    rb"%PDF-": "a PDF. Extract its text first",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image, a binary file and not text",
}


def named_file(source: object) -> Path | None:
    """The file that `source` stands for, or `None` if it is the content itself."""
    if isinstance(source, os.PathLike):
        return Path(os.path.expanduser(source))  # noqa: PTH111 - pathlib raises on "~nobody"
    if not isinstance(source, str):
        raise wrong("path_or_text", "a path or a string", source)
    if len(source) > _MAX_PATH_CHARS or not (line := source.strip()) or "\n" in line:
        return None
    if re.fullmatch(r"(?:https?|s3|gs|ftp|file)://\S+", line):
        raise UsageError(f"{line} is a URL. Fetch it, and pass its path or its text.")
    path = os.path.expanduser(line)  # noqa: PTH111
    # Unlike pathlib's, this check never raises on a string that cannot be a path.
    return Path(path) if os.path.isfile(path) or _is_path(line) else None  # noqa: PTH113


def _is_path(line: str) -> bool:
    """A bare word such as "docs" is text, even where a folder has that name."""
    is_folder = "/" in line and os.path.isdir(line)  # noqa: PTH112
    return is_folder or bool(_PATH.fullmatch(line))


def read_file(path: Path) -> str:
    try:
        if not path.exists():
            raise UsageError(f"{path} does not exist.")
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Name a file in it.")
        if not path.is_file():  # a pipe or a device may never end
            raise UsageError(f"{path} is not a regular file. Pass its text instead.")
        _check_size(str(path), path.stat().st_size, "bytes")
        with path.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    for signature, cause in _SIGNATURES.items():
        if re.match(signature, start):
            raise UsageError(f"{path} is {cause}.")
    return read_text(path)


def normalize(text: object) -> str:
    """`text` without a byte-order mark or a code fence, and with `\\n` for every line end."""
    if not isinstance(text, str):
        raise wrong("text", "a string", text)
    _check_size("The text", len(text), "characters")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    fenced = _FENCE.fullmatch(text)  # as copied from a chat; line numbers stay as they are
    return fenced[1] if fenced and "\n```" not in fenced[1] else text


def _check_size(name: str, size: int, unit: str) -> None:
    if size > MAX_SIZE:
        raise UsageError(
            f"{name} is too large: {size:,} {unit}, and the limit is {MAX_SIZE:,}. Split it."
        )
