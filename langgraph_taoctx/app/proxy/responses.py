"""JSON responses, errors in OpenAI's shape, and a response that stops when its client leaves."""

import asyncio
import json
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from langchain_taoctx.core.errors import (
    BudgetError,
    TaoctxError,
    UsageError,
    describe,
    logger,
)

Json = dict[str, Any]

_KINDS = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def encode(value: object) -> bytes:
    """As ASCII, since UTF-8 cannot hold the lone surrogates that JSON can."""
    return json.dumps(value, separators=(",", ":")).encode()


def decode(data: bytes) -> Json | None:
    """`None` for all but a JSON object."""
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


class JsonResponse(JSONResponse):
    def render(self, content: Any) -> bytes:
        return encode(content)


def error_body(status: int, message: str, code: str | None = None) -> Json:
    kind = _KINDS.get(status, "invalid_request_error" if status < 500 else "server_error")
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def error_response(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return JsonResponse(error_body(status, message), status, headers)


async def handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return error_response(error.status_code, error.detail, error.headers)
    if isinstance(error, UsageError):
        code = "context_length_exceeded" if isinstance(error, BudgetError) else None
        return JsonResponse(error_body(400, str(error), code), 400)
    logger.error(describe(error))  # it may name folders and servers, which are not for clients
    status = 503 if isinstance(error, TaoctxError) else 500
    return error_response(status, f"The proxy failed with {type(error).__name__}. See its log.")


class Abandonable(Response):
    """Runs `respond`, and cancels it as soon as the client disconnects.

    Starlette may notice a disconnect only when it next sends, and a model can be silent for long.
    """

    def __init__(self, respond: Callable[[Send], Coroutine[Any, Any, None]]) -> None:
        self._respond = respond

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            work.cancel()

        work = asyncio.create_task(self._respond(send))
        watcher = asyncio.create_task(watch())
        try:
            await work
        except asyncio.CancelledError:
            if not watcher.done():
                raise
        finally:
            watcher.cancel()
