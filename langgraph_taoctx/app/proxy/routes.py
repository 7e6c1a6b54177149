"""The proxy as an ASGI application."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.resources import files

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from langchain_taoctx import Memory, TaoctxError
from langchain_taoctx.reply_cache import Replies
from langgraph_taoctx.app.proxy.access import Caller, Gate
from langgraph_taoctx.app.proxy.completions import Completions
from langgraph_taoctx.app.proxy.exchange import Services
from langgraph_taoctx.app.proxy.meter import Meter
from langgraph_taoctx.app.proxy.responses import JsonResponse, handle_error
from langgraph_taoctx.app.proxy.upstream import Upstream, relayed
from langgraph_taoctx.app.proxy.views import Views

_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
# The graph's frame inherits this policy, and its scripts are inline.
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data: blob:; connect-src 'self'; form-action 'none'; frame-ancestors 'none'"
)


def create_app(
    memory: Memory, *, host: str, max_body_bytes: int, cache_ttl: float | None = None
) -> Starlette:
    """`host` is the address that it will be served on. The upstream and the keys are settings."""
    keys = memory.settings.api_keys
    gate = Gate(host, None if keys is None else keys.get_secret_value())
    upstream, meter, page = Upstream(memory.settings), Meter(), _dashboard()
    services = Services(memory, meter, Replies(memory, cache_ttl) if cache_ttl else None)
    completions, views = Completions(services, upstream, max_body_bytes), Views(memory, meter)

    def guarded(
        method: str, path: str, handle: Callable[[Request, Caller], Awaitable[Response]]
    ) -> Route:
        async def endpoint(request: Request) -> Response:
            return await handle(request, gate.admit(request))

        return Route(path, endpoint, methods=[method])

    def view(method: str, path: str, read: Callable[[Request, Caller], Response]) -> Route:
        async def handle(request: Request, caller: Caller) -> Response:
            response = await asyncio.to_thread(read, request, caller)
            response.headers.update(_PRIVATE)
            return response

        return guarded(method, path, handle)

    async def models(request: Request, caller: Caller) -> Response:
        async with upstream.call("/models") as answer:
            if answer.status_code in (404, 405, 501) and (name := memory.settings.model):
                model = {"id": name, "object": "model", "created": 0, "owned_by": "upstream"}
                return JsonResponse({"object": "list", "data": [model]})
            return await relayed(answer)

    async def health(request: Request) -> Response:
        gate.check_host(request)
        return JsonResponse(meter.health())

    async def dashboard(request: Request) -> Response:
        """It holds no data, and asks for a key where one is needed."""
        gate.check_host(request)
        return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY})

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        yield
        await upstream.close()

    routes = [
        Route("/", dashboard),
        Route("/health", health),
        guarded("POST", "/v1/chat/completions", completions.create),
        guarded("GET", "/v1/models", models),
        view("GET", "/v1/memory/resume", views.resume),
        view("GET", "/v1/memory/why", views.why),
        view("GET", "/v1/memory/graph", views.graph),
        view("GET", "/v1/memory/stats", views.stats),
        view("GET", "/v1/memory/preferences", views.preferences),
        view("DELETE", "/v1/memory/preferences/{id}", views.forget_preference),
        view("GET", "/dashboard/users", views.users),
        view("GET", "/dashboard/thread", views.thread),
        view("GET", "/dashboard/graph", views.graph_page),
    ]
    handlers = dict.fromkeys((HTTPException, TaoctxError, Exception), handle_error)
    return Starlette(routes=routes, exception_handlers=handlers, lifespan=lifespan)


def _dashboard() -> str:
    def read(suffix: str) -> str:
        return files(__package__).joinpath(f"dashboard.{suffix}").read_text("utf-8")

    return read("html").replace("/* css */", read("css")).replace("/* js */", read("js"))
