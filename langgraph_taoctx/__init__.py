"""Context and memory for LangGraph agents. `Memory` itself is in `langchain_taoctx`."""

from langgraph_taoctx.nodes import (
    AssembleNode,
    CompressNode,
    RememberNode,
    RetrieveNode,
    ScoreNode,
    acontext_messages,
    context_messages,
)
from langgraph_taoctx.state import ContextState
from langgraph_taoctx.wiring import add_context_nodes

__all__ = [
    "AssembleNode",
    "CompressNode",
    "ContextState",
    "RememberNode",
    "RetrieveNode",
    "ScoreNode",
    "acontext_messages",
    "add_context_nodes",
    "context_messages",
]
