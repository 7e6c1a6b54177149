"""The facts that the prose of a turn states."""

from langchain_taoctx.core.graph.facts import Fact, Reading


def read_prose(reading: Reading, device: str) -> list[Fact]:
    return []
