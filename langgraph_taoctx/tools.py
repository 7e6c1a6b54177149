"""Tools with which an agent reaches what its prompt left out, and keeps its decisions."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import Field

from langchain_taoctx import Memory, TaoctxError
from langchain_taoctx.core import lookup
from langchain_taoctx.core.arguments import check_count
from langchain_taoctx.core.pipeline import Pipeline
from langchain_taoctx.core.scope import Scope
from langgraph_taoctx.nodes import Node
from langgraph_taoctx.state import read_channel

Job = Callable[[Pipeline, Scope, list[BaseMessage]], str]


def memory_tools(memory: Memory | None = None, *, max_tokens: int = 1_000) -> list[BaseTool]:
    """`search_memory`, `expand`, `why` and `record_decision`. Results keep to `max_tokens`.

        create_agent(model, [*tools, *memory_tools(memory)], middleware=[ContextMiddleware(memory)])

    The user comes from the run, and never from the model. Without `memory`, they use the one in
    the graph's `ChromaStore`.
    """
    budget, node = check_count("max_tokens", max_tokens, 100), Node(memory)

    def run(job: Job, config: RunnableConfig) -> str:
        """A mistake goes back as plain text: an error status would pass for the user's error."""
        try:
            pipeline, request, _ = node.open(
                {"messages": read_channel(config, "messages") or []}, config
            )
            return job(pipeline, request.scope, request.given)
        except TaoctxError as error:
            return f"Not done. {error}"

    def search_memory(
        query: Annotated[str, Field(description="What to look for, in a few specific words.")],
        config: RunnableConfig,
    ) -> str:
        """Search earlier conversations with this user, and earlier steps of this one."""
        return run(partial(lookup.search_text, query=query, budget=budget), config)

    def expand(
        ref: Annotated[str, Field(description="From a mark such as [… lines 3-90, ref 1a2b3c].")],
        config: RunnableConfig,
        query: Annotated[str | None, Field(description="Return the parts about this.")] = None,
        start_line: Annotated[int | None, Field(ge=1)] = None,
        end_line: Annotated[int | None, Field(ge=1)] = None,
        offset: Annotated[int | None, Field(ge=0, description="Characters to skip.")] = None,
    ) -> str:
        """Read the original of a text that was shortened, from its start, by lines or by query."""
        part = lookup.Part(query, start_line or 1, end_line, offset or 0)
        return run(partial(lookup.expand, reference=ref, wish=part, budget=budget), config)

    def why(
        decision: Annotated[str, Field(description="A choice, or what it was about.")],
        config: RunnableConfig,
    ) -> str:
        """Find out how a decision came about: what it replaced, what replaced it, and why."""
        return run(partial(lookup.why_text, query=decision, budget=budget), config)

    def record_decision(
        decision: Annotated[str, Field(description="The choice, in a few words.")],
        config: RunnableConfig,
        reason: str | None = None,
        subject: Annotated[str | None, Field(description="What it is about.")] = None,
        replaces: Annotated[str | None, Field(description="The choice that it ends.")] = None,
    ) -> str:
        """Record a decision that was made, so that later conversations know of it."""
        details = (reason or None, subject or None, replaces or None)
        return run(partial(lookup.record_text, label=decision, details=details), config)

    functions: list[Callable[..., str]] = [search_memory, expand, why, record_decision]
    return [StructuredTool.from_function(f) for f in functions]
