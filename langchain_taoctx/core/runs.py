"""Reading the user, the thread and the overrides from a LangChain or LangGraph run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig

from langchain_taoctx.core.arguments import check_name
from langchain_taoctx.core.options import Options
from langchain_taoctx.core.scope import Scope

_RUNTIME = "__pregel_runtime"  # where LangGraph puts its `Runtime` in a config
_OVERRIDES = ("memory_tokens", "max_prompt_tokens", "reserve_tokens", "memory_profile", "strict")


@dataclass(frozen=True)
class Run:
    claimed: Scope  # as the caller sent it
    identity: str | None  # whom a server authenticated
    options: Options

    @classmethod
    def of(cls, config: RunnableConfig | None) -> "Run":
        """Each value comes from `runtime.context`, then from `configurable`."""
        configurable = (config or {}).get("configurable") or {}
        runtime = runtime_of(config)

        def value(name: str) -> Any:
            found = (_field(source, name) for source in (_field(runtime, "context"), configurable))
            return next((item for item in found if item is not None and item != ""), None)

        user = _field(_field(runtime, "server_info"), "user") or configurable.get(
            "langgraph_auth_user"
        )
        return cls(
            Scope.of(
                value("user_id"),
                configurable.get("thread_id") or value("thread_id"),
                value("project"),
            ),
            check_name("identity", _field(user, "identity")),
            Options(**{name: value(name) for name in _OVERRIDES}),
        )

    @property
    def scope(self) -> Scope:
        """An authenticated identity encloses the `user_id` that its holder sends."""
        return self.claimed if self.identity is None else self.claimed.within(self.identity)


def runtime_of(config: RunnableConfig | None) -> Any:
    return ((config or {}).get("configurable") or {}).get(_RUNTIME)


def _field(source: object, name: str) -> Any:
    return source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)
