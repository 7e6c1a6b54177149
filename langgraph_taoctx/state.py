"""What the nodes keep in a graph's state: small plain data, and never recalled text."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NotRequired

from langchain_core.runnables import RunnableConfig
from langgraph.graph import MessagesState
from pydantic import BaseModel, ValidationError
from typing_extensions import TypedDict

from langchain_taoctx.core.arguments import check_name
from langchain_taoctx.core.options import Options
from langchain_taoctx.core.recall import Recall
from langchain_taoctx.core.report import Report

KEY = "taoctx"
# Where LangGraph puts a reader of all channels, and the checkpointer, in a node's config.
_READ = "__pregel_read"
_SAVER = "__pregel_checkpointer"


class ContextState(MessagesState):
    """`messages`, and the key that the nodes write. `state["taoctx"]["report"]` is the report."""

    taoctx: NotRequired[dict[str, Any]]


class NodeInput(TypedDict):
    """LangGraph adds these channels to a graph that lacks them. With no reducer named here, the
    one that the user's state class gives `messages` stands."""

    messages: list[Any]
    taoctx: NotRequired[dict[str, Any]]


class Progress(BaseModel):
    """One turn's way through the nodes.

    A resumed run has lost its context, so the user and the overrides are kept here as well.
    """

    turn: str = ""
    user_id: str | None = None
    project: str | None = None
    node_options: Options = Options()
    run_options: Options = Options()
    recall: Recall | None = None
    report: Report | None = None

    @classmethod
    def read(cls, state: object, config: RunnableConfig) -> "Progress":
        """The progress in the graph's state, also where the calling node's class lacks the key."""
        data = value_of(state, KEY) or read_channel(config, KEY)
        try:
            return cls.model_validate(data or {})
        except ValidationError:  # from another version, or from a client: it is computed again
            return cls()

    def update(self) -> dict[str, Any]:
        return {KEY: self.model_dump(mode="json")}


def read_channel(config: RunnableConfig, name: str) -> Any:
    """A key of the running graph's state, or `None`."""
    if read := config.get("configurable", {}).get(_READ):
        with suppress(KeyError):
            return read(name, False)
    return None


def replayed_scope(config: RunnableConfig) -> dict[str, Any]:
    """The user and project of the checkpoint that a run replays. A snapshot's config lacks them."""
    configurable = config.get("configurable", {})
    saver, replayed = configurable.get(_SAVER), config.get("metadata", {}).get("checkpoint_id")
    if saver is None or replayed is None:
        return {}
    place = {"thread_id": configurable["thread_id"], "checkpoint_ns": "", "checkpoint_id": replayed}
    saved = saver.get_tuple({"configurable": place})
    metadata = saved.metadata if saved else {}
    return {name: check_name(name, metadata.get(name)) for name in ("user_id", "project")}


def value_of(state: object, key: str) -> Any:
    """A state may be a dict, a dataclass or a pydantic model."""
    return state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)
