"""LangGraph's long-term store, on the same database as the memory."""

from langgraph_taoctx.store.store import ChromaStore

__all__ = ["ChromaStore"]
