"""Context and memory for LangChain agents. For graphs, see `langgraph_taoctx`."""

from langchain_taoctx.core.compression.prompt import Compressed, acompress_prompt, compress_prompt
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
from langchain_taoctx.core.memory import Memory
from langchain_taoctx.core.records import Hit, TurnRecord
from langchain_taoctx.core.report import Prepared, Report
from langchain_taoctx.retriever import MemoryRetriever
from langchain_taoctx.runnable import ContextRunnable

__all__ = [
    "BudgetError",
    "Compressed",
    "ContextRunnable",
    "EmbedderMismatchError",
    "Hit",
    "Memory",
    "MemoryRetriever",
    "ModelError",
    "Prepared",
    "Report",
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
