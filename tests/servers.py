"""Servers for tests, all on the loopback interface."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HOST = "127.0.0.1"


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


@contextmanager
def running(command, url, *, timeout=300, **popen):
    """Run `command` until the block ends, which begins once `url` answers with success."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT, **popen)
        try:
            deadline = time.monotonic() + timeout
            while not _answers(url):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    output = log.read().decode(errors="replace")[-4000:]
                    raise RuntimeError(f"{command} did not come up at {url}:\n{output}")
                time.sleep(0.2)
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()
            process.wait()


def _answers(url):
    try:
        return httpx.get(url, timeout=2, trust_env=False).is_success
    except httpx.TransportError:
        return False


def check_request(messages):
    """Raise `ValueError` for OpenAI-format messages that a provider would refuse."""
    if not messages:
        raise ValueError("`messages` is empty")
    seen, waiting = set(), set()
    for n, message in enumerate(messages):
        role, calls = message.get("role"), message.get("tool_calls")
        if role not in ("system", "developer", "user", "assistant", "tool"):
            raise ValueError(f"messages[{n}] has the unknown role {role!r}")
        if message.get("content") is None and not calls:
            raise ValueError(f"messages[{n}] has no content")
        if role == "tool":
            if (answered := message.get("tool_call_id")) not in waiting:
                raise ValueError(f"messages[{n}] answers {answered!r}, which is not an open call")
            waiting.remove(answered)
        elif waiting:
            raise ValueError(f"messages[{n}] comes before the results of {sorted(waiting)}")
        for call in calls or ():
            if not call.get("id") or call["id"] in seen:
                raise ValueError(f"messages[{n}] has a missing or duplicate id {call.get('id')!r}")
            seen.add(call["id"])
            waiting.add(call["id"])
    if waiting:
        raise ValueError(f"the calls {sorted(waiting)} have no results")


@dataclass
class Call:
    id: str
    name: str
    args: dict


class ScriptedServer(ThreadingHTTPServer):
    """A strict OpenAI-compatible server, as a context manager.

    Each valid request gets the next reply of the script: a `str` is text, a list of `Call` is
    tool calls and an `int` is an HTTP error. A request that is invalid or unscripted gets a 400.
    """

    def __init__(self):
        super().__init__((HOST, 0), _Handler)
        self.url = f"http://{HOST}:{self.server_port}/v1"
        self.requests = []  # every body, refused or not
        self.replies = deque()

    def script(self, *replies):
        self.replies.extend(replies)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/v1/chat/completions":
            return self._fail(404, f"there is no {self.path}")
        self.server.requests.append(body)
        try:
            check_request(body.get("messages"))
        except ValueError as error:
            return self._fail(400, str(error))
        if not self.server.replies:
            return self._fail(400, "the script has no more replies")
        reply = self.server.replies.popleft()
        if isinstance(reply, int):
            return self._fail(reply, "a scripted error")

        def completion(kind, **choice):
            head = {"id": f"chatcmpl-{len(self.server.requests)}", "object": kind, "created": 0}
            return json.dumps({**head, "model": body["model"], "choices": [{"index": 0, **choice}]})

        finish = "stop" if isinstance(reply, str) else "tool_calls"
        if not body.get("stream"):
            whole = completion("chat.completion", message=_message(reply), finish_reason=finish)
            return self._send(200, whole)
        chunk = "chat.completion.chunk"
        events = [completion(chunk, delta=delta, finish_reason=None) for delta in _deltas(reply)]
        events += [completion(chunk, delta={}, finish_reason=finish), "[DONE]"]
        self._send(200, "".join(f"data: {event}\n\n" for event in events), "text/event-stream")

    def _fail(self, status, message):
        kind = "invalid_request_error" if status < 500 else "server_error"
        self._send(status, json.dumps({"error": {"message": message, "type": kind}}))

    def _send(self, status, text, content_type="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.send_header("Retry-After-Ms", "1")  # so that a client's retries do not slow the tests
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def _message(reply):
    if isinstance(reply, str):
        return {"role": "assistant", "content": reply}
    calls = [_call(call, json.dumps(call.args)) for call in reply]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def _call(call, arguments):
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _deltas(reply):
    yield {"role": "assistant", "content": ""}
    if isinstance(reply, str):
        yield from ({"content": piece} for piece in _pieces(reply))
        return
    for index, call in enumerate(reply):
        yield {"tool_calls": [{"index": index, **_call(call, "")}]}
        for piece in _pieces(json.dumps(call.args)):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _pieces(text, size=5):
    return [text[start : start + size] for start in range(0, len(text), size)]


@contextmanager
def chroma_server(folder, port=None):
    """The URL and the process of a real `chroma run`."""
    port = port or free_port()
    chroma = Path(sys.executable).with_name("chroma")
    command = [chroma, "run", "--path", folder, "--host", HOST, "--port", str(port)]
    with running(command, f"http://{HOST}:{port}/api/v2/heartbeat") as process:
        yield f"http://{HOST}:{port}", process


@contextmanager
def small_model_server():
    """The URL of a real OpenAI-compatible server for `SMALL_MODEL`."""
    port = free_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", SMALL_MODEL]
    command += ["--host", HOST, "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    env = {**os.environ, "HF_HUB_DISABLE_UPDATE_CHECK": "1", "OMP_NUM_THREADS": "1"}
    with running(command, f"http://{HOST}:{port}/health", env=env):
        yield f"http://{HOST}:{port}/v1"
