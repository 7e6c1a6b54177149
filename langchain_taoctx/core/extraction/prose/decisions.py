"""The choices that a remark makes or turns down, in its own words or by pointing back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from langchain_taoctx.core.extraction.prose import cues
from langchain_taoctx.core.extraction.prose.labels import label_of
from langchain_taoctx.core.extraction.prose.offers import options_of, pointers_in
from langchain_taoctx.core.extraction.prose.phrases import Phrase
from langchain_taoctx.core.extraction.prose.remarks import Remark
from langchain_taoctx.core.graph.facts import Fact
from langchain_taoctx.core.graph.matching import fuller, option_named, words_of

_POINTED = 0.8  # the confidence of a choice by its place in a list
_MENTIONED = 0.5
_FEW_WORDS = 6
_MOST_CLAUSES = 8
_MOST_VAGUE = 2
_NEAR_CHARS = 200


@dataclass(frozen=True)
class _Choice:
    phrase: Phrase
    label: str
    options: Sequence[str] = ()  # all that were offered with it
    origin: Remark | None = None  # the earlier remark that gave it words
    place: int | None = None  # in a list that is further back than the reading sees
    old: str | None = None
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
    choices = sorted([*pointed, *named], key=lambda choice: choice.phrase.start)
    choices += [*_answered(remark, past, choices), *_swapped(remark)]
    choices += [*_mentioned(remark, past, offers, choices)]
    taken = [
        choice.phrase for choice in choices if choice.phrase.kind == "use" and not choice.is_vague
    ]
    for choice in choices:
        if choice.label:
            yield _fact(remark, choice, taken), choice.origin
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
    if swap := cues.swap_in(label):
        return _Choice(phrase, swap[1], old=swap[0])
    for origin, options in offers:
        if (place := option_named(label, options)) is not None:
            return _Choice(phrase, fuller(label, options[place]), options, origin)
    return _Choice(phrase, label)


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


def _swapped(remark: Remark) -> Iterator[_Choice]:
    """Work that puts one thing in another's place is a decision too."""
    for done in remark.of("done"):
        is_choice = any(p.start < done.end and done.start < p.end for p in remark.of("use"))
        if not is_choice and (swap := cues.swap_in(label_of(remark.words(done)))):
            yield _Choice(replace(done, kind="use"), swap[1], old=swap[0])


def _answered(remark: Remark, past: Sequence[Remark], made: list[_Choice]) -> list[_Choice]:
    """A yes or a no is about the one idea that the other speaker has just put forward."""
    if not past or past[0].is_user == remark.is_user or not (ideas := past[0].of("idea")):
        return []
    options = options_of(past[0])
    if any(choice.origin is past[0] for choice in made) or len(options) > 2:
        return []
    label = label_of(past[0].words(ideas[0]))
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
        fact.replaces = choice.old or _belonging(remark, "old", phrase, taken)
        if fact.replaces is None and cues.switches(sentence) and not cues.adds(choice.label):
            fact.replaces = ""
        if not cues.adds(sentence):
            wrongs = [p for p in remark.of("bug", "why") if p.end <= phrase.start]
            fact.complaint = "; ".join(label_of(remark.words(p)) for p in wrongs[-2:]) or None
    return fact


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
