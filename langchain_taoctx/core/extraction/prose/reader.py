"""The facts that the prose of a turn states."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from langchain_taoctx.core.extraction.prose.labels import files_in
from langchain_taoctx.core.extraction.prose.remarks import Remark, remark_of
from langchain_taoctx.core.extraction.structure.failures import reported_errors
from langchain_taoctx.core.graph.facts import Fact, Reading
from langchain_taoctx.core.text.terms import search_terms

_TONE_SETTERS = 2  # the earlier messages that the gate heeds
_MOST_FILES = 30


def read_prose(reading: Reading, device: str, model: str | Path) -> list[Fact]:
    """Goals, tasks, decisions, errors, files and the rest, in the order of their messages."""
    # These import torch.
    from langchain_taoctx.core.extraction.prose import features, linking, statements, tagger

    new = {at: remark for at, m in enumerate(reading.messages) if (remark := remark_of(m))}
    if not new:
        return []
    load = partial(features.load_backbone, device, model)
    latest = [*filter(None, map(remark_of, reading.before[-_TONE_SETTERS:]))]
    tagger.gate([*latest, *new.values()], load)
    if not any(remark.work for remark in new.values()):
        return []
    earlier = [*filter(None, map(remark_of, reading.before))]
    tagger.gate(earlier, load)
    tagger.mark([*new.values()], load)
    tagger.mark(earlier, load)
    remarks = [*earlier, *new.values()]
    found = linking.mentions_in(remarks, reading.domain)
    facts, stated = [], statements.Statements()
    for n, (at, remark) in enumerate(zip([None] * len(earlier) + [*new], remarks, strict=True)):
        is_answered = any(not later.is_user for later in remarks[n + 1 :])
        own = [*stated.of(remark, [m for m in found if m.remark is remark], is_answered)]
        if at is not None:
            traced = reported_errors(remark.text) if remark.is_user else []  # structure has these
            own = [f for f in own if f.type != "error" or not any(f.label in t for t in traced)]
            for fact in [*own, *_files(remark)]:
                fact.message, fact.points_back = at, _borrows(fact, [*new.values()])
                facts.append(fact)
    return facts


def _files(remark: Remark) -> Iterator[Fact]:
    if not remark.calls_tools:  # its calls say better which files matter
        named = [
            (start + at, name)
            for start, end in remark.work
            for at, name in files_in(remark.text[start:end])
        ]
        for at, name in named[:_MOST_FILES]:
            yield Fact(type="file", label=name, evidence=remark.around(at), confidence=0.9)


def _borrows(fact: Fact, remarks: list[Remark]) -> bool:
    """Whether it has words that only an earlier message holds."""
    said = "\n".join(remark.text for remark in remarks)
    words = search_terms(" ".join(filter(None, (fact.label, fact.reason, fact.replaces))))
    return not set(search_terms(said)).issuperset(words)
