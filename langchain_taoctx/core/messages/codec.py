"""Messages as JSON, for storage."""

import base64
from typing import Any

from langchain_core.messages import BaseMessage, messages_from_dict
from pydantic import BaseModel


def dump_message(message: BaseMessage) -> dict[str, Any]:
    """The message's fields, less the empty ones. What JSON cannot hold becomes text."""
    fields = {
        key: value
        for key, value in message
        if key == "content" or not (value is None or (isinstance(value, dict | list) and not value))
    }
    return {key: _plain(value) for key, value in fields.items()}


def load_message(fields: dict[str, Any]) -> BaseMessage:
    return messages_from_dict([{"type": fields["type"], "data": fields}])[0]


def _plain(value: object, depth: int = 0) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if depth < 100:  # an artifact may refer to itself
        if isinstance(value, BaseModel):
            value = dict(value)
        if isinstance(value, dict):
            return {str(key): _plain(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple | set):
            return [_plain(item, depth + 1) for item in value]
    return str(value)
