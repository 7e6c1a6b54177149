"""Token counts: tiktoken where its vocabulary can be had, otherwise an estimate that errs high."""

from __future__ import annotations

import functools
import math
import re
import threading
from collections.abc import Callable
from numbers import Integral
from typing import TYPE_CHECKING

from langchain_taoctx.core.arguments import wrong
from langchain_taoctx.core.cache import Cache
from langchain_taoctx.core.errors import warn

if TYPE_CHECKING:
    from tiktoken import Encoding

ENCODING = "o200k_base"
DOWNLOAD_SECONDS = 8.0

# Each match stands for one token of a byte-pair vocabulary. Every branch begins with a plain set
# of characters, so that `re` can pass over it at a glance.
_NO_WORD = "[b-df-hj-np-tv-xz][b-df-hj-np-tv-xz](?=[b-df-hj-np-tv-xz]{2})"  # a hash or a key
_PIECE = re.compile(
    rf"""\ (?: {_NO_WORD} | [A-Za-z][a-z]{{0,7}}+                  # most whole words are one token
            | \[… | \ {{1,7}} | [\u0400-\u04ff]{{2}} | [^\s0-9] | )
      | [0-9][0-9]?+ | {_NO_WORD} | [a-z][a-z]{{0,4}}+
      | [A-Z](?: (?<=[a-z0-9].)(?![a-z]{{2}}) | [a-z]{{1,4}} | [A-Z] | )
      | ['’](?:s|t|m|d|re|ve|ll)\b | \[… | --{{1,7}} | =={{1,7}}
      | [\u0400-\u04ff][\u0400-\u04ff] | .""",
    re.VERBOSE | re.DOTALL,
)
# From CJK upwards each character is a piece, so all of a run but its first need no matching.
_WIDE_RUN = re.compile("{0}(?<={0}{0}){0}*".format("[\u2e80-\U0010ffff]"))
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
# Byte-pair merging slows down sharply on one long run, so runs are counted in slices.
_SLICE = re.compile(r"(?s).{1,2000}(?:(?<=\S)(?=\s)|\Z)|.{2000}")
_loading = threading.Lock()


class TokenCounter:
    """A named `str -> int` function that remembers its counts of long texts."""

    def __init__(self, name: str, count: Callable[[str], int]) -> None:
        self.name = name
        self._count = count
        self._known: Cache[tuple[int, int], int] = Cache(20_000)

    def __call__(self, text: str) -> int:
        if len(text) < 200:
            return self._checked(text) if text else 0
        return self._known.fetch((hash(text), len(text)), lambda: self._checked(text))

    def _checked(self, text: str) -> int:
        tokens: object = self._count(text)
        if not isinstance(tokens, int | Integral) or int(tokens) < 0:
            raise wrong("token_counter", "a function that returns a number of tokens", tokens)
        return int(tokens)


def estimate(text: str) -> int:
    """A count that needs no vocabulary and lies above the real one for prose, code and Chinese."""
    if text.isascii():
        return _PIECE.subn("", text)[1]
    short = _WIDE_RUN.sub("", text)
    pieces = _PIECE.subn("", short)[1] + len(text) - len(short)
    extra_bytes = len(text.encode("utf-8", "surrogatepass")) - len(text)
    return pieces + math.ceil(0.2 * extra_bytes + 1.5 * len(_ASTRAL.findall(text)))


def tiktoken_counter(encoding: Encoding) -> TokenCounter:
    def count(text: str) -> int:
        return sum(len(encoding.encode_ordinary(piece)) for piece in _SLICE.findall(text))

    return TokenCounter(f"tiktoken:{encoding.name}", count)


def check_counter(function: Callable[[str], int] | None) -> TokenCounter | None:
    """The caller's own counter, if there is one."""
    if function is None:
        return None
    if not callable(function):
        raise wrong("token_counter", "a function from a string to its tokens", function)
    return TokenCounter(f"custom:{getattr(function, '__name__', 'counter')}", function)


def default_counter() -> TokenCounter:
    """Chosen once in a process, so that counts never change under a running agent."""
    with _loading:
        return _load_default()


@functools.cache
def _load_default() -> TokenCounter:
    import tiktoken

    outcome: list[Encoding | Exception] = []

    def load() -> None:
        try:
            outcome.append(tiktoken.get_encoding(ENCODING))
        except Exception as error:
            outcome.append(error)

    # tiktoken's download has no timeout, and a daemon thread cannot hold up the exit.
    loader = threading.Thread(target=load, daemon=True, name="taoctx-tiktoken")
    loader.start()
    loader.join(DOWNLOAD_SECONDS)
    result = outcome[0] if outcome else TimeoutError(f"no answer in {DOWNLOAD_SECONDS:g} s")
    if not isinstance(result, Exception):
        return tiktoken_counter(result)
    warn(
        f"tiktoken's {ENCODING} vocabulary could not be loaded ({type(result).__name__}), so "
        "tokens are estimated on the high side. For exact counts, point TIKTOKEN_CACHE_DIR at a "
        "copy of it or pass `token_counter=`."
    )
    return TokenCounter("estimate", estimate)
