"""Running the proxy until it is told to stop."""

import argparse
import logging
import signal
import socket
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from langchain_taoctx import Memory, TaoctxWarning, UsageError
from langchain_taoctx.core.errors import logger
from langchain_taoctx.core.memory import archive_of
from langgraph_taoctx.app.proxy.routes import create_app

_GRACE_SECONDS = 10  # for the streams that are under way


def serve(arguments: argparse.Namespace, open_memory: Callable[..., Memory]) -> None:
    host = arguments.host
    with open_memory(base_url=arguments.base_url, model=arguments.model) as memory:
        limit = arguments.max_body_mb * 2**20
        app = create_app(memory, host=host, max_body_bytes=limit, cache_ttl=arguments.cache_ttl)
        with _listen(host, arguments.port) as listener:
            archive_of(memory).space.check()  # loads the model, so that no request waits for it
            url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
            print(f"Base URL: {url}/v1\nDashboard: {url}/", file=sys.stderr, flush=True)
            logger.addHandler(logging.StreamHandler())
            warnings.simplefilter("ignore", TaoctxWarning)  # the log has each of them
            config = uvicorn.Config(
                app, log_level="warning", ws="none", timeout_graceful_shutdown=_GRACE_SECONDS
            )
            # uvicorn raises its signal again at the end, and SIGTERM would skip closing the memory.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with suppress(KeyboardInterrupt):
                uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (")[0]
        raise UsageError(f"Cannot listen on {host}, port {port}: {reason}.") from None
    # asyncio would leave Nagle's algorithm on for this socket, which delays small events.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
