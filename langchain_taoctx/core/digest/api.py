"""`digest`: tell what kind of file this is, and describe it."""

from collections.abc import Callable
from os import PathLike
from pathlib import PurePath

from langchain_taoctx.core.arguments import check_count, check_text
from langchain_taoctx.core.digest.documents import json_outline, looks_like_json
from langchain_taoctx.core.digest.layout import find_layout
from langchain_taoctx.core.digest.logs import log_outline, looks_like_log
from langchain_taoctx.core.digest.outline import Outline, clip, plural, write
from langchain_taoctx.core.digest.selection import Selector
from langchain_taoctx.core.digest.source import named_file, normalize, read_file
from langchain_taoctx.core.digest.tables import table_outline
from langchain_taoctx.core.errors import UsageError
from langchain_taoctx.core.text.counting import check_counter, default_counter
from langchain_taoctx.core.text.question import question_of
from langchain_taoctx.core.threads import async_twin

DEFAULT_TOKENS = 1_000


def digest(
    path_or_text: str | PathLike[str],
    *,
    max_tokens: int = DEFAULT_TOKENS,
    query: str | None = None,
    token_counter: Callable[[str], int] | None = None,
) -> str:
    """Describe a CSV, TSV, JSON, JSON Lines, log or text file in at most `max_tokens`.

    A `Path` is a file, and so is a string of one short line that names one. Any other string is
    the content itself. For strings from other people use `digest_text`, which opens no file.

        print(digest("orders.csv", max_tokens=500, query="refunds in Lyon"))
    """
    path = named_file(path_or_text)
    text, name = (str(path_or_text), "") if path is None else (read_file(path), path.name)
    return digest_text(
        text, name=name, max_tokens=max_tokens, query=query, token_counter=token_counter
    )


def digest_text(
    text: str,
    *,
    name: str = "",
    max_tokens: int = DEFAULT_TOKENS,
    query: str | None = None,
    token_counter: Callable[[str], int] | None = None,
) -> str:
    """`digest` for content alone. `name` labels it and hints at its kind, and is never opened."""
    budget = check_count("max_tokens", max_tokens, 1)
    query = question_of(check_text("query", "" if query is None else query)).strip()
    name = clip(check_text("name", name), 80) or "the text"
    text = normalize(text)
    count = check_counter(token_counter) or default_counter()
    return write(_outline(text, name, Selector(query, count)), name, budget, count)


def _outline(text: str, name: str, selector: Selector) -> Outline:
    suffix = PurePath(name).suffix.lower()
    if not text or text.isspace():
        return Outline("empty", [], lambda _: "")
    is_table = suffix in {".csv", ".tsv", ".tab", ".psv"}
    if suffix in {".json", ".jsonl", ".ndjson"} or looks_like_json(text):
        try:
            return json_outline(text, name, selector)
        except UsageError:
            if suffix != ".log":  # a log may mix JSON lines with plain ones
                raise
    layout = None if suffix in {".log", ".md"} else find_layout(text, is_table)
    # A log's lines can pass for rows, since many loggers write a comma before the milliseconds.
    if not is_table and not (layout and layout.names) and looks_like_log(text):
        return log_outline(text, selector)
    if layout:
        return table_outline(text, layout, selector)
    lines = plural(text.count("\n") + (not text.endswith("\n")), "line")
    summary = f"text, {lines}, {plural(len(text), 'character')}"
    return Outline(summary, [], lambda budget: selector.passages(text, budget))


adigest = async_twin(digest)
adigest_text = async_twin(digest_text)
