"""The commands for one text, which open no memory: `compress` and `digest`."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from langchain_taoctx import compress_prompt
from langchain_taoctx.core.digest.api import digest_text
from langchain_taoctx.core.digest.source import read_file
from langgraph_taoctx.app.cli.terminal import note, progress, read, show


def compress(arguments: Namespace) -> None:
    text, _ = _read(arguments.file)
    ratio = None if arguments.max_tokens else arguments.ratio
    with progress("Compressing"):
        result = compress_prompt(
            text, arguments.query, target_ratio=ratio, max_tokens=arguments.max_tokens
        )
    show(arguments, {**asdict(result), "actual_ratio": result.actual_ratio}, result.compressed_text)
    if not arguments.json:
        note(f"Kept {result.compressed_tokens:,} of {result.original_tokens:,} tokens.")


def digest(arguments: Namespace) -> None:
    text, name = _read(arguments.file)
    with progress("Digesting"):
        result = digest_text(
            text, name=name, max_tokens=arguments.max_tokens, query=arguments.query
        )
    show(arguments, {"digest": result}, result)


def _read(file: str | None) -> tuple[str, str]:
    """The text and its name. Of a regular file, `read_file` can say that it is a PDF, say."""
    if file and (path := Path(file)).is_file():
        return read_file(path), path.name
    return read(file), ""
