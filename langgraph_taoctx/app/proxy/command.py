"""The arguments of `taoctx serve`. Only the standard library loads here, so `--help` is instant."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from langchain_taoctx import Memory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--base-url",
        metavar="URL",
        help="the OpenAI-compatible upstream (default: the base_url setting)",
    )
    parser.add_argument(
        "--model",
        metavar="NAME",
        help="the model for requests that name none (default: the model setting)",
    )
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="the address to listen on; any but loopback needs TAOCTX_API_KEYS "
        "(default: %(default)s)",
    )
    parser.add_argument(
        "--port", type=_whole(0, 65_535), default=8700, help="(default: %(default)s)"
    )
    parser.add_argument(
        "--cache-ttl",
        type=_whole(1, 10**9),
        metavar="SECONDS",
        help="answer a user's repeated question from a cache for this long (default: no cache)",
    )
    parser.add_argument(
        "--max-body-mb",
        type=_whole(1, 10_000),
        default=20,
        metavar="MB",
        help="the largest request (default: %(default)s)",
    )


def run(arguments: argparse.Namespace, open_memory: Callable[..., Memory]) -> None:
    """Serve until interrupted. `open_memory` takes settings as keywords."""
    from langchain_taoctx.core.errors import UsageError

    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise UsageError("`taoctx serve` needs an extra: pip install 'langgraph-taoctx[serve]'")

    from langgraph_taoctx.app.proxy.server import serve

    serve(arguments, open_memory)


def _whole(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"give a whole number from {least} to {most:,}")
        return int(text)

    return parse
