"""`/v1/chat/completions`: a reply reaches its end only once its turn is stored."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from functools import partial

import httpx
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Send

from langchain_taoctx.core.scope import Scope
from langgraph_taoctx.app.proxy.access import Caller
from langgraph_taoctx.app.proxy.events import (
    DONE,
    StreamedReply,
    data_of,
    event_of,
    objects,
    split_events,
)
from langgraph_taoctx.app.proxy.exchange import SESSION_HEADER, Exchange, Services, take_scope
from langgraph_taoctx.app.proxy.responses import (
    Abandonable,
    Json,
    JsonResponse,
    decode,
    error_body,
)
from langgraph_taoctx.app.proxy.upstream import Upstream, relayed, relayed_headers

_CHUNK = "chat.completion.chunk"
_UNBUFFERED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class Completions:
    def __init__(self, services: Services, upstream: Upstream, max_body_bytes: int) -> None:
        self._services, self._upstream, self._max_body_bytes = services, upstream, max_body_bytes

    async def create(self, request: Request, caller: Caller) -> Response:
        body = await _read_body(request, self._max_body_bytes)
        scope = caller.scope(take_scope(body, _utf8(request.headers.get(SESSION_HEADER))))
        return Abandonable(partial(self._respond, request, scope, body))

    async def _respond(self, request: Request, scope: Scope, body: Json, send: Send) -> None:
        exchange = await asyncio.to_thread(Exchange, self._services, scope, body)
        if exchange.cached is not None:
            response = await _from_cache(exchange)
        else:
            async with self._upstream.call("/chat/completions", exchange.body) as answer:
                headers = relayed_headers(answer)
                is_json = "json" in answer.headers.get("content-type", "")
                if answer.is_success and exchange.body.get("stream") and not is_json:
                    return await _stream(_events(exchange, answer), headers).stream_response(send)
                response = await _whole(exchange, answer)
        await response(request.scope, request.receive, send)


async def _read_body(request: Request, limit: int) -> Json:
    too_large = HTTPException(413, f"The body is over {limit:,} bytes. See --max-body-mb.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    data = bytearray()
    with suppress(ClientDisconnect):
        async for piece in request.stream():  # a chunked body declares no length
            data += piece
            if len(data) > limit:
                raise too_large
    if (body := decode(bytes(data))) is None:
        raise HTTPException(400, "The body must be a JSON object.")
    return body


def _utf8(header: str | None) -> str | None:
    """Starlette reads headers as Latin-1, and a thread must have one name in header and body."""
    with suppress(UnicodeDecodeError):
        return header and header.encode("latin-1").decode()
    return header


async def _whole(exchange: Exchange, answer: httpx.Response) -> Response:
    completion = decode(await answer.aread()) or {}
    choices = objects(completion.get("choices"))
    if not (answer.is_success and choices and isinstance(choices[0].get("message"), dict)):
        return await relayed(answer)
    completion["taoctx"] = await asyncio.to_thread(exchange.finish, choices[0])
    return JsonResponse(completion, headers=relayed_headers(answer))


def _stream(events: AsyncIterator[bytes], headers: Mapping[str, str]) -> StreamingResponse:
    return StreamingResponse(events, 200, {**headers, **_UNBUFFERED}, "text/event-stream")


async def _events(exchange: Exchange, answer: httpx.Response) -> AsyncIterator[bytes]:
    """Events pass on as they come. Those from the last `finish_reason` on wait for the write."""
    reply, held, is_done = StreamedReply(), list[bytes](), False
    choices = n if isinstance(n := exchange.body.get("n"), int) and n > 0 else 1
    with suppress(httpx.RequestError):  # what has arrived says whether the reply is whole
        async for event in split_events(answer.aiter_bytes()):
            if is_done := data_of(event) == b"[DONE]":
                break
            reply.add(decode(data_of(event)) or {})
            if len(reply.finishes) >= choices:
                held.append(event)
            else:
                yield event
    if reply.failed:
        yield b"".join(held)
    elif held or is_done:
        nothing = [{"index": 0, "delta": {}, "finish_reason": None}]
        last = decode(data_of(held.pop(0))) if held else None
        last = last or {**reply.head, "object": _CHUNK, "choices": nothing}
        last["taoctx"] = await asyncio.to_thread(exchange.finish, reply.choice)
        yield b"".join([event_of(last), *held, DONE])
    else:
        yield event_of(error_body(502, "The upstream's stream ended before the reply did."))


async def _from_cache(exchange: Exchange) -> Response:
    message = {"role": "assistant", "content": exchange.cached}
    choice = {"index": 0, "finish_reason": "stop"}
    completion = {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": exchange.body["model"],
        "choices": [{**choice, "message": message}],
        "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        "taoctx": await asyncio.to_thread(exchange.finish, {**choice, "message": message}),
    }
    if not exchange.body.get("stream"):
        return JsonResponse(completion)
    chunk = {**completion, "object": _CHUNK, "choices": [{**choice, "delta": message}]}
    return Response(event_of(chunk) + DONE, 200, _UNBUFFERED, "text/event-stream")
