"""Context and memory for LangGraph agents. `Memory` itself is in `langchain_taoctx`."""

from typing import TYPE_CHECKING

from langchain_taoctx._exports import lazy_exports

if TYPE_CHECKING:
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
else:
    __getattr__, __dir__ = lazy_exports(
        __name__,
        {
            ".checkpointer": ["ChromaSaver"],
            ".maintenance": ["export_jsonl", "import_jsonl", "purge", "repair"],
            ".middleware": ["ContextMiddleware"],
            ".nodes": [
                "AssembleNode",
                "CompressNode",
                "ExtractGraphNode",
                "RememberNode",
                "RetrieveNode",
                "ScoreNode",
                "acontext_messages",
                "context_messages",
            ],
            ".state": ["ContextState"],
            ".store": ["ChromaStore"],
            ".tools": ["memory_tools"],
            ".wiring": ["add_context_nodes"],
        },
    )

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
