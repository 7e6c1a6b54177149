"""Context and memory for LangChain agents. For graphs, see `langgraph_taoctx`."""

from typing import TYPE_CHECKING

from langchain_taoctx._exports import lazy_exports

if TYPE_CHECKING:
    from langchain_taoctx.core.compression.prompt import (
        Compressed,
        acompress_prompt,
        compress_prompt,
    )
    from langchain_taoctx.core.digest.api import adigest, digest
    from langchain_taoctx.core.errors import (
        BudgetError,
        EmbedderMismatchError,
        ModelError,
        StorageError,
        TaoctxError,
        TaoctxWarning,
        UsageError,
    )
    from langchain_taoctx.core.extraction.chat_model import ChatModelExtractor
    from langchain_taoctx.core.graph.facts import Extractor, Fact, Reading
    from langchain_taoctx.core.graph.nodes import DecisionStep, GraphEdge, GraphNode
    from langchain_taoctx.core.memory import Memory
    from langchain_taoctx.core.records import Hit, Preference, TurnRecord
    from langchain_taoctx.core.report import Prepared, Report
    from langchain_taoctx.core.user_graph import Graph
    from langchain_taoctx.reply_cache import SemanticCache
    from langchain_taoctx.retriever import MemoryRetriever
    from langchain_taoctx.runnable import ContextRunnable
else:
    __getattr__, __dir__ = lazy_exports(
        __name__,
        {
            ".core.compression.prompt": ["Compressed", "acompress_prompt", "compress_prompt"],
            ".core.digest.api": ["adigest", "digest"],
            ".core.errors": [
                "BudgetError",
                "EmbedderMismatchError",
                "ModelError",
                "StorageError",
                "TaoctxError",
                "TaoctxWarning",
                "UsageError",
            ],
            ".core.extraction.chat_model": ["ChatModelExtractor"],
            ".core.graph.facts": ["Extractor", "Fact", "Reading"],
            ".core.graph.nodes": ["DecisionStep", "GraphEdge", "GraphNode"],
            ".core.memory": ["Memory"],
            ".core.records": ["Hit", "Preference", "TurnRecord"],
            ".core.report": ["Prepared", "Report"],
            ".core.user_graph": ["Graph"],
            ".reply_cache": ["SemanticCache"],
            ".retriever": ["MemoryRetriever"],
            ".runnable": ["ContextRunnable"],
        },
    )

__all__ = [
    "BudgetError",
    "ChatModelExtractor",
    "Compressed",
    "ContextRunnable",
    "DecisionStep",
    "EmbedderMismatchError",
    "Extractor",
    "Fact",
    "Graph",
    "GraphEdge",
    "GraphNode",
    "Hit",
    "Memory",
    "MemoryRetriever",
    "ModelError",
    "Preference",
    "Prepared",
    "Reading",
    "Report",
    "SemanticCache",
    "StorageError",
    "TaoctxError",
    "TaoctxWarning",
    "TurnRecord",
    "UsageError",
    "acompress_prompt",
    "adigest",
    "compress_prompt",
    "digest",
]
