"""Context and memory for LangGraph agents. `Memory` itself is in `langchain_taoctx`."""

from langgraph_taoctx.checkpointer import ChromaSaver
from langgraph_taoctx.maintenance import export_jsonl, import_jsonl, purge, repair
from langgraph_taoctx.middleware import ContextMiddleware
from langgraph_taoctx.nodes import (
    AssembleNode,
    CompressNode,
    ExtractGraphNode,
    RememberNode,
    RetrieveNode,
    ScoreNode,
    acontext_messages,
    context_messages,
)
from langgraph_taoctx.state import ContextState
from langgraph_taoctx.store import ChromaStore
from langgraph_taoctx.tools import memory_tools
from langgraph_taoctx.wiring import add_context_nodes

__all__ = [
    "AssembleNode",
    "ChromaSaver",
    "ChromaStore",
    "CompressNode",
    "ContextMiddleware",
    "ContextState",
    "ExtractGraphNode",
    "RememberNode",
    "RetrieveNode",
    "ScoreNode",
    "acontext_messages",
    "add_context_nodes",
    "context_messages",
    "export_jsonl",
    "import_jsonl",
    "memory_tools",
    "purge",
    "repair",
]
