"""The real proxy on loopback, and an upstream whose every byte a test decides."""

import asyncio
import json
import socket
import threading
import time
from contextlib import contextmanager

import httpx
import uvicorn
from openai import OpenAI
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

from langgraph_taoctx.app.proxy.routes import create_app
from tests.servers import HOST

KEYS = {"shop": "shop-key-0123456789", "blog": "blog-key-0123456789"}
API_KEYS = ",".join(f"{name}:{key}" for name, key in KEYS.items())
PATIENCE = 60  # seconds, for what should happen at once


@contextmanager
def serving(app):
    """The URL of `app`, served by uvicorn in a thread."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server((HOST, 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        try:
            yield f"http://{HOST}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(PATIENCE)


class Proxy:
    def __init__(self, memory, url, http):
        self.memory, self.url, self.http = memory, url, http

    def client(self, key="unused"):
        return OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0)

    def post(self, text="Hello.", headers=None, **fields):
        body = {"model": "m", "messages": [{"role": "user", "content": text}], **fields}
        return self.http.post("/v1/chat/completions", content=json.dumps(body), headers=headers)


@contextmanager
def proxy_of(memory, host=HOST, max_body_bytes=2**20, **options):
    """`host` is only what the proxy is told: it listens on loopback whatever that says."""
    with serving(create_app(memory, host=host, max_body_bytes=max_body_bytes, **options)) as url:
        with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as http:
            yield Proxy(memory, url, http)


def bearer(name):
    return {"Authorization": f"Bearer {KEYS[name]}"}


def chunk(finish=None, index=0, **delta):
    choice = {"index": index, "delta": delta, "finish_reason": finish}
    fields = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return f"data: {json.dumps({**fields, 'choices': [choice]}, ensure_ascii=False)}\n\n".encode()


def completion(text, finish="stop"):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}}
    return JSONResponse({"id": "c", "choices": [{**choice, "finish_reason": finish}]})


def stream(*pieces):
    async def send():
        for piece in pieces:
            yield piece
            await asyncio.sleep(0)

    return StreamingResponse(send(), media_type="text/event-stream")


class RawUpstream:
    """Answers with `response`, which is any ASGI application."""

    def __init__(self):
        self.response, self.requests = completion("OK"), []
        self.app = Starlette(routes=[Route("/v1/{path:path}", self._take, methods=["GET", "POST"])])

    async def _take(self, request):
        await request.body()
        self.requests.append(request)
        return self.response


@contextmanager
def raw_upstream():
    upstream = RawUpstream()
    with serving(upstream.app) as url:
        upstream.url = f"{url}/v1"
        yield upstream
