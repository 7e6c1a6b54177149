"""A LangGraph checkpointer on Chroma that stores each message once."""

from langgraph_taoctx.checkpointer.saver import ChromaSaver

__all__ = ["ChromaSaver"]
