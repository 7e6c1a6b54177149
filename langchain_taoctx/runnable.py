"""Memory in a chain: `ContextRunnable(memory) | chat_model`, or `.wrap(chat_model)`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, BaseMessageChunk
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from pydantic_core import to_json

from langchain_taoctx.core.arguments import check_callback, wrong
from langchain_taoctx.core.memory import Memory, pipeline_of
from langchain_taoctx.core.messages.content import tool_schemas
from langchain_taoctx.core.messages.inputs import Messages, read_messages
from langchain_taoctx.core.options import Options, window_of
from langchain_taoctx.core.report import Prepared, Report
from langchain_taoctx.core.request import Request
from langchain_taoctx.core.runs import Run


@dataclass
class _Exchange:
    """One request, and as much of the model's output as has arrived."""

    request: Request
    prepared: Prepared
    output: list[Any] = field(default_factory=list)


class ContextRunnable(Runnable[Messages, list[BaseMessage]]):
    """Recalls what bears on the messages it is given, fits them to the budget and records them.

        config = {"configurable": {"user_id": "ada", "thread_id": "friday"}}
        (ContextRunnable(memory) | chat_model).invoke("Which database?", config)

    A run may override the budgets, `memory_profile` and `strict` in its `configurable`.
    `on_report` is called with the `Report` of each request.
    """

    def __init__(
        self,
        memory: Memory,
        *,
        memory_tokens: int | None = None,
        max_prompt_tokens: int | None = None,
        memory_profile: str | None = None,
        tools: Sequence[Any] | None = None,
        reserve_tokens: int | None = None,
        strict: bool | None = None,
        on_report: Callable[[Report], object] | None = None,
    ) -> None:
        self._pipeline = pipeline_of(memory)
        self._options = Options(
            memory_tokens, max_prompt_tokens, reserve_tokens, memory_profile, strict
        )
        self._tools = tool_schemas(tools)
        self._on_report = check_callback("on_report", on_report)

    def invoke(
        self, input: Messages, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[BaseMessage]:
        def run(
            messages: Messages, run_manager: object, config: RunnableConfig
        ) -> list[BaseMessage]:
            exchange = self._begin(messages, config)
            self._end(exchange)
            return exchange.prepared.messages

        return self._call_with_config(run, input, config)

    def wrap(self, model: Runnable[LanguageModelInput, Any]) -> ModelWithContext:
        """`model` behind this Runnable. Its tokens stream through and its reply is recorded too."""
        if not isinstance(model, Runnable):
            raise wrong("model", "a chat model or another Runnable", model)
        return ModelWithContext(self, model)

    def _begin(
        self,
        messages: Messages,
        config: RunnableConfig,
        tools: Any = None,
        window: int | None = None,
    ) -> _Exchange:
        run = Run.of(config)
        options = self._pipeline.with_tools(
            Options(window_tokens=window).then(self._options).then(run.options),
            tool_schemas(tools) or self._tools,
        )
        request = self._pipeline.request(read_messages(messages), run.scope, options)
        return _Exchange(request, self._pipeline.prepare(request))

    def _end(self, exchange: _Exchange) -> None:
        request = exchange.request
        remembered = self._pipeline.remember(request, _as_messages(exchange.output))
        extracted = self._pipeline.extract(request.scope, strict=request.settings.strict)
        if self._on_report is not None:
            self._on_report(exchange.prepared.report.with_stage(remembered).with_stage(extracted))


class ModelWithContext(Runnable[Messages, Any]):
    """What `ContextRunnable.wrap` returns. If the model fails or its stream is abandoned, the
    request is recorded without a reply."""

    def __init__(self, context: ContextRunnable, model: Runnable[LanguageModelInput, Any]) -> None:
        self._context, self._model = context, model

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> ModelWithContext:
        model: Any = self._model
        return ModelWithContext(self._context, model.bind_tools(tools, **kwargs))

    def invoke(self, input: Messages, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        def run(messages: Messages, run_manager: object, config: RunnableConfig) -> Any:
            exchange = self._begin(messages, config, kwargs)
            try:
                exchange.output = [self._model.invoke(exchange.prepared.messages, config, **kwargs)]
            finally:
                self._context._end(exchange)
            return exchange.output[0]

        return self._call_with_config(run, input, config)

    async def ainvoke(
        self, input: Messages, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Any:
        async def run(messages: Messages, run_manager: object, config: RunnableConfig) -> Any:
            exchange = await asyncio.to_thread(self._begin, messages, config, kwargs)
            try:
                exchange.output = [
                    await self._model.ainvoke(exchange.prepared.messages, config, **kwargs)
                ]
            finally:
                await asyncio.to_thread(self._context._end, exchange)
            return exchange.output[0]

        return await self._acall_with_config(run, input, config)

    def stream(
        self, input: Messages, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Any]:
        def run(
            inputs: Iterator[Messages], run_manager: object, config: RunnableConfig
        ) -> Iterator[Any]:
            exchange, chunks = self._begin(next(inputs), config, kwargs), []
            try:
                for chunk in self._model.stream(exchange.prepared.messages, config, **kwargs):
                    chunks.append(chunk)
                    yield chunk
                exchange.output = chunks
            finally:
                self._context._end(exchange)

        return self._transform_stream_with_config(iter([input]), run, config)

    def astream(
        self, input: Messages, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        async def once() -> AsyncIterator[Messages]:
            yield input

        async def run(
            inputs: AsyncIterator[Messages], run_manager: object, config: RunnableConfig
        ) -> AsyncIterator[Any]:
            exchange = await asyncio.to_thread(self._begin, await anext(inputs), config, kwargs)
            chunks = []
            try:
                async for chunk in self._model.astream(
                    exchange.prepared.messages, config, **kwargs
                ):
                    chunks.append(chunk)
                    yield chunk
                exchange.output = chunks
            finally:
                await asyncio.to_thread(self._context._end, exchange)

        return self._atransform_stream_with_config(once(), run, config)

    def _begin(
        self, messages: Messages, config: RunnableConfig, kwargs: dict[str, Any]
    ) -> _Exchange:
        bound = self._model.kwargs if isinstance(self._model, RunnableBinding) else {}
        return self._context._begin(
            messages, config, {**bound, **kwargs}.get("tools"), window_of(self._model)
        )


def _as_messages(output: Sequence[Any]) -> list[BaseMessage]:
    """A model's output, whole or in chunks, as the message to record."""
    if not output or output[-1] is None:
        return []
    first, last = output[0], output[-1]
    if isinstance(first, BaseMessageChunk):
        return read_messages([first + list(output[1:]) if len(output) > 1 else first])
    if isinstance(last, BaseMessage):
        return [last]
    # A parser streams pieces of a string, or ever fuller versions of a structure.
    return [
        AIMessage(
            "".join(output) if isinstance(last, str) else to_json(last, fallback=str).decode()
        )
    ]
