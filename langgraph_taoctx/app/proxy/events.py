"""Server-sent events, and the reply that a stream of them adds up to."""

import re
from collections.abc import AsyncIterable, AsyncIterator
from dataclasses import dataclass, field
from typing import Any

from langgraph_taoctx.app.proxy.responses import Json, encode

DONE = b"data: [DONE]\n\n"
_END = re.compile(rb"\r?\n\r?\n")


async def split_events(stream: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Whole events. httpx's `aiter_lines` would also split at a U+2028 in a reply's text."""
    rest = b""
    async for data in stream:
        *events, rest = _END.split(rest + data)
        for event in events:
            yield event + b"\n\n"
    if rest.strip():
        yield rest.rstrip() + b"\n\n"


def data_of(event: bytes) -> bytes:
    return b"\n".join(line[5:].strip() for line in event.splitlines() if line.startswith(b"data:"))


def event_of(chunk: Json) -> bytes:
    return b"data: " + encode(chunk) + b"\n\n"


def objects(value: object) -> list[Json]:
    """The objects in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


@dataclass
class StreamedReply:
    """The first choice of a stream, put together."""

    head: Json = field(default_factory=dict)  # the id, time and model of the chunks
    finishes: dict[Any, str] = field(default_factory=dict)  # the reason, by choice
    failed: bool = False
    _text: list[str] = field(default_factory=list)
    _calls: list[Json] = field(default_factory=list)
    _open: dict[Any, Json] = field(default_factory=dict)  # the latest call at each index

    def add(self, chunk: Json) -> None:
        self.failed |= bool(chunk.get("error"))
        self.head |= {key: chunk[key] for key in ("id", "created", "model") if chunk.get(key)}
        for choice in objects(chunk.get("choices")):
            index, delta = choice.get("index") or 0, choice.get("delta")
            if reason := choice.get("finish_reason"):
                self.finishes[index] = reason
            if index == 0 and isinstance(delta, dict):
                self._text.append(_text_of(delta.get("content")))
                for piece in objects(delta.get("tool_calls")):
                    self._add_to_call(piece)

    @property
    def choice(self) -> Json:
        """As a response that is not streamed would have it."""
        message: Json = {"role": "assistant", "content": "".join(self._text)}
        if self._calls:
            message["tool_calls"] = self._calls
        return {"index": 0, "message": message, "finish_reason": self.finishes.get(0)}

    def _add_to_call(self, piece: Json) -> None:
        """Some servers give all calls one index, or none, so a new id begins a new call too."""
        call = self._open.get(piece.get("index"))
        if call is None or (piece.get("id") or call["id"]) != call["id"]:
            call = {"id": piece.get("id"), "function": {"name": "", "arguments": ""}}
            self._open[piece.get("index")] = call
            self._calls.append(call)
        more, function = piece.get("function") or piece.get("custom") or {}, call["function"]
        function["name"] = function["name"] or more.get("name") or ""
        function["arguments"] += _text_of(more.get("arguments") or more.get("input"))


def _text_of(content: object) -> str:
    if isinstance(content, str):
        return content
    return "".join(_text_of(block.get("text")) for block in objects(content))
