"""The model behind the proxy."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx
from starlette.exceptions import HTTPException
from starlette.responses import Response

from langchain_taoctx.core.errors import UsageError, describe, logger
from langchain_taoctx.core.settings import Settings
from langgraph_taoctx.app.proxy.responses import Json, decode, encode, error_response

_TIMEOUT = httpx.Timeout(600, connect=10)
_RELAYED = ("retry-after", "x-should-retry", "x-request-id", "x-ratelimit-")


class Upstream:
    """No header of a client goes to it, so neither does a client's key."""

    def __init__(self, settings: Settings) -> None:
        self._url = _checked(settings.base_url)
        headers = {"Content-Type": "application/json"}
        if settings.upstream_key and (key := settings.upstream_key.get_secret_value().strip()):
            if not (key.isascii() and key.isprintable()):
                raise UsageError("`upstream_key` must be one line of ASCII characters.")
            headers["Authorization"] = f"Bearer {key}"
        # Each stream holds a connection, and httpx would queue those past the hundredth.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=20)
        self._client = httpx.AsyncClient(headers=headers, timeout=_TIMEOUT, limits=limits)

    @asynccontextmanager
    async def call(self, path: str, body: Json | None = None) -> AsyncIterator[httpx.Response]:
        """A response whose body is yet to be read. Leaving the block hangs up."""
        url = self._url.copy_with(path=self._url.path.rstrip("/") + path)
        method, content = ("GET", None) if body is None else ("POST", encode(body))
        try:
            async with self._client.stream(method, url, content=content) as response:
                yield response
        except httpx.RequestError as error:
            logger.warning("The upstream failed. %s", describe(error))
            status = 504 if isinstance(error, httpx.TimeoutException) else 502
            message = f"The upstream did not answer: {type(error).__name__}."
            raise HTTPException(status, message) from error

    async def close(self) -> None:
        await self._client.aclose()


def relayed_headers(response: httpx.Response) -> dict[str, str]:
    headers = response.headers.items()
    return {name: value for name, value in headers if name.startswith(_RELAYED) and value.isascii()}


async def relayed(response: httpx.Response) -> Response:
    """A JSON response as it came. Anything else, such as a gateway's page, becomes an error."""
    content, headers = await response.aread(), relayed_headers(response)
    if (response.is_success or response.is_error) and decode(content) is not None:
        return Response(content, response.status_code, headers, "application/json")
    message = f"The upstream answered {response.status_code} with: {response.text[:300]}"
    return error_response(response.status_code if response.is_error else 502, message, headers)


def _checked(base_url: str | None) -> httpx.URL:
    if not base_url:
        raise UsageError("Name the upstream with --base-url, or with the `base_url` setting.")
    try:
        if (url := httpx.URL(base_url)).scheme in ("http", "https") and url.host:
            return url
    except httpx.InvalidURL:
        pass
    raise UsageError("`base_url` must be an http or https URL, such as http://localhost:8000/v1.")
