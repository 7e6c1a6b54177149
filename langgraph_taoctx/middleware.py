"""Recall, recording and the budget for `create_agent`, in one line."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ExtendedModelResponse, PrivateStateAttr
from langchain_core.messages import BaseMessage
from langchain_core.runnables import ensure_config
from langgraph.runtime import Runtime
from langgraph.types import Command

from langchain_taoctx import Memory, Report
from langchain_taoctx.core.arguments import check_callback
from langchain_taoctx.core.messages.content import calls_of, tool_schemas
from langchain_taoctx.core.options import Options, window_of
from langgraph_taoctx.nodes import Node

Response = ModelResponse[Any] | ExtendedModelResponse[Any]


class _State(AgentState[Any]):
    taoctx: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]


@dataclass
class _Call:
    request: ModelRequest[Any]  # as the model gets it
    report: Report
    update: dict[str, Any]
    reply: list[BaseMessage] = field(default_factory=list)

    def answer(self, response: ModelResponse[Any]) -> Response:
        self.reply = response.result
        return (
            ExtendedModelResponse(response, Command(update=self.update))
            if self.update
            else response
        )


class ContextMiddleware(AgentMiddleware[_State, Any, Any]):
    """Recalls earlier threads, keeps each request within budget, and records each step.

        agent = create_agent(model, tools, middleware=[ContextMiddleware(memory)])

    It takes the nodes' keywords. With no `max_prompt_tokens`, the budget comes from the model's
    profile. List it last, so that it sees what other middleware adds to a request.
    """

    state_schema = _State

    def __init__(
        self,
        memory: Memory | None = None,
        *,
        memory_tokens: int | None = None,
        max_prompt_tokens: int | None = None,
        memory_profile: str | None = None,
        reserve_tokens: int | None = None,
        strict: bool | None = None,
        on_report: Callable[[Report], object] | None = None,
    ) -> None:
        self._on_report = check_callback("on_report", on_report)
        self._node = Node(
            memory,
            memory_tokens=memory_tokens,
            max_prompt_tokens=max_prompt_tokens,
            memory_profile=memory_profile,
            reserve_tokens=reserve_tokens,
            strict=strict,
        )

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> Response:
        call = self._begin(request)
        try:
            return call.answer(handler(call.request))
        finally:
            self._end(call)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> Response:
        call = await asyncio.to_thread(self._begin, request)
        try:
            return call.answer(await handler(call.request))
        finally:
            await asyncio.to_thread(self._end, call)

    def after_agent(self, state: _State, runtime: Runtime[Any]) -> None:
        """A run can end on a tool's result, or on a reply that other middleware changed."""
        pipeline, request, _ = self._node.open(state, ensure_config())
        pipeline.remember(request)
        pipeline.extract(request.scope, strict=request.settings.strict)

    async def aafter_agent(self, state: _State, runtime: Runtime[Any]) -> None:
        await asyncio.to_thread(self.after_agent, state, runtime)

    def _begin(self, given: ModelRequest[Any]) -> _Call:
        system = [given.system_message] if given.system_message else []
        state = {**given.state, "messages": [*system, *given.messages]}
        schemas = tool_schemas([*given.tools, *_output_schemas(given.response_format)])
        seen = Options(window_tokens=window_of(given.model))
        pipeline, request, progress = self._node.open(state, ensure_config(), seen, schemas)
        prepared = pipeline.prepare(request)
        update = progress.update()
        messages: list[Any] = list(prepared.messages)
        if system:
            given = given.override(system_message=messages.pop(0))
        return _Call(
            given.override(messages=messages),
            prepared.report,
            {} if update.items() <= state.items() else update,
        )

    def _end(self, call: _Call) -> None:
        """The state is what gets recorded: other middleware may have edited the request."""
        pipeline, request, _ = self._node.open(call.request.state, ensure_config())
        report = call.report.with_stage(pipeline.remember(request, call.reply))
        if not any(map(calls_of, call.reply)):  # a loop is read once, when it ends
            extracted = pipeline.extract(request.scope, strict=request.settings.strict)
            report = report.with_stage(extracted)
        if self._on_report is not None:
            self._on_report(report)


def _output_schemas(response_format: Any) -> list[Any]:
    if specs := getattr(response_format, "schema_specs", None):
        return [spec.json_schema for spec in specs]
    return [response_format.schema] if response_format is not None else []
