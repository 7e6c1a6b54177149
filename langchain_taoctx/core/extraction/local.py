"""The default extractor, which calls no language model."""

from langchain_taoctx.core.extraction.prose.reader import read_prose
from langchain_taoctx.core.extraction.structure.reader import read_structure
from langchain_taoctx.core.graph.facts import Fact, Reading


class LocalExtractor:
    """Reads tool calls and their results, and prose in English and Chinese."""

    def __init__(self, device: str = "auto") -> None:
        self._device = device

    def extract(self, reading: Reading) -> list[Fact]:
        facts = [*read_structure(reading), *read_prose(reading, self._device)]
        return sorted(facts, key=lambda fact: fact.message)
