"""From the linker's odds to mentions and their links, with a few checks that words settle."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from langchain_taoctx.core.extraction.prose import cues
from langchain_taoctx.core.extraction.prose.mentions import Mention
from langchain_taoctx.core.extraction.prose.network import RELATIONS, load_network
from langchain_taoctx.core.extraction.prose.pairs import see
from langchain_taoctx.core.extraction.prose.phrases import KINDS
from langchain_taoctx.core.extraction.prose.remarks import Remark
from langchain_taoctx.core.graph.matching import contradicts, names_in, words_of
from langchain_taoctx.core.models.cores import on_one_core
from langchain_taoctx.core.text.bm25 import Floats
from langchain_taoctx.core.text.terms import search_terms

_MOST_PHRASES = 200  # the surest; the linker's cost grows with their square
_LIKELY = 0.35
# The kinds that do harm when wrong must be surer, unless the domain is about them.
_BARS = {"goal": 0.5, "dep": 0.5, "fixed": 0.55, "fact": 0.6, "wish": 0.7}
_FAVOURED = {"research": ("fact",), "product": ("fact", "goal")}
_LINKED = {"same": 0.5, "replaces": 0.35, "why": 0.4, "for": 0.4}
_UNLIKE = 0.8  # for two phrases to be one thing though they have no word in common
_BLAMED = 3  # how much likelier a choice is to be replaced just after it was blamed
_SWAPPING = 1.7  # and when the new one is said to be a change
_PARTNERS = {"replaces": "old", "why": "why", "for": "for"}


def mentions_in(remarks: Sequence[Remark], domain: str) -> list[Mention]:
    """Those that the linker believes in. One that it doubts can still be pointed to."""
    placed = [(at, phrase) for at, remark in enumerate(remarks) for phrase in remark.phrases]
    surest = np.argsort([-phrase.scores.max() for _, phrase in placed], kind="stable")
    if not (placed := [placed[n] for n in sorted(surest[:_MOST_PHRASES])]):
        return []
    logits, (*_, last) = on_one_core(lambda: load_network().linker(see(remarks, placed)))
    kinds, links = logits.softmax(1).numpy()[:, 1:], last.softmax(2).numpy()[:, :, 1:]
    turns = np.cumsum([remark.is_user for remark in remarks]).tolist()
    mentions = [
        Mention(remarks[at], turns[at], phrase, KINDS[odds.argmax()], min(float(odds.max()), 0.95))
        for (at, phrase), odds in zip(placed, kinds, strict=True)
    ]
    # A link goes to the surer of two phrases, and is as likely as it was.
    believed = links * kinds.sum(axis=1)
    links = believed * (links.sum(2) / believed.sum(2).clip(1e-9))[:, :, None]
    _link_same(mentions, links[:, 0])
    _link_choices(mentions, links)
    bars = {kind: bar for kind, bar in _BARS.items() if kind not in _FAVOURED.get(domain, ())}
    return [m for m in mentions if m.confidence >= bars.get(m.kind, _LIKELY) and m.counts]


def _link_same(mentions: Sequence[Mention], links: Floats) -> None:
    for n, (mention, odds) in enumerate(zip(mentions, links, strict=True)):
        earlier, belief = _likeliest(mentions[: n + 1], odds[: n + 1])
        said = " ".join(filter(None, (other.words for other in earlier.chain())))
        is_worded = said and mention.words and mention.phrase.family != "fault"
        is_unlike = is_worded and not words_of(said) & words_of(mention.words)
        if option := _by_place(mention, mentions[:n]):
            mention.links["same"] = option
        elif mention.phrase.family == "choice" and mention.is_apart_from(earlier):
            continue
        elif belief >= (_UNLIKE if is_unlike else _LINKED["same"]):
            is_reversal = mention.kind == "use" and contradicts(earlier.words, mention.words)
            mention.links["replaces" if is_reversal else "same"] = earlier
        _correct_pointer(mention, mentions[:n])


def _by_place(mention: Mention, earlier: Sequence[Mention]) -> Mention | None:
    """What "the second one" points to in the latest list that is long enough."""
    place = cues.place_in(mention.remark.words(mention.phrase))
    if place is None or mention.words or mention.phrase.family != "choice":
        return None
    lists: dict[int, list[Mention]] = {}
    for other in earlier:
        is_option = other.kind == "idea" and other.confidence >= _LIKELY and other.words
        if is_option and other.remark is not mention.remark and other.first.remark is other.remark:
            lists.setdefault(id(other.remark), []).extend([other] * (other.first is other))
    for options in reversed(lists.values()):
        if len(options) > max(place, 1):
            return options[place]
    return None


def _correct_pointer(mention: Mention, earlier: Sequence[Mention]) -> None:
    """A pointer like "the cheap one" is easily misread. The reply that names it knows better."""
    option = mention.first
    if mention.kind != "use" or mention.remark.is_user or not mention.words:
        return
    chosen = [m for m in earlier if m.turn == mention.turn and m.kind == "use"]
    nameless = {m.first for m in chosen if m.confidence >= _LIKELY}
    nameless -= {m.first for m in earlier if m.words}
    if option is mention and mention.confidence >= _LIKELY and len(nameless) == 1:
        mention.links["same"] = nameless.pop()
    if option.kind != "idea" or not words_of(option.words) & words_of(mention.words):
        return
    if all(other.first is not option for other in chosen):
        for other in chosen:
            if not other.words and other.first.remark is option.remark:
                other.links["same"] = option


def _link_choices(mentions: Sequence[Mention], links: Floats) -> None:
    blamed = cache(partial(_blamed, mentions))
    for mention, rows in zip(mentions, links, strict=True):
        if mention.phrase.family != "choice":
            continue
        replaces = rows[RELATIONS.index("replaces")]
        replaces[blamed(mention.turn)] *= _BLAMED
        replaces *= _SWAPPING if mention.is_swap else 1
        replaces[[m.first is mention.first for m in mentions]] = 0
        for relation, odds in zip(RELATIONS[:0:-1], rows[:0:-1], strict=True):  # the topic first
            other, belief = _likeliest(mentions, odds)
            found = other if belief >= _LINKED[relation] else _partner(mention, relation, mentions)
            if found and relation == "replaces":
                found = _replaced(found, mention, mentions)
            if found:
                mention.links.setdefault(relation, found)


def _blamed(mentions: Sequence[Mention], turn: int) -> list[bool]:
    """Whether each is of a choice that these two turns give up, or open a complaint with."""
    recent = [m for m in mentions if 0 <= turn - m.turn < 2]
    left = {m.first for m in recent if m.kind == "old"}
    openings = {t for m in recent if m.kind in ("bug", "why") for t in search_terms(m.words)[:1]}
    left |= {
        m.first for m in mentions if m.kind == "use" and openings & {*search_terms(m.words)[:1]}
    }
    return [m.first in left for m in mentions]


def _likeliest(mentions: Sequence[Mention], odds: Floats) -> tuple[Mention, float]:
    """The best mention of the thing that has most of the `odds`, and how much it has."""
    things: dict[Mention, list[int]] = {}
    for n in np.flatnonzero(odds >= min(odds.max(), 0.01)).tolist():
        things.setdefault(mentions[n].first, []).append(n)
    places = max(things.values(), key=lambda places: sum(odds[n] for n in places))
    return mentions[places[odds[places].argmax()]], float(odds[places].sum())


def _partner(mention: Mention, relation: str, mentions: Sequence[Mention]) -> Mention | None:
    """In a sentence with one choice, an old choice, a reason or a topic can only be its own."""
    beside = [m for m in mentions if m.remark is mention.remark and m.sentence == mention.sentence]
    beside = [m for m in beside if m.confidence >= _LIKELY]
    if [m for m in beside if m.kind in ("use", "not")] != [mention]:
        return None
    return next((m for m in beside if m.kind == _PARTNERS[relation]), None)


def _replaced(old: Mention, new: Mention, mentions: Sequence[Mention]) -> Mention | None:
    """One tool may serve several subjects, and a change ends only the choice for its own."""
    if not new.is_apart_from(old):
        return None if _stays(old, new) else old
    if named := _partner(new, "replaces", mentions):
        named.links.pop("same", None)  # the graph finds it by its words and the subject
        return named
    shares_a_word = any(words_of(m.words) & words_of(new.words) for m in old.chain())
    return old if new.is_swap and not shares_a_word else None


def _stays(old: Mention, new: Mention) -> bool:
    """Whether `new` only turns on a setting of `old`, or names the same thing again."""
    said = " ".join(other.words for other in old.chain())
    if cues.tunes(new.words) and not words_of(new.words) & words_of(said):
        return True
    names, words = names_in(new.words), words_of(new.words)
    is_restated = bool(names) and names == names_in(said) and not contradicts(said, new.words)
    return is_restated and (words <= words_of(said) or said.isascii() != new.words.isascii())
