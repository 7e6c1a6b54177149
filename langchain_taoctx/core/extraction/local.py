"""The default extractor, which calls no language model."""

from pathlib import Path

from langchain_taoctx.core.extraction.prose.reader import read_prose
from langchain_taoctx.core.extraction.structure.reader import read_structure
from langchain_taoctx.core.graph.facts import Fact, Reading
from langchain_taoctx.core.models.files import DEFAULT_MODEL


class LocalExtractor:
    """Reads tool calls and their results, and prose in English and Chinese."""

    def __init__(self, device: str = "auto", model: str | Path = DEFAULT_MODEL) -> None:
        """`model` is used only if it is a folder with a copy of the default model."""
        self._device, self._model = device, model

    def extract(self, reading: Reading) -> list[Fact]:
        facts = [*read_structure(reading), *read_prose(reading, self._device, self._model)]
        return sorted(facts, key=lambda fact: fact.message)
