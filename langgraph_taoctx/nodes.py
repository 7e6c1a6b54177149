"""The prebuilt nodes. Each runs one stage, and first any earlier one that has not run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig, ensure_config

from langchain_taoctx import Memory, UsageError
from langchain_taoctx.core.hashing import fingerprint
from langchain_taoctx.core.memory import pipeline_of
from langchain_taoctx.core.messages.content import digest_of, tool_schemas
from langchain_taoctx.core.messages.injected import is_users
from langchain_taoctx.core.messages.inputs import read_messages
from langchain_taoctx.core.options import Options
from langchain_taoctx.core.pipeline import Pipeline
from langchain_taoctx.core.request import Request
from langchain_taoctx.core.runs import Run
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.threads import async_twin
from langgraph_taoctx.state import NodeInput, Progress, replayed_scope, value_of
from langgraph_taoctx.store.lookup import memory_of


class Node:
    """What all the nodes share."""

    def __init__(
        self,
        memory: Memory | None = None,
        *,
        memory_tokens: int | None = None,
        max_prompt_tokens: int | None = None,
        memory_profile: str | None = None,
        tools: Sequence[Any] | None = None,
        reserve_tokens: int | None = None,
        strict: bool | None = None,
    ) -> None:
        """Without `memory`, a node uses the one in the graph's `ChromaStore`.

        A keyword holds for the rest of the turn, and a run's context or config overrides it.
        """
        self._pipeline = None if memory is None else pipeline_of(memory)
        self._options = Options(
            memory_tokens, max_prompt_tokens, reserve_tokens, memory_profile, strict
        )
        self._tools = tool_schemas(tools)

    def open(
        self,
        state: object,
        config: RunnableConfig,
        seen: Options | None = None,
        tools: Sequence[str] = (),
    ) -> tuple[Pipeline, Request, Progress]:
        """The request that `state` makes in this run. `seen` and `tools` come from the model."""
        if (given := value_of(state, "messages")) is None:
            raise UsageError("The graph's `state` needs a `messages` key, as `ContextState` has.")
        pipeline = self._pipeline or pipeline_of(memory_of(config))
        messages, run = read_messages(given), Run.of(config)
        asked = next((m.id or digest_of(m) for m in reversed(messages) if is_users(m)), None)
        progress = Progress.read(state, config)
        turn = fingerprint(run.claimed.thread_id, asked, size=8)
        if progress.turn != turn or run.claimed.user_id not in (None, progress.user_id):
            progress = Progress(
                turn=turn, **({} if run.claimed.user_id else replayed_scope(config))
            )
        progress.user_id = run.claimed.user_id or progress.user_id
        progress.project = run.claimed.project or progress.project
        progress.node_options = pipeline.with_tools(
            progress.node_options.then(self._options), self._tools
        )
        progress.run_options = progress.run_options.then(run.options)
        run = replace(
            run, claimed=Scope.of(progress.user_id, run.claimed.thread_id, progress.project)
        )
        options = (seen or Options()).then(progress.node_options).then(progress.run_options)
        options = pipeline.with_tools(options, tools)
        return pipeline, pipeline.request(messages, run.scope, options), progress


class _RecallNode(Node):
    _stage: str

    def __call__(self, state: NodeInput, config: RunnableConfig) -> dict[str, Any]:
        pipeline, request, progress = self.open(state, config)
        known = progress.recall
        if known and self._stage == "retrieve" and (known.failed or not request.continues_turn):
            known = None
        progress.recall = pipeline.advance(request, known, self._stage)
        update = progress.update()
        # Through a turn's tool calls the recall stands, and writing it again would only add bytes.
        return {} if update.items() <= state.items() else update


class RetrieveNode(_RecallNode):
    """Searches the user's earlier turns for the latest user message.

    builder.add_node("retrieve", RetrieveNode(memory))
    """

    _stage = "retrieve"


class ScoreNode(_RecallNode):
    """Ranks the retrieved turns, and gives each the share of it to keep."""

    _stage = "score"


class CompressNode(_RecallNode):
    """Chooses the sentences to keep from each candidate turn."""

    _stage = "compress"


class AssembleNode(Node):
    """Settles what fits in the budgets, and writes the report. `context_messages` renders it."""

    def __call__(self, state: NodeInput, config: RunnableConfig) -> dict[str, Any]:
        pipeline, request, progress = self.open(state, config)
        progress.recall = pipeline.advance(request, progress.recall, "compress")
        progress.report = pipeline.finish(request, progress.recall).report
        return progress.update()


class RememberNode(Node):
    """Records what is new in `messages`. If that fails, it warns and the run goes on."""

    def __call__(self, state: NodeInput, config: RunnableConfig) -> dict[str, Any]:
        pipeline, request, progress = self.open(state, config)
        progress.recall = None
        progress.report = (progress.report or request.blank_report()).with_stage(
            pipeline.remember(request)
        )
        return progress.update()


class ExtractGraphNode(Node):
    """Updates the graph from the thread's new turns. If that fails, the run goes on."""

    def __call__(self, state: NodeInput, config: RunnableConfig) -> dict[str, Any]:
        pipeline, request, progress = self.open(state, config)
        report = progress.report or request.blank_report()
        if not report.stages or report.stages[-1].name != "remember":
            report = report.with_stage(pipeline.remember(request))
        extracted = pipeline.extract(request.scope, strict=request.settings.strict)
        progress.recall, progress.report = None, report.with_stage(extracted)
        return progress.update()


def context_messages(
    state: object,
    memory: Memory | None = None,
    *,
    config: RunnableConfig | None = None,
    **options: Any,
) -> list[BaseMessage]:
    """The messages to send to the model: those of `state`, with their context, within budget.

        def call_model(state):
            return {"messages": model.invoke(context_messages(state, memory))}

    It renders what the nodes chose, and computes what is missing or stale, so it also works with
    no nodes at all. It takes their keywords, and needs `config` only outside a running graph.
    Without `memory`, it uses the one in the graph's `ChromaStore`.
    """
    pipeline, request, progress = Node(memory, **options).open(state, ensure_config(config))
    return pipeline.prepare(request, progress.recall).messages


acontext_messages = async_twin(context_messages)
