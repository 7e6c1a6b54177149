"""What `taoctx serve` adds to a direct call, and whether concurrent streams lose a turn.

The proxy is its own process, with default settings. The upstream is a stand-in for a model.
"""

import asyncio
import json
import sys
import tempfile
from contextlib import contextmanager
from itertools import cycle, islice
from time import perf_counter

import httpx
import numpy as np
from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Route

from langchain_taoctx import Memory
from tests.benchmarks import yardstick
from tests.benchmarks.harness import arguments, data_file, print_table
from tests.proxying import chunk, completion, serving
from tests.servers import HOST, free_port, running

STREAMS = 50


def reply_to(question):
    return f"You asked: {question} I have looked through what you told me, and this is my answer."


async def model(request):
    """It answers at once, unless the body's `together` holds streams until all have begun."""
    body = await request.json()
    text = reply_to(body["messages"][-1]["content"])

    async def events():
        if body.get("together"):
            await request.app.state.barrier.wait()
        for start in range(0, len(text), 4):
            yield chunk(content=text[start : start + 4])
        yield chunk("stop") + b"data: [DONE]\n\n"

    if body.get("stream"):
        return StreamingResponse(events(), media_type="text/event-stream")
    return completion(text)


@contextmanager
def servers(folder):
    app, port = (
        Starlette(routes=[Route("/v1/chat/completions", model, methods=["POST"])]),
        free_port(),
    )
    app.state.barrier = asyncio.Barrier(STREAMS)
    with serving(app) as direct:
        command = [sys.executable, "-m", "langgraph_taoctx.app.cli", "serve", "--memory", folder]
        command += ["--base-url", f"{direct}/v1", "--port", str(port)]
        with running(command, f"http://{HOST}:{port}/health"):
            yield direct, f"http://{HOST}:{port}"


async def ask(client, url, question, **fields):
    """The milliseconds to the first and to the last byte, and the body."""
    body = {"model": "m", "messages": [{"role": "user", "content": question}], **fields}
    started, times, data = perf_counter(), [], b""
    async with client.stream("POST", f"{url}/v1/chat/completions", json=body) as response:
        async for piece in response.raise_for_status().aiter_bytes():
            times.append(1_000 * (perf_counter() - started))
            data += piece
    return times[0], times[-1], data


async def latency(client, direct, proxy, questions, calls):
    """Each question goes directly and then through the proxy, so both meet the same load."""
    rows = []
    for name, fields in (
        ("no user", {}),
        ("no user, streamed", {"stream": True}),
        ("recall and store", {"user": "ada"}),
        ("recall and store, streamed", {"user": "ada", "stream": True}),
    ):
        plain, added = [], []
        for n, question in enumerate(islice(questions, calls + 1)):
            thread = {"session_id": f"{name} {n}"} if "user" in fields else {}
            *without, _ = await ask(client, direct, question, **fields)
            *through, _ = await ask(client, proxy, question, **fields, **thread)
            if n:  # the first one warms up
                plain.append(without[1])
                added.append(np.subtract(through, without))
        figures = [np.median(plain), *np.percentile(added, [50, 95], axis=0).T.flat]
        rows.append((name, *(f"{figure:.1f}" for figure in figures)))
    return rows


async def crowd(client, proxy):
    """Ten users have five streams each. Two of each five share a thread."""
    asked = [
        (f"user{n % 10}", f"thread{n // 10 % 4}", f"What is item {n}?") for n in range(STREAMS)
    ]
    started = perf_counter()
    answers = await asyncio.gather(
        *(
            ask(client, proxy, question, user=user, session_id=thread, stream=True, together=True)
            for user, thread, question in asked
        )
    )
    whole = sum(
        text_of(data) == reply_to(question)
        for (*_, question), (*_, data) in zip(asked, answers, strict=True)
    )
    return asked, whole, perf_counter() - started


def text_of(data):
    chunks = (json.loads(line[5:]) for line in data.splitlines() if line.startswith(b"data: {"))
    return "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)


async def measure(direct, proxy, questions, calls):
    async with httpx.AsyncClient(timeout=600, trust_env=False) as client:
        return await latency(client, direct, proxy, questions, calls), await crowd(client, proxy)


def main():
    options = arguments(__doc__).parse_args()
    history = next(iter(yardstick.locomo(data_file(options, "locomo"))))
    sessions, calls = (history.sessions[:2], 5) if options.quick else (history.sessions, 60)
    questions = cycle(question.text for question in history.questions)
    with tempfile.TemporaryDirectory() as folder:
        with Memory(folder, strict=True) as memory:
            for thread, (at, messages) in enumerate(sessions):
                memory.add(messages, user_id="ada", thread_id=thread, at=at)
            turns = len(memory.turns(user_id="ada"))
        with servers(folder) as urls:
            rows, (asked, whole, seconds) = asyncio.run(measure(*urls, questions, calls))
        with Memory(folder) as memory:  # read back once the proxy has stopped
            stored = [
                (turn.user_id, turn.thread_id, *(message.text for message in turn.messages))
                for user in {user for user, *_ in asked}
                for turn in memory.turns(user_id=user)
            ]
    expected = {(*fields, reply_to(fields[-1])) for fields in asked}
    lost, extra = len(expected - set(stored)), len(stored) - len(expected & set(stored))
    added = (f"added to {byte} byte, {q}" for byte in ("first", "last") for q in ("p50", "p95"))
    title = f"Milliseconds, {calls} calls each, {turns} turns stored"
    print_table(title, ("request", "direct, p50", *added), rows)
    header = ("streams", "whole replies", "lost turns", "extra turns", "seconds")
    print_table("Concurrent streams", header, [(STREAMS, whole, lost, extra, f"{seconds:.1f}")])
    if lost or extra or whole < STREAMS:
        raise SystemExit("A reply or a turn went wrong.")


if __name__ == "__main__":
    main()
