"""Turning whatever LangChain accepts as a prompt into a list of messages."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    BaseMessageChunk,
    ChatMessage,
    MessageLikeRepresentation,
    RemoveMessage,
    convert_to_messages,
    message_chunk_to_message,
)
from langchain_core.messages.tool import invalid_tool_call
from langchain_core.prompt_values import PromptValue

from langchain_taoctx.core.arguments import check_size, wrong
from langchain_taoctx.core.errors import UsageError

Messages = str | BaseMessage | PromptValue | Mapping[str, Any] | Sequence[MessageLikeRepresentation]

_ROLES = frozenset({"user", "human", "assistant", "ai", "system", "developer"})


def read_messages(messages: object) -> list[BaseMessage]:
    """A new list. Message objects are passed through as they are, and never changed."""
    if isinstance(messages, PromptValue):
        messages = messages.to_messages()
    elif isinstance(messages, Mapping):
        messages = messages.get("messages", [messages])
    if isinstance(messages, str | BaseMessage) or _is_pair(messages):
        messages = [messages]
    if not isinstance(messages, Iterable) or isinstance(messages, bytes | Mapping | set):
        raise wrong("messages", "a string, a list of messages or a prompt value", messages)
    return [_read(f"messages[{index}]", item) for index, item in enumerate(messages)]


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and str(value[0]) in _ROLES


def _read(argument: str, item: Any) -> BaseMessage:
    if isinstance(item, BaseMessageChunk):
        item = message_chunk_to_message(item)
    if isinstance(item, ChatMessage) and item.role in _ROLES:
        item = {"role": item.role, "content": item.content, "name": item.name, "id": item.id}
    try:
        message = _from_dict(item) if isinstance(item, Mapping) else convert_to_messages([item])[0]
    except (ValueError, TypeError, KeyError, AttributeError, NotImplementedError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).split("\nFor")[0]
        raise UsageError(f"`{argument}` is not a message: {cause[:300]}") from error
    if isinstance(message, RemoveMessage):
        raise wrong(argument, "a message with content", message)
    check_size(argument, _size(message.content) + _size(getattr(message, "tool_calls", ())))
    return message


def _from_dict(item: Mapping[str, Any]) -> BaseMessage:
    """LangChain's converter, plus the forms that real histories hold and it rejects."""
    if set(item) == {"type", "data"}:  # as `messages_to_dict` writes them
        item = {**item["data"], "type": item["type"]}
    fields = {key: dict(value) if isinstance(value, dict) else value for key, value in item.items()}
    broken = list(fields.pop("invalid_tool_calls", None) or [])
    usage: Any = fields.pop("usage_metadata", None)
    if calls := fields.get("tool_calls"):
        fields.setdefault("content", "")
        fields["tool_calls"] = [call for call in calls if _is_valid(call)]
        broken += [
            invalid_tool_call(
                name=c["function"]["name"], args=c["function"]["arguments"], id=c["id"]
            )
            for c in calls
            if not _is_valid(c)
        ]
    message = convert_to_messages([fields])[0]
    if isinstance(message, AIMessage):
        message.invalid_tool_calls += broken
        message.usage_metadata = usage
    return message


def _is_valid(call: Mapping[str, Any]) -> bool:
    """Models do write arguments that are not a JSON object."""
    arguments = call["function"]["arguments"] if "function" in call else None
    try:
        return not isinstance(arguments, str) or isinstance(
            json.loads(arguments, strict=False), dict
        )
    except ValueError:
        return False


def _size(value: object) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, dict):
        return sum(map(_size, value.values()))
    return sum(map(_size, value)) if isinstance(value, list | tuple) else 0
