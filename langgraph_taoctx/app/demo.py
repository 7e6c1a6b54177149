"""A month of work goes into memory, and a new thread asks about it.

    python -m langgraph_taoctx.app.demo

It needs no API key. With the settings `base_url` and `model`, it also asks that model.
"""

import json
import os
import sys
import textwrap
import time
import warnings
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from importlib.resources import files
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage, convert_to_messages
from pydantic import SecretStr

from langchain_taoctx import Memory, Prepared, TaoctxError

USER = "demo"
SYSTEM = SystemMessage("You are a coding assistant. Answer in one or two sentences.")
QUESTION = HumanMessage("Which database did we switch to, and why?")
MEMORY_TOKENS = 400

_WIDTH = 100
_T = TypeVar("_T")


def main() -> None:
    formatwarning, warnings.formatwarning = warnings.formatwarning, _format_warning
    try:
        with TemporaryDirectory() as folder, Memory(folder) as memory:
            _run(memory)
    except TaoctxError as error:
        sys.exit(str(error))
    finally:
        warnings.formatwarning = formatwarning


def _run(memory: Memory) -> None:
    _heading("History")
    history, import_ms = _timed(partial(_import_history, memory))
    everything = [SYSTEM, *history, QUESTION]

    prepare = partial(
        memory.prepare, user_id=USER, thread_id="today", memory_tokens=MEMORY_TOKENS, strict=True
    )
    # Another question loads the rest, so that ours is timed warm but gets no cached result.
    _, warm_up_ms = _timed(lambda: prepare("When do we deploy?"))
    prepared, ms = _timed(lambda: prepare([SYSTEM, QUESTION]))

    _heading("Question, in a new thread")
    _say(QUESTION.text)
    _heading("Recalled")
    _show_recalled(memory, prepared)
    _heading("Prompt")
    for message in prepared.messages:
        _say(f"[{message.type}] {message.text}")
    _heading("Stages")
    _say(str(prepared.report))

    _heading("Against sending everything")
    sent, whole = prepared.report.prompt_tokens, memory.prepare(everything).report.input_tokens
    _say(f"everything   {whole:>6,} tokens")
    _say(f"with TAOctx  {sent:>6,} tokens, {1 - sent / whole:.0%} fewer, prepared in {ms:.0f} ms")
    _say(
        f"That time is warm. Apart from it, loading the models and importing the history took "
        f"{(import_ms + warm_up_ms) / 1000:.1f} s."
    )

    _heading("Answer")
    if (base_url := memory.settings.base_url) and (model := memory.settings.model):
        _ask(base_url, model, prepared.messages, everything)
    else:
        _say("To ask an OpenAI-compatible model too, set TAOCTX_BASE_URL and TAOCTX_MODEL.")


def _import_history(memory: Memory) -> list[BaseMessage]:
    history = []
    text = files("langgraph_taoctx.app").joinpath("demo_history.jsonl").read_text("utf-8")
    for thread in map(json.loads, text.splitlines()):
        messages, at = convert_to_messages(thread["messages"]), datetime.fromisoformat(thread["at"])
        turns = memory.add(messages, user_id=USER, thread_id=thread["thread_id"], at=at)
        _say(f"{at.date()}  {thread['thread_id']:<16} {len(turns)} turns, {len(messages)} messages")
        history += messages
    return history


def _show_recalled(memory: Memory, prepared: Prepared) -> None:
    turns = {turn.id: turn for turn in memory.turns(user_id=USER)}
    _say(f"{'date':<12}{'thread':<17}score  tokens kept")
    for found in prepared.report.candidates:
        if found.kept_tokens:
            turn, kept = turns[found.turn_id], f"{found.kept_tokens} of {found.tokens}"
            _say(f"{turn.at.date()}  {turn.thread_id:<16} {found.score:5.2f}  {kept:>11}")


def _ask(
    base_url: str, name: str, ours: Sequence[BaseMessage], everything: Sequence[BaseMessage]
) -> None:
    try:
        from langchain_openai import ChatOpenAI
        from openai import OpenAIError
    except ImportError:
        return _say("Asking a model needs the extra: pip install 'langgraph-taoctx[openai]'")

    model = ChatOpenAI(
        base_url=base_url,
        model=name,
        api_key=SecretStr(os.environ.get("OPENAI_API_KEY") or "unused"),  # local servers need none
        timeout=120,
        max_retries=0,  # a retry would be timed too
    )
    # Ours goes first, so a cold server or a prompt cache can only favour the other.
    for label, messages in (("with TAOctx", ours), ("with everything", everything)):
        try:
            reply, ms = _timed(partial(model.invoke, messages))
        except OpenAIError as error:
            reason = textwrap.shorten(str(error), 200)
            return print(f"  No answer {label} from {name} at {base_url}: {reason}")
        _say(f"{name}, {label}, in {ms:,.0f} ms:")
        _say(reply.text.strip(), indent=4)


def _timed(work: Callable[[], _T]) -> tuple[_T, float]:
    start = time.perf_counter()
    return work(), (time.perf_counter() - start) * 1000


def _heading(title: str) -> None:
    print(f"\n{title}\n{'-' * len(title)}", flush=True)


def _say(text: str, indent: int = 2) -> None:
    for line in text.splitlines():
        first, rest = " " * indent, " " * (indent + 2)
        print(textwrap.fill(line, _WIDTH, initial_indent=first, subsequent_indent=rest), flush=True)


def _format_warning(message: Warning | str, *_: Any, **__: Any) -> str:
    return (
        textwrap.fill(f"Note: {message}", _WIDTH, initial_indent="  ", subsequent_indent="    ")
        + "\n"
    )


if __name__ == "__main__":
    main()
