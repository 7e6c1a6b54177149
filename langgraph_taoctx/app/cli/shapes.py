"""Telling a conversation from a message, and unwrapping the forms that `Memory.add` does not."""

import reprlib
from collections.abc import Mapping
from typing import Any

from langchain_taoctx.core.errors import UsageError


def messages_in(record: Any) -> list[Any] | None:
    """The messages or conversations that `record` holds, or `None` if it is itself a message."""
    match record:
        case [str(), str()] | {"role": _} | {"type": str(), "data": dict()}:
            return None
        case list():
            return record
        case (
            {"messages": list(inner)}
            | {"values": {"messages": list(inner)}}  # a LangGraph thread
            | {"conversations": list(inner)}
            | {"data": list(inner)}  # a page of one of OpenAI's lists
        ):
            return inner
        case {"mapping": dict(nodes), "current_node": str(last)}:
            return _shown_branch(nodes, last)
    return None


def as_message(record: Any) -> Any:
    """`record` in a form that `add` takes, or `None` for an item that says nothing."""
    match record:
        case [str(role), str(content)]:
            return as_message({"role": role, "content": content})
        case {"choices": [{"message": message}, *_]}:  # a chat completion
            return message
        # The items of OpenAI's Responses API.
        case {"type": "reasoning"}:
            return None
        case {"type": "function_call", "call_id": key, "name": name, "arguments": arguments}:
            function = {"name": name, "arguments": arguments}
            call = {"id": key, "type": "function", "function": function}
            return {"role": "assistant", "tool_calls": [call]}
        case {"type": "function_call_output", "call_id": key, "output": output}:
            return {"role": "tool", "tool_call_id": key, "content": output}
        case {"role": str(role), "content": content}:
            content = [*map(_part, content)] if isinstance(content, list) else content
            return {**record, "role": role.strip().lower(), "content": content}
        case {"role": _} | {"type": _}:
            return record
    raise UsageError(
        f'{reprlib.repr(record)} is neither a message, with "role" and "content", '
        'nor a conversation, with "messages".'
    )


def _part(part: Any) -> Any:
    match part:
        case {"type": "input_text" | "output_text", "text": text}:
            return {"type": "text", "text": text}
    return part


def _shown_branch(nodes: dict[str, Any], last: str) -> list[Any]:
    """ChatGPT exports a tree of edits and retries. This is the text on the way to its end."""
    messages, unseen = [], dict(nodes)
    while isinstance(node := unseen.pop(last, None), Mapping):
        match message := node.get("message") or {}:
            case {"metadata": {"is_visually_hidden_from_conversation": True}}:
                pass
            case {
                "author": {"role": "user" | "assistant" as role},
                "content": {"parts": list(parts)},
            }:
                if text := "\n".join(part for part in parts if isinstance(part, str)).strip():
                    at, key = message.get("create_time"), message.get("id")
                    messages.append({"role": role, "content": text, "at": at, "id": key})
        last = str(node.get("parent"))
    return messages[::-1]
