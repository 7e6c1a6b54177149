"""Checks on a store's operations and settings, made before anything is written."""

import math
import reprlib
from collections.abc import Mapping
from typing import Any

from langgraph.store.base import (
    GetOp,
    InvalidNamespaceError,
    ListNamespacesOp,
    Op,
    PutOp,
    SearchOp,
    validate_op_namespace,
)

from langchain_taoctx import UsageError
from langchain_taoctx.core.arguments import check_count, check_text, wrong
from langgraph_taoctx.store.turns import ROOT, is_reserved

_MAX_DEPTH = 100


def checked(op: Op) -> Op:
    """`op` with its namespace as a tuple and its value as plain JSON data."""
    validate_op_namespace(op)
    match op:
        case GetOp():
            return op._replace(namespace=_namespace(op.namespace), key=str(op.key))
        case PutOp():
            op = op._replace(namespace=_namespace(op.namespace), key=str(op.key))
            return op if op.value is None else _checked_write(op)
        case SearchOp():
            _check_page(op)
            check_text("query", op.query or "")
            return op._replace(namespace_prefix=_namespace(op.namespace_prefix))
        case ListNamespacesOp():
            _check_page(op)
            check_count("max_depth", op.max_depth or 0)
            for condition in op.match_conditions or ():
                _namespace(condition.path)
                if condition.match_type not in ("prefix", "suffix"):
                    raise wrong("match_type", '"prefix" or "suffix"', condition.match_type)
            return op
    raise wrong("ops", "GetOp, PutOp, SearchOp or ListNamespacesOp", op)


def check_keys(argument: str, config: object, known: tuple[str, ...]) -> None:
    if not isinstance(config, Mapping) or not set(config) <= set(known):
        raise wrong(argument, f"a dict with any of the keys {', '.join(known)}", config)


def check_minutes(argument: str, value: object) -> None:
    is_span = isinstance(value, int | float) and 0 <= value < math.inf
    if isinstance(value, bool) or not (is_span or value is None):
        raise wrong(argument, "a number of minutes, or None", value)


def check_fields(argument: str, value: object) -> None:
    if not isinstance(value, list | tuple) or not all(isinstance(path, str) for path in value):
        raise wrong(argument, "a list of field paths", value)


def _checked_write(op: PutOp) -> PutOp:
    if not op.namespace:
        raise InvalidNamespaceError("Namespace cannot be empty.")
    if is_reserved(op.namespace):
        raise UsageError(
            f"Namespaces that begin with {ROOT!r} show the memory, and cannot be written. "
            "Record turns with `store.memory.add`, or choose another namespace."
        )
    if not isinstance(op.value, Mapping):
        raise wrong("value", "a dict", op.value)
    if op.index is not None and op.index is not False:
        check_fields("index", op.index)
    check_minutes("ttl", op.ttl)
    return op._replace(value=_plain(op.value, "value", 0))


def _plain(value: object, path: str, depth: int) -> Any:
    """`json` alone would turn the key 1 into "1" silently, and not say where a bad part is."""
    if depth > _MAX_DEPTH:
        raise UsageError(f"`value` contains itself, or is nested over {_MAX_DEPTH} levels deep.")
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_plain(part, f"{path}[{n}]", depth + 1) for n, part in enumerate(value)]
    if not isinstance(value, Mapping):
        raise wrong(path, "JSON data: a dict, list, string, number, bool or None", value)
    if keys := [key for key in value if not isinstance(key, str)]:
        raise UsageError(f"The keys of `{path}` must be strings, not {reprlib.repr(keys[0])}.")
    return {key: _plain(part, f"{path}[{key!r}]", depth + 1) for key, part in value.items()}


def _namespace(labels: tuple[str, ...]) -> tuple[str, ...]:
    if not isinstance(labels, tuple | list):  # a string would pass as a label for each letter
        raise wrong("namespace", "a tuple of strings", labels)
    return tuple(labels)


def _check_page(op: SearchOp | ListNamespacesOp) -> None:
    check_count("limit", op.limit)
    check_count("offset", op.offset)
