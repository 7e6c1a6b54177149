"""The memory's part in one completion: before the model, and after it. All of it blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from langchain_taoctx import Memory
from langchain_taoctx.core.arguments import check_name, wrong
from langchain_taoctx.core.errors import StorageError, UsageError, describe, warn
from langchain_taoctx.core.memory import pipeline_of
from langchain_taoctx.core.options import Options
from langchain_taoctx.core.report import StageReport
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.reply_cache import Replies
from langgraph_taoctx.app.proxy.caching import Answer, Slot, is_cacheable
from langgraph_taoctx.app.proxy.messages import Transcript, read_openai
from langgraph_taoctx.app.proxy.meter import Meter, tokens_of
from langgraph_taoctx.app.proxy.responses import Json

SESSION_HEADER = "X-TAOMEM-Session-Id"
T = TypeVar("T")


@dataclass(frozen=True)
class Services:
    memory: Memory
    meter: Meter
    cache: Replies[Answer] | None


def take_scope(body: Json, header: str | None) -> Scope:
    """The user and thread that a request names. Providers refuse `session_id`, so it is removed."""
    threads = {SESSION_HEADER: header}
    if isinstance(metadata := body.get("metadata"), dict) and "session_id" in metadata:
        threads["metadata.session_id"] = metadata.pop("session_id")
        if not metadata:
            del body["metadata"]
    threads["session_id"] = body.pop("session_id", None)
    names = [check_name(source, value) for source, value in threads.items()]
    return Scope(check_name("user", body.get("user")), next(filter(None, names), None))


class Exchange:
    """Making one recalls. `body` is what the upstream gets, unless there is a `cached` answer."""

    def __init__(self, services: Services, scope: Scope, body: Json) -> None:
        self._services, self._scope = services, scope
        memory, tools = services.memory, body.get("tools")
        if not body.get("model"):
            if not memory.settings.model:
                raise wrong("model", "the name of a model", body.get("model"))
            body = {**body, "model": memory.settings.model}
        self._transcript = Transcript(body.get("messages"))
        slot = None
        if services.cache and scope.has_memory and is_cacheable(body):
            slot = _guarded(Slot, memory, services.cache, scope, body)
        prepared = memory.prepare(
            self._transcript.numbered(),
            user_id=scope.user_id,
            thread_id=scope.thread_id,
            tools=tools,
        )
        self._report = prepared.report
        self.body = {**body, "messages": self._transcript.write(prepared.messages)}
        self._slot = None if self._report.degraded else slot
        self.cached = _guarded(self._slot.get, self._report) if self._slot else None

    def finish(self, choice: Json) -> Json:
        """Store the turn that `choice` ends, and return the reply's `taoctx` block."""
        services, cached = self._services, self.cached is not None
        if self._slot and not cached:
            self._slot.put(choice)
        written = self._write(choice["message"]) if self._scope.has_memory else []
        services.meter.count_request(self._scope, self._report, cached=cached)
        stages = [*self._report.stages, *written]
        return {
            **tokens_of(self._report, cached=cached),
            "cached": cached,
            "remembered": bool(written) and written[0].status == "ran",
            "stages": [_told(stage) for stage in stages],
        }

    def _write(self, reply: Json) -> list[StageReport]:
        """The reply has been paid for, so a failure here is counted and never raised."""
        pipeline = pipeline_of(self._services.memory)
        request = pipeline.request(self._transcript.messages, self._scope, Options(strict=False))
        try:
            stages = [pipeline.remember(request, read_openai([{**reply, "role": "assistant"}]))]
            stages.append(pipeline.extract(self._scope, strict=False))
        except UsageError as error:
            warn(f"The turn was not stored. {describe(error)}")
            stages = [StageReport(name="remember", status="failed", detail="")]
        self._services.meter.count_write(stages)
        return stages


def _guarded(read: Callable[..., T], *arguments: object) -> T | None:
    try:
        return read(*arguments)
    except StorageError as error:
        warn(f"The reply cache failed, and the model is asked. {describe(error)}")
        return None


def _told(stage: StageReport) -> Json:
    """How a stage failed may name folders and servers, which are not for clients."""
    hidden = {"detail": "see the proxy's log"} if stage.status == "failed" else {}
    return stage.model_dump() | hidden
