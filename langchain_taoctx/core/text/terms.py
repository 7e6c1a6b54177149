"""Search terms: stemmed words, the parts of identifiers and paths, and CJK pairs."""

import functools
import re
import threading
import unicodedata
from itertools import chain

import Stemmer

_CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0002ffff"
_WORD = re.compile(rf"[^\W{_CJK}]{{1,64}}(?:[./'’-][^\W{_CJK}]{{1,64}}){{0,8}}")
_CJK_RUN = re.compile(f"[{_CJK}]+")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_CONTRACTION = re.compile(r"(?i)['’](?:s|m|d|re|ve|ll)$")
_ORDINAL = re.compile(r"(\d+)(?:st|nd|rd|th)")
_RESTORED = re.compile(r"(?:ie|(?<=b)le?|[eiy]|'.*)$")  # dying: die, durability: durabl

_COURTESY = re.compile(
    r"(?i)(?:\W|hi|hello|hey|there|ok(?:ay)?|thanks?|you|yes|yeah|no|sure|great|good|morning|bye"
    r"|你好|您好|好的|好|谢谢|嗯|是的|再见)*"
)

_STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be because been before being both but
    by can could did do does doing for from had has have having he her here hers him his how i if in
    into is it its just me more most my no nor not of off on once only or other our ours out over
    own please same she should so some such than that the their theirs them then there these they
    this those through to too up us very was we were what when where which while who whom why will
    with would you your yours don't didn't doesn't isn't can't won't""".split()  # noqa: SIM905
)
_STOP_CHARACTERS = frozenset("的了吗呢吧啊是我你他她它们这那什么哪怎在有和与及就都也很个请")
_stemmer = Stemmer.Stemmer("english", 0)
_stemming = threading.Lock()


def search_terms(text: str) -> list[str]:
    """The terms of `text`, with repeats."""
    if text.isascii():
        return list(chain.from_iterable(map(_word_terms, _WORD.findall(text))))
    text = unicodedata.normalize("NFKC", text)
    terms = list(chain.from_iterable(map(_word_terms, _WORD.findall(text))))
    for run in _CJK_RUN.findall(text):
        terms += map(str.__add__, run, run[1:])
        terms += (character for character in run if character not in _STOP_CHARACTERS)
    return terms


def is_cjk(term: str) -> bool:
    """Whether `term` is one of those that a text has wherever it has their characters."""
    return bool(_CJK_RUN.match(term))


def spelling(term: str) -> str:
    """What every word with `term` holds, once case-folded: stemming changes only the ending."""
    return term if is_cjk(term) else _RESTORED.sub("", term) or term[0]


def is_courtesy(text: str) -> bool:
    """Whether `text` only greets, thanks or agrees."""
    return len(text) < 40 and bool(_COURTESY.fullmatch(text))


def names_a_subject(text: str) -> bool:
    """Whether `text` says what it is about, unlike "and the other one?" or "为什么？"."""
    if is_courtesy(text):
        return False
    if _CJK_RUN.search(text):
        return sum(len(term) == 1 or term.isascii() for term in search_terms(text)) > 3
    return len(search_terms(text)) > 1


@functools.lru_cache(maxsize=200_000)
def _word_terms(word: str) -> tuple[str, ...]:
    """`parseUserId` and `src/user.py` are found whole and by each part."""
    word = _CONTRACTION.sub("", word).replace("’", "'")
    lower = word.casefold()
    if lower in _STOP_WORDS:
        return ()
    if ordinal := _ORDINAL.fullmatch(lower):
        return (ordinal[1],)
    parts = [part.casefold() for part in _PART.findall(word)]
    words = [lower] if parts == [lower] else [lower, *(p for p in parts if p not in _STOP_WORDS)]
    with _stemming:
        return tuple(dict.fromkeys(_stemmer.stemWords(words)))
