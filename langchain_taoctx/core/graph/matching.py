"""Whether two labels speak of the same thing, judged by their words alone."""

import functools
import re
from collections.abc import Iterable

from langchain_taoctx.core.graph.nodes import GraphNode
from langchain_taoctx.core.graph.state import GraphState
from langchain_taoctx.core.text.terms import search_terms

Words = frozenset[str]

_OFF = re.compile(
    r"(?i)\b(?:disabl\w+|(?:turn|switch)\w* (?:\S+ ){0,3}off|off$|stop(?:ped)?|no|not|never|without"
    r"|don['’]t)\b|关闭|关掉|禁用|停用|不[用要再开]|别"
)
# Words that tell what was done to a thing, which change as it moves from planned to finished.
_LIGHT = frozenset(
    search_terms(
        """use using add write wrote written implement create make made build built set get got put
        finish complete done fix resolve switch go went keep kept need still now new enable disable
        turn stop instead back via one issue problem bug error stuff thing"""
    )
)
_PLURAL = re.compile(r"(?<=[A-Z]{2})s\b")  # the stemmer leaves "CSVs" as it is
_NAME = re.compile(r"(?<=.)\b[A-Z]\w+|\b\w+[A-Z]\w*|(?<=[^\x00-\x7f]) ?[A-Za-z]\w+", re.ASCII)
_LIGHT_CHINESE = re.compile(
    "使用|采用|改用|改成|换成|实现|完成|添加|增加|修复|解决|已经|问题|开启|启用|打开|关闭|关掉|禁用|停用"
    "|[的了把用]"
)


@functools.lru_cache(maxsize=4_096)
def words_of(text: str) -> Words:
    """The terms that tell one label from another."""
    terms = set(search_terms(_PLURAL.sub("", _LIGHT_CHINESE.sub(" ", text))))
    pairs = {term for term in terms if len(term) > 1 or term.isascii()}
    return frozenset(pairs - _LIGHT or terms or {text.casefold()})


def overlap(one: str, other: str) -> float:
    """The share of the shorter text's words that the longer has too."""
    a, b = words_of(one), words_of(other)
    return len(a & b) / min(len(a), len(b))


def likeness(one: str, other: str) -> float:
    """`overlap`, or 0 for texts that differ in their numbers, as "port 80" and "port 8080" do."""
    a, b = _numbers(one), _numbers(other)
    return 0.0 if a - b and b - a else overlap(one, other)


def are_siblings(one: str, other: str) -> bool:
    """Whether they differ in just one word each, as tests for login and tests for signup do."""
    a, b = words_of(one), words_of(other)
    return len(a - b) == len(b - a) == 1


def is_blamed(node: GraphNode, complaint: str, cure: str) -> bool:
    """Whether a complaint is about what was chosen, and not just about what it was chosen for."""
    chosen = words_of(node.label) - words_of(node.subject or "") - words_of(cure)
    shared = chosen & words_of(complaint)
    return 2 * len(shared) > len(chosen) or bool(shared & names_in(node.label))


def names_in(text: str) -> Words:
    """The terms of its proper names."""
    return frozenset(search_terms(" ".join(_NAME.findall(text))))


def is_negative(text: str) -> bool:
    return bool(_OFF.search(text))


def contradicts(one: str, other: str) -> bool:
    """Whether they set one thing differently: on and off, or to two values."""
    a, b = words_of(one) - _numbers(one), words_of(other) - _numbers(other)
    if not a & b or len(a & b) < 0.66 * len(a | b):
        return False
    return is_negative(one) != is_negative(other) or not likeness(one, other)


def same_subject(one: str | None, other: str | None) -> bool:
    if not one or not other:
        return False
    a, b = words_of(one), words_of(other)
    return len(a & b) >= 0.66 * len(a | b)


def closest(text: str, nodes: Iterable[GraphNode], at_least: float) -> GraphNode | None:
    """The node whose label is most like `text`. Of equals, the first."""
    words = words_of(text)
    scored = [(likeness(text, n.label), -len(words ^ words_of(n.label)), n) for n in nodes]
    score, _, node = max(scored, key=lambda row: row[:2], default=(0.0, 0, None))
    return node if score >= at_least else None


def is_in_thread(state: GraphState, node: GraphNode, thread_id: str | None) -> bool:
    return thread_id in (node.thread_id, state.versions[node.id][-1][0].thread_id)


def _numbers(text: str) -> Words:
    return frozenset(word for word in words_of(text) if word.isdigit())
