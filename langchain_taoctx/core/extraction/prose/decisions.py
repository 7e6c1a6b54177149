"""The choices that a remark makes or turns down, in its own words or by pointing back."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from langchain_taoctx.core.extraction.prose import cues
from langchain_taoctx.core.extraction.prose.labels import label_of
from langchain_taoctx.core.extraction.prose.offers import option_in, options_of, pointers_in
from langchain_taoctx.core.extraction.prose.phrases import Phrase
from langchain_taoctx.core.extraction.prose.remarks import Remark
from langchain_taoctx.core.graph.facts import Fact
from langchain_taoctx.core.graph.matching import fuller, option_named, words_of
from langchain_taoctx.core.text.terms import is_courtesy

_POINTED = 0.8  # the confidence of a choice by its place in a list
_MENTIONED = 0.5
_OFFHAND = 0.4  # below this, an assistant is only explaining
_FEW_WORDS = 6
_MOST_CLAUSES = 8
_MOST_VAGUE = 2
_NEAR_CHARS = 200
_MOST_COMPLAINTS = 3


@dataclass(frozen=True)
class _Choice:
    phrase: Phrase
    label: str
    options: Sequence[str] = ()  # all that were offered with it
    origin: Remark | None = None  # the earlier remark that gave it words
    place: int | None = None  # in a list that is further back than the reading sees
    answers: Remark | None = None  # the user's, who chose without naming it
    is_vague: bool = False  # a choice only if it names an option that the graph knows


def decisions_in(remark: Remark, past: Sequence[Remark]) -> Iterator[tuple[Fact, Remark | None]]:
    """Each with the remark of `past`, which is latest first, that it took words from."""
    offers = [(earlier, options) for earlier in past if (options := options_of(earlier))]
    pointed = list(_pointed(remark, offers))
    named = [
        _named(remark, phrase, offers)
        for phrase in remark.of("use", "not")
        if not any(c.phrase.start < phrase.end and phrase.start < c.phrase.end for c in pointed)
    ]
    named = [choice for choice in named if _is_news(remark, choice, past)]
    choices = sorted([*pointed, *named], key=lambda choice: choice.phrase.start)
    choices += _answered(remark, past, choices)
    if confirmed := _confirmed(remark, past, choices):
        at = confirmed.phrase
        choices = [c for c in choices if not at.start <= c.phrase.start < at.end] + [confirmed]
    choices += [*_mentioned(remark, past, offers, choices)]
    taken = [
        choice.phrase for choice in choices if choice.phrase.kind == "use" and not choice.is_vague
    ]
    for choice in choices:
        if choice.label:
            fact, origin = _fact(remark, choice, taken), choice.origin
            if fact.status == "active" and (cause := _cause(remark, choice, past, fact)):
                fact.complaint = _complaint(cause, len(cause.text))
                origin = max(origin or cause, cause, key=past.index) if fact.complaint else origin
            yield fact, origin
    if not taken:
        for old in remark.of("old"):
            if label := label_of(remark.words(old)):
                yield _fact(remark, _Choice(old, label), taken), None


def _pointed(remark: Remark, offers: list[tuple[Remark, list[str]]]) -> Iterator[_Choice]:
    lists = [(origin, options) for origin, options in offers if len(options) > 1]
    for start, end, place in pointers_in(remark.text):
        sentence, opening = remark.around(start), remark.text[remark.sentence(start)[0] : start]
        kinds = {p.kind for p in remark.phrases if p.start < end and start < p.end}
        if cues.asks(sentence) or cues.supposes(sentence):
            continue
        is_refused = cues.denies(opening) or (kinds & {"not", "old"} and "use" not in kinds)
        phrase = Phrase("not" if is_refused else "use", start, end, _POINTED)
        is_choice = bool(kinds & {"use", "not", "old"})
        if lists and place < len(lists[0][1]):
            origin, options = lists[0]
            if is_choice or (remark.is_user and not kinds & {"bug", "why"}):
                yield _Choice(phrase, options[place], options, origin)
        elif is_choice or (remark.is_user and cues.switches(sentence)):
            yield _Choice(phrase, remark.text[start:end], place=place)


def _named(remark: Remark, phrase: Phrase, offers: list[tuple[Remark, list[str]]]) -> _Choice:
    label = label_of(remark.words(phrase))
    if dropped := cues.dropped_in(label):
        phrase, label = replace(phrase, kind="not"), dropped
    for origin, options in offers:
        if (place := option_named(label, options)) is not None:
            return _Choice(phrase, fuller(label, options[place]), options, origin)
    return _Choice(phrase, label, is_vague=remark.is_user and cues.refers(remark.words(phrase)))


def _mentioned(
    remark: Remark,
    past: Sequence[Remark],
    offers: list[tuple[Remark, list[str]]],
    made: list[_Choice],
) -> Iterator[_Choice]:
    """A user who names an option in a few plain words, with no verb of choosing, takes it."""
    if not (remark.is_user and past) or any(choice.options for choice in made):
        return
    busy = [*(c.phrase for c in made), *remark.of("bug", "why", "old", "done", "ok", "idea")]
    plain = [
        s
        for s in remark.sentences
        if not cues.asks(t := remark.text[slice(*s)]) and not cues.supposes(t)
    ]
    clauses = [clause for sentence in plain for clause in cues.clauses(remark.text, sentence)]
    vague = []
    for start, end in clauses[:_MOST_CLAUSES]:
        words, phrase = remark.text[start:end], Phrase("use", start, end, _MENTIONED)
        label = label_of(words.rstrip(".!。！"))
        if not label or len(words_of(label)) > _FEW_WORDS or cues.denies(words):
            continue
        if any(other.start < end and start < other.end for other in busy):
            continue
        for origin, options in offers[:1]:
            if origin is past[0] and (place := option_named(label, options)) is not None:
                yield _Choice(phrase, fuller(label, options[place]), options, origin)
                return
        vague.append(_Choice(phrase, label, is_vague=True))
    yield from vague[-_MOST_VAGUE:]


def _is_news(remark: Remark, choice: _Choice, past: Sequence[Remark]) -> bool:
    """Whether words name a choice, and do not just explain or echo the user."""
    is_offer = any(p.start == choice.phrase.start for p in remark.of("idea"))
    if not remark.is_user and is_offer and len(options_of(remark)) > 1:
        return False
    if choice.options:
        return True
    if choice.is_vague or choice.phrase.kind != "use" or remark.of("old", "redone"):
        return True
    words = words_of(choice.label)
    if not remark.is_user and past and past[0].is_user:
        asked = [words_of(label_of(past[0].words(phrase))) for phrase in past[0].of("use")]
        if any(words & other for other in asked):
            return any(other < words for other in asked)  # it is their fuller name
    is_switch = cues.switches(remark.around(choice.phrase.start))
    return remark.is_user or is_switch or choice.phrase.score >= _OFFHAND


def _confirmed(remark: Remark, past: Sequence[Remark], made: list[_Choice]) -> _Choice | None:
    """A user may choose with "the cheap one". The answer's first words then say what that was."""
    if remark.is_user or not past or not (asked := past[0]).is_user or remark.of("old", "redone"):
        return None
    said = [asked.text[slice(*sentence)] for sentence in asked.sentences]
    points = any(cues.refers(s) and not cues.asks(s) and not cues.supposes(s) for s in said)
    opening = [s for s in remark.sentences[:2] if len(words_of(remark.text[slice(*s)])) > 1]
    if not opening or cues.asks(sentence := remark.text[slice(*opening[0])]):
        return None
    phrase = Phrase("use", *opening[0], _POINTED)
    own = [p for p in remark.of("use", "done") if phrase.start <= p.start < phrase.end]
    options = options_of(past[1]) if past[1:] and not past[1].is_user else []
    is_open = asked.of("yes") or (own and not asked.of("use", "no") and not cues.asks(asked.text))
    if (points or is_open) and (place := option_in(sentence, options)) is not None:
        is_named = any(choice.options for choice in made)
        return (
            None if is_named else _Choice(phrase, options[place], options, past[1], answers=asked)
        )
    if not points or options or cues.denies(sentence.partition(",")[0]):
        return None
    clauses = [remark.text[slice(*c)] for c in cues.clauses(remark.text, opening[0])]
    named = [c.label for c in made if phrase.start <= c.phrase.start < phrase.end]
    first = next((c for c in clauses if not is_courtesy(c.strip())), sentence)
    label = next((n for n in named if words_of(n) & words_of(first)), label_of(first.strip("。")))
    return _Choice(phrase, label, origin=asked, answers=asked)


