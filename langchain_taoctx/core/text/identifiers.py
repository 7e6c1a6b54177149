"""Paths, symbols and ids: what an agent cannot guess once it is gone from the prompt."""

import re

_WORD = re.compile(r"[A-Za-z0-9_][\w./@-]{3,200}", re.ASCII)
_NOT_A_WORD = re.compile(r"[_/@]|[a-z][A-Z]|[A-Za-z]-?\d|\d[A-Za-z]|\w\.[A-Za-z]|\d{5}")


def identifiers(text: str) -> set[str]:
    return {
        word for found in _WORD.findall(text) if _NOT_A_WORD.search(word := found.rstrip("./-"))
    }
