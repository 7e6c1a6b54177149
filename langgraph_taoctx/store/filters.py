"""Filters on values and conditions on namespaces. Chroma's own would compare inexactly."""

import operator
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any

from langgraph.store.base import ListNamespacesOp, MatchCondition

from langchain_taoctx.core.arguments import wrong
from langgraph_taoctx.store.rows import Namespace

Test = Callable[[Any], bool]

_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def compile_filter(filter: Mapping[str, Any] | None) -> Test:
    """A test of an item's value. A bad filter fails here, even if there is nothing to test."""
    if not isinstance(filter, Mapping | None):
        raise wrong("filter", "a dict", filter)
    tests = [_clause(key, wanted) for key, wanted in (filter or {}).items()]
    return lambda value: all(test(value) for test in tests)


def _clause(key: str, wanted: Any) -> Test:
    if key == "$and" and isinstance(wanted, list):  # how a server adds an auth handler's filter
        tests = [compile_filter(part) for part in wanted]
        return lambda value: all(test(value) for test in tests)
    if key in ("$and", "$or", "$not"):
        raise wrong("filter", "made of field names, or of `$and` with a list", key)
    test = _pattern(wanted)
    return lambda value: test(value.get(key))


def _pattern(wanted: Any) -> Test:
    if isinstance(wanted, list | tuple):
        tests = [_pattern(part) for part in wanted]
        return lambda value: (
            isinstance(value, list)
            and len(value) == len(tests)
            and all(test(part) for test, part in zip(tests, value, strict=True))
        )
    if not isinstance(wanted, Mapping):
        return lambda value: bool(value == wanted)
    if any(str(key).startswith("$") for key in wanted):
        tests = [_comparison(name, operand) for name, operand in wanted.items()]
        return lambda value: all(test(value) for test in tests)
    nested = compile_filter(wanted)
    return lambda value: isinstance(value, dict) and nested(value)


def _comparison(name: str, operand: Any) -> Test:
    if name in ("$eq", "$ne"):
        operand = list(operand) if isinstance(operand, tuple) else operand
        return lambda value: bool(value == operand) == (name == "$eq")
    if name not in _ORDERS:
        raise wrong("filter", f"made of the operators $eq, $ne, {', '.join(_ORDERS)}", name)
    if not isinstance(operand, int | float | str):
        raise wrong(name, "a number or a string", operand)
    compare, bound = _ORDERS[name], _number(operand)

    def test(value: Any) -> bool:
        if bound is not None and (number := _number(value)) is not None:
            return bool(compare(number, bound))
        return isinstance(value, str) and isinstance(operand, str) and compare(value, operand)

    return test


def _number(value: object) -> float | None:
    """Integers stay integers: as floats, 2**53 + 1 would equal 2**53."""
    if isinstance(value, str):
        for kind in (int, float):
            with suppress(ValueError):
                return kind(value)
    return value if isinstance(value, int | float) else None


def fixed_prefix(op: ListNamespacesOp) -> Namespace:
    """The labels that every namespace which `op` asks for begins with."""
    paths = (c.path for c in op.match_conditions or () if c.match_type == "prefix")
    return tuple(takewhile(lambda label: label != "*", next(paths, ())))


def select_namespaces(namespaces: Iterable[Namespace], op: ListNamespacesOp) -> list[Namespace]:
    conditions = op.match_conditions or ()
    chosen = {n[: op.max_depth] for n in namespaces if all(_meets(n, c) for c in conditions)}
    return sorted(chosen)[op.offset : op.offset + op.limit]


def _meets(namespace: Namespace, condition: MatchCondition) -> bool:
    step = 1 if condition.match_type == "prefix" else -1
    pairs = zip(namespace[::step], condition.path[::step], strict=False)
    return len(namespace) >= len(condition.path) and all(want in ("*", got) for got, want in pairs)