def _cause(remark: Remark, choice: _Choice, past: Sequence[Remark], fact: Fact) -> Remark | None:
    """The user's earlier remark that a choice with no complaint of its own may be the cure for."""
    is_reply = bool(past) and choice.origin is past[0]
    is_cure = fact.replaces == "" or is_reply or choice.answers
    if fact.complaint or not is_cure or _builds_on(remark, choice):
        return None
    return next((earlier for earlier in past[:2] if earlier.is_user), None)


def _builds_on(remark: Remark, choice: _Choice) -> bool:
    first, _ = remark.sentence(choice.phrase.start)
    clauses = cues.clauses(remark.text, (first, choice.phrase.end))[-1:]
    own = " ".join(remark.text[slice(*clause)] for clause in clauses)
    return cues.adds(f"{own} {choice.label}") or cues.tunes(choice.label)


def _complaint(remark: Remark, before: int) -> str | None:
    """What is said against something before a place. It may name the choice that is left."""
    wrongs = [p for p in remark.of("bug", "why") if p.end <= before]
    spans = [(p.start, p.end) for p in wrongs]
    if remark.is_user:
        clauses = [c for s in remark.sentences for c in cues.clauses(remark.text, s)]
        chosen = remark.of("use", "done", "todo", "ask")
        spans = [
            (start, end)
            for start, end in clauses
            if before - 2 * _NEAR_CHARS < start and end <= before
            if not any(p.start < end and start < p.end for p in chosen)
        ] or spans
    labels = dict.fromkeys(label_of(remark.text[slice(*span)].strip("。")) for span in spans)
    said = "; ".join([label for label in labels if label][-_MOST_COMPLAINTS:])
    return said if said and (wrongs or cues.sours(said)) else None


