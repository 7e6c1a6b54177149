"""OpenAI messages to LangChain's and back, losing nothing that the client sent."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from langchain_taoctx.core.arguments import wrong
from langchain_taoctx.core.errors import UsageError
from langchain_taoctx.core.messages.content import calls_of, role_of
from langchain_taoctx.core.messages.inputs import read_messages
from langgraph_taoctx.app.proxy.responses import Json

_PLACE = "taoctx_place"  # in `response_metadata`, which shortened copies keep


class Transcript:
    """A request's `messages`. What `prepare` leaves alone goes on as the client's own JSON."""

    def __init__(self, raw: object) -> None:
        if not (isinstance(raw, list) and raw and all(isinstance(m, dict) for m in raw)):
            raise wrong("messages", "a list of one or more objects", raw)
        self._raw: list[Json] = raw
        self.messages = read_openai(raw)

    def numbered(self) -> list[BaseMessage]:
        """The messages to prepare, marked so that `write` knows each again."""
        return [
            message.model_copy(update={"response_metadata": {_PLACE: place}})
            for place, message in enumerate(self.messages)
        ]

    def write(self, prepared: Sequence[BaseMessage]) -> list[Json]:
        return [self._write(message) for message in prepared]

    def _write(self, message: BaseMessage) -> Json:
        if (place := message.response_metadata.get(_PLACE)) is None:
            fields: Json = {"role": role_of(message), "content": message.content}
        else:
            fields, given = dict(self._raw[place]), self.messages[place]
            if message.content != given.content:
                fields["content"] = message.content
            if calls_of(message) != calls_of(given):
                fields["tool_calls"] = _changed_calls(fields["tool_calls"], given, message)
        if isinstance(message, ToolMessage):
            fields["tool_call_id"] = message.tool_call_id
        return fields


def read_openai(raw: Sequence[Json]) -> list[BaseMessage]:
    return read_messages([_known_fields(f"messages[{n}]", m) for n, m in enumerate(raw)])


def _known_fields(argument: str, message: Json) -> Json:
    """LangChain would give a meaning of its own to other fields, such as `id` and `type`."""
    fields: Json = {key: message[key] for key in ("role", "name", "tool_call_id") if key in message}
    fields["content"] = message.get("content") or ""
    try:
        if calls := message.get("tool_calls"):
            fields["tool_calls"] = [_as_function_call(call) for call in calls]
    except (TypeError, KeyError, AttributeError):
        raise UsageError(f"`{argument}.tool_calls` must be a list of tool calls.") from None
    return fields


def _as_function_call(call: Json) -> Json:
    function = call.get("function") or call["custom"]
    arguments = function.get("arguments", function.get("input")) or "{}"
    fields = {"name": function["name"], "arguments": arguments}
    return {"id": call.get("id"), "type": "function", "function": fields}


def _changed_calls(raw: Sequence[Json], given: BaseMessage, sent: BaseMessage) -> list[Json]:
    """The client's calls, with their ids made unique and their long arguments shortened."""
    waiting: list[Any] = [*zip(calls_of(given), calls_of(sent), strict=True)]
    calls = []
    for call in raw:
        old, new = waiting.pop([old["id"] for old, _ in waiting].index(call.get("id")))
        calls.append({**call, "id": new["id"]})
        if new["args"] != old["args"]:
            kind, key = ("function", "arguments") if "function" in call else ("custom", "input")
            calls[-1][kind] = {**call[kind], key: json.dumps(new["args"], ensure_ascii=False)}
    return calls
