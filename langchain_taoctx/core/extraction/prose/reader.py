"""The facts that the prose of a turn states."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from langchain_taoctx.core.extraction.prose import cues
from langchain_taoctx.core.extraction.prose.decisions import decisions_in
from langchain_taoctx.core.extraction.prose.labels import error_in, files_in, label_of
from langchain_taoctx.core.extraction.prose.phrases import Phrase
from langchain_taoctx.core.extraction.prose.remarks import Remark, remark_of
from langchain_taoctx.core.extraction.prose.swaps import respell
from langchain_taoctx.core.graph.facts import Fact, Reading
from langchain_taoctx.core.graph.matching import likeness, words_of
from langchain_taoctx.core.graph.nodes import NodeType, Status

Found = Iterator[tuple[Fact, Remark | None]]  # each with the earlier remark that gave it words

_BARE_VERB = re.compile(r"[A-Za-z]+ed(?: it)?|.{1,2}了")
_PAST = 10
_MOST_FILES = 30
_JOINED_BYTES = 100
_SURE = 0.9
_STATES: dict[str, tuple[NodeType, Status]] = {
    "goal": ("goal", "active"),
    "bug": ("error", "open"),
    "done": ("task", "completed"),
    "doing": ("task", "in_progress"),
    "todo": ("task", "pending"),
    "ask": ("task", "pending"),
    "fixed": ("error", "resolved"),
    "ok": ("error", "resolved"),
    "dep": ("dependency", "active"),
    "fact": ("concept", "active"),
    "wish": ("preference", "active"),
}
# The kinds that do harm when wrong must be surer, unless the domain is about them.
_BARS = {
    "goal": 0.5,
    "dep": 0.5,
    "fact": 0.7,
    "wish": 0.7,
    "ok": 0.5,
    "bug": 0.5,
    "todo": 0.5,
    "done": 0.5,
}
_FAVOURED = {"research": ("fact",), "product": ("fact", "goal"), "ops": ("bug", "ok")}
_ASSERTED = ("done", "use", "old", "fixed", "ok", "did", "yes")  # never in a question or an "if"


def read_prose(reading: Reading, device: str, model: str | Path) -> list[Fact]:
    """Goals, tasks, decisions, errors, files and the rest, in the order of their messages."""
    from langchain_taoctx.core.extraction.prose import features, tagger  # they import torch

    new = {at: remark for at, m in enumerate(reading.messages) if (remark := remark_of(m))}
    if not new:
        return []
    earlier = [remark for message in reading.before[-_PAST:] if (remark := remark_of(message))]
    remarks = [*earlier, *new.values()]
    load = partial(features.load_backbone, device, model)
    tagger.gate(remarks, load)
    tagger.mark(list(new.values()), load)
    if any(remark.work for remark in new.values()):
        tagger.mark(earlier, load)
    for asked, remark in zip([None, *remarks], remarks, strict=False):
        remark.phrases = [p for p in remark.phrases if _counts(remark, p, reading.domain)]
        respell(remark, asked)
    facts = []
    for place, (at, remark) in enumerate(new.items(), len(earlier)):
        past = remarks[max(0, place - _PAST) : place][::-1]
        is_answered = any(not later.is_user for later in remarks[place + 1 :])
        for fact, origin in _facts(remark, past, is_answered) if remark.work else ():
            fact.message, fact.points_back = at, any(origin is other for other in earlier)
            facts.append(fact)
    return facts


def _counts(remark: Remark, phrase: Phrase, domain: str) -> bool:
    if phrase.score < _BARS.get(phrase.kind, 0) and phrase.kind not in _FAVOURED.get(domain, ()):
        return False
    if phrase.kind in ("wish", "goal", "ask") and not remark.is_user:
        return False
    sentence = remark.around(phrase.start)
    if phrase.kind == "bug" and cues.asks_back(sentence):
        return False
    return phrase.kind not in _ASSERTED or not (cues.asks(sentence) or cues.supposes(sentence))


def _facts(remark: Remark, past: Sequence[Remark], is_answered: bool) -> Found:
    """Causes come before their effects, so that each can be linked to what is already there."""
    yield from _stated(remark, "goal")
    yield from _errors(remark, past)
    yield from decisions_in(remark, past)
    # A request that has its answer is either reported as done, or was no more than a question.
    yield from _tasks(remark, past, "done", "doing", "todo", *([] if is_answered else ["ask"]))
    yield from _stated(remark, "fixed", "ok", "dep", "fact", "wish")
    for done in remark.of("done"):
        if name := cues.installed_in(remark.around(done.start)):
            yield _fact(remark, done, name, "dep"), None
    if not remark.calls_tools:  # its calls say better which files matter
        named = [
            (start + at, name)
            for start, end in remark.work
            for at, name in files_in(remark.text[start:end])
        ]
        for at, name in named[:_MOST_FILES]:
            yield Fact(type="file", label=name, evidence=remark.around(at), confidence=0.9), None


def _stated(remark: Remark, *kinds: str) -> Found:
    for phrase in remark.of(*kinds):
        if label := label_of(remark.words(phrase)):
            yield _fact(remark, phrase, label), None


def _errors(remark: Remark, past: Sequence[Remark]) -> Found:
    """A complaint and the log pasted with it are one error."""
    phrases: list[Phrase] = []
    # What answers a complaint is most often its explanation, and no second error.
    explains = not remark.is_user and any(r.of("bug") or r.listings for r in past[:1])
    for phrase in remark.of("bug"):
        if explains and phrase.score < _SURE:
            continue
        if phrases and _continues(remark, phrases[-1], phrase):
            phrase = replace(phrase, start=phrases.pop().start)
        phrases.append(phrase)
    labels = [label_of(cues.unasked(remark.words(p), remark.around(p.start))) for p in phrases]
    facts = [_fact(remark, p, label) for p, label in zip(phrases, labels, strict=True) if label]
    line = next(filter(None, map(error_in, remark.listings)), None) if remark.is_user else None
    if line and (label := label_of(line)):
        if facts:
            facts[0].label = label_of(f"{facts[0].label}: {label}")
        else:
            facts = [
                Fact(type="error", label=label, evidence=line[:500], status="open", confidence=0.7)
            ]
    return ((fact, None) for fact in facts)


def _continues(remark: Remark, one: Phrase, other: Phrase) -> bool:
    """Whether `other` only adds a detail, as in "the queue is stuck, 9k waiting"."""
    is_short = len(remark.text[one.start : other.end].encode()) < _JOINED_BYTES
    joints = (",", "，", "", "and", *(".。" if remark.is_user else ""))
    return is_short and remark.text[one.end : other.start].strip() in joints


def _tasks(remark: Remark, past: Sequence[Remark], *kinds: str) -> Found:
    """A bare "done" or "revoked" takes its words from what the other speaker asked for."""
    origin = past[0] if past and past[0].is_user != remark.is_user else None
    steps = origin.of("ask") or origin.of("idea", "todo") if origin else []
    asked = [label for step in steps if origin and (label := label_of(origin.words(step)))]
    for phrase in remark.of("did")[:1]:
        yield from ((_fact(remark, phrase, label, "done"), origin) for label in asked[:3])
    for phrase in remark.of(*kinds):
        label = label_of(remark.words(phrase))
        fuller = [step for step in asked if len(words_of(label)) < 2 and likeness(label, step) == 1]
        if fuller:
            yield _fact(remark, phrase, fuller[0]), origin
        elif label and not _BARE_VERB.fullmatch(label):
            yield _fact(remark, phrase, label), None


def _fact(remark: Remark, phrase: Phrase, label: str, kind: str | None = None) -> Fact:
    type, status = _STATES[kind or phrase.kind]
    return Fact(
        type=type,
        label=label,
        evidence=remark.around(phrase.start),
        status=status,
        confidence=min(phrase.score, 0.95),
        subject=cues.matter_of(label) if type == "preference" else None,
        is_vague=phrase.kind == "ok",
    )