def _answered(remark: Remark, past: Sequence[Remark], made: list[_Choice]) -> list[_Choice]:
    """A yes or a no is about the one idea that the other speaker has just put forward."""
    if not past or past[0].is_user == remark.is_user or not (ideas := past[0].of("idea")):
        return []
    options = options_of(past[0])
    if any(choice.origin is past[0] for choice in made) or len(options) > 2:
        return []
    # "We can afford double, do that" takes the idea whose sentence it repeats words of.
    idea = max(ideas, key=lambda p: len(words_of(remark.text) & words_of(past[0].around(p.start))))
    label = label_of(past[0].words(idea))
    return [
        _Choice(Phrase(kind, reply.start, reply.end, reply.score), label, options, past[0])
        for reply in remark.of("yes", "no")[:1]
        for kind in ["use" if reply.kind == "yes" else "not"]
    ]


def _fact(remark: Remark, choice: _Choice, taken: list[Phrase]) -> Fact:
    phrase, sentence = choice.phrase, remark.around(choice.phrase.start)
    fact = Fact(
        type="decision",
        label=choice.label,
        evidence=sentence,
        status="active" if phrase.kind == "use" else "rejected",
        confidence=min(phrase.score, 0.95),
        subject=cues.subject_of(choice.label),
        reason=_belonging(remark, "why", phrase, taken),
        place=choice.place,
        is_vague=choice.is_vague,
    )
    if phrase.kind == "use":
        fact.options = list(choice.options) if len(choice.options) > 1 else []
        fact.replaces = _belonging(remark, "old", phrase, taken)
        fact.replaces = fact.replaces or _left(remark, choice)
        if not _builds_on(remark, choice):
            fact.complaint = _complaint(remark, phrase.start)
        topics = [p for p in remark.of("topic") if 0 <= phrase.start - p.end < _NEAR_CHARS // 2]
        if topics and not fact.subject and remark.around(topics[-1].start) == sentence:
            topic = re.sub(r"^(?:The|Our|our) ", "the ", label_of(remark.words(topics[-1])))
            # What was redone is often only a part of what the old choice was for.
            fact.subject = None if remark.of("redone") else topic.removeprefix("the ")
            fact.label = (
                f"{fact.label} for {topic}" if topic.isascii() else f"{topic}用 {fact.label}"
            )
    return fact


def _left(remark: Remark, choice: _Choice) -> str | None:
    """Empty if the choice takes the place of one that goes unnamed, unless its offer named it."""
    said, origin = [remark.around(choice.phrase.start)], choice.origin
    if origin and not origin.is_user:
        for idea in origin.of("idea", "use"):
            if words_of(choice.label) & words_of(origin.words(idea)):
                said.append(origin.around(idea.start))
                if old := _belonging(origin, "old", idea, []):
                    return old
    is_redone = any(p.start <= choice.phrase.start < p.end for p in remark.of("redone"))
    asked = None if choice.options else choice.answers
    relents = asked and (cues.relents(asked.text) or asked.of("bug", "why"))
    is_change = is_redone or relents or any(map(cues.switches, said))
    return "" if is_change and not cues.adds(choice.label) else None


def _belonging(remark: Remark, kind: str, phrase: Phrase, taken: list[Phrase]) -> str | None:
    """The words of the nearest phrase of a kind that is not nearer to another choice."""

    def distance(one: Phrase, other: Phrase) -> tuple[bool, int]:
        is_apart = remark.sentence(one.start) != remark.sentence(other.start)
        return is_apart, max(one.start - other.end, other.start - one.end)

    own = [
        other
        for other in remark.of(kind)
        if 0 <= distance(phrase, other)[1] < _NEAR_CHARS
        and all(distance(phrase, other) <= distance(rival, other) for rival in taken)
    ]
    nearest = min(own, key=lambda other: distance(phrase, other), default=None)
    return label_of(remark.words(nearest)) or None if nearest else None
