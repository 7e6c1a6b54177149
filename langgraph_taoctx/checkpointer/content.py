"""Bytes that stand for a value's content, to hash it by. They are never stored or read back."""

from typing import Any

import ormsgpack
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.serde.base import SerializerProtocol

_MESSAGES = frozenset({AIMessage, HumanMessage, SystemMessage, ToolMessage})
# Refuse all that would pack like something else, as a UUID does like its string.
_EXACT = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_TUPLE
    | ormsgpack.OPT_PASSTHROUGH_UUID
)


def content_of(value: Any, serde: SerializerProtocol) -> bytes:
    """Any message may have been changed in place, so each step looks at all of them again.

    Packing a plain message's fields is several times faster than serializing it.
    """
    if (kind := type(value)) in _MESSAGES:
        try:
            fields = [kind.__name__, value.__dict__, value.__pydantic_extra__]
            return ormsgpack.packb(fields, option=_EXACT)
        except ormsgpack.MsgpackEncodeError:
            pass
    name, data = serde.dumps_typed(value)
    return b"%s\0%s" % (name.encode(), data)
