"""`taoctx mcp`: one user's memory as MCP tools. None takes a user, so a model cannot pick one."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

from langchain_taoctx import Memory, TaoctxError, digest
from langchain_taoctx.core import lookup
from langchain_taoctx.core.digest.outline import plural
from langchain_taoctx.core.memory import pipeline_of
from langchain_taoctx.core.messages.injected import MEMORY
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.storage.connection import Embedded, connection_to
from langgraph_taoctx.app import summaries
from langgraph_taoctx.app.cli.opening import exists

_INSTRUCTIONS = (
    "Memory of this user's earlier conversations. Call `resume` when taking up earlier work, "
    "`search` or `why` when the user refers to something that is not in this conversation, and "
    "`save_conversation` after a decision or at the end of a piece of work."
)
_EMPTY = "Nothing is remembered yet."
_WHY_TOKENS = 1_000
_THREADS_LISTED = 20
_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_ADDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)

Tokens = Annotated[int, Field(ge=100, le=20_000, description="The most tokens to return.")]


class Message(BaseModel):
    role: Literal["user", "assistant", "system"]
    content: str


def mcp_server(
    location: str, user_id: str, project: str | None = None, allowed: Sequence[Path] = ()
) -> MCPServer:
    """The server, not yet running. It opens no database and loads no model until a tool does."""
    scope, folders = Scope.of(user_id, None, project), [path.resolve() for path in allowed]
    is_folder = isinstance(connection_to(location), Embedded)
    lasting = cache(lambda: Memory(location))

    @contextmanager
    def opened() -> Iterator[Memory]:
        """A folder admits one process, so it is held only for the length of a call."""
        with _as_tool_errors():
            if is_folder:
                with Memory(location) as memory:
                    yield memory
            else:
                yield lasting()

    def read(answer: Callable[[Memory], str]) -> str:
        if not exists(location):
            return _EMPTY
        with opened() as memory:
            return answer(memory)

    def save_conversation(
        messages: Annotated[
            list[Message], Field(min_length=1, description="In order, and in their own words.")
        ],
        thread_id: Annotated[
            str, Field(min_length=1, description="A short name. Use it again to add to it.")
        ],
    ) -> str:
        """Remember this conversation. Send all of it or only what is new: nothing is kept twice."""
        said = [message.model_dump() for message in messages]
        with opened() as memory:
            turns = memory.add(said, user_id=user_id, thread_id=thread_id, project=project)
        return f"Saved {plural(len(turns), 'turn')}." if turns else "Nothing in it is new."

    def resume(max_tokens: Tokens = 400) -> str:
        """Where the work stands: the goal, decisions, progress, open errors and what is next."""

        def answer(memory: Memory) -> str:
            room = max_tokens - pipeline_of(memory).count(MEMORY.wrap(" "))
            text = memory.graph(user_id=user_id, project=project).resume(room)
            return MEMORY.wrap(text) if text else "There is nothing to resume."

        return read(answer)

    def search(
        query: Annotated[str, Field(min_length=1, description="A question, or specific words.")],
        max_tokens: Tokens = 1_000,
    ) -> str:
        """Search earlier conversations with this user. It returns dated, exact excerpts."""
        return read(lambda m: lookup.search_text(pipeline_of(m), scope, [], query, max_tokens))

    def why(
        decision: Annotated[str, Field(description="A choice, or what it was about.")],
    ) -> str:
        """Find out how a decision came about: what it replaced, what replaced it, and why."""
        return read(lambda m: lookup.why_text(pipeline_of(m), scope, [], decision, _WHY_TOKENS))

    def stats() -> str:
        """Count what is remembered, and list the latest threads."""

        def answer(memory: Memory) -> str:
            counts = summaries.stats(memory, user_id, project)
            threads = counts["threads"]
            counts |= {"thread_count": len(threads), "threads": threads[:_THREADS_LISTED]}
            return json.dumps(counts, ensure_ascii=False)

        return read(answer)

    def digest_file(
        path: Annotated[str, Field(description="Absolute, or relative to an allowed folder.")],
        query: Annotated[str | None, Field(description="Chooses the rows or sentences.")] = None,
        max_tokens: Tokens = 1_000,
    ) -> str:
        """Describe a large CSV, TSV, JSON, JSON Lines, log or text file without reading it all."""
        with _as_tool_errors():
            return digest(_allowed_file(path, folders), query=query, max_tokens=max_tokens)

    server = MCPServer(
        "taoctx", instructions=_INSTRUCTIONS, version=version("langgraph-taoctx"), log_level=None
    )
    server.add_tool(save_conversation, annotations=_ADDS, structured_output=False)
    for tool in (resume, search, why, stats, digest_file):
        server.add_tool(tool, annotations=_READS, structured_output=False)
    return server


def _allowed_file(name: str, folders: Sequence[Path]) -> Path:
    """Links and `..` are followed first. A refusal does not tell whether the file exists."""
    if not folders:
        raise ToolError("No folder is allowed. The user can add `--allow FOLDER` to `taoctx mcp`.")
    try:
        paths = [(folder / os.path.expanduser(name)).resolve() for folder in folders]  # noqa: PTH111
        # Past a loop of links, as in `loop/../link`, a lenient `resolve` follows no more of them.
        paths = [path.resolve(strict=path.exists()) for path in paths]
        inside = [path for path in paths if any(map(path.is_relative_to, folders))]
        if inside:
            return next((path for path in inside if path.exists()), inside[0])
    except (OSError, RuntimeError, ValueError):  # too long, a loop of links, or a NUL
        raise ToolError(f"{name[:200]!r} is not a usable path.") from None
    raise ToolError(f"{name} is outside the allowed folders: {', '.join(map(str, folders))}.")


@contextmanager
def _as_tool_errors() -> Iterator[None]:
    """The SDK hides the message of any other error from the model."""
    try:
        yield
    except TaoctxError as error:
        raise ToolError(str(error)) from error
