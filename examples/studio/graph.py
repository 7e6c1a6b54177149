"""A chat with memory, for `langgraph dev`. The server supplies the checkpointer and the store.

Set TAOCTX_BASE_URL and TAOCTX_MODEL to use an OpenAI-compatible model in place of the stand-in.
"""

import os
from functools import cache
from typing import Literal

from langchain_core.messages import AIMessage, get_buffer_string
from langchain_core.runnables import RunnableLambda
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel, Field

from langgraph_taoctx import ContextState, add_context_nodes, context_messages
from langgraph_taoctx.store.lookup import memory_of


class Context(BaseModel):
    """Studio shows these as the assistant's settings. An empty one keeps the memory's own."""

    user_id: str = Field("", description="Whose memory. If empty, it stays within the thread.")
    project: str = Field("", description="Separates one user's memories.")
    memory_profile: Literal["baseline", "balanced", "low"] | None = Field(
        None, description="How tightly recalled turns are compressed."
    )
    memory_tokens: int | None = Field(None, ge=0, description="The cap on what is recalled.")
    max_prompt_tokens: int | None = Field(None, gt=0, description="The cap on the whole prompt.")


def stand_in(messages):
    """Answers with what was recalled, less the tags and the label round it."""
    blocks = [m for m in messages if m.text.startswith("<retrieved_memory>")]
    recalled = get_buffer_string(blocks).splitlines()[2:-1] or ["(nothing)"]
    return AIMessage("\n".join(["No model is set. One would have been reminded of:", *recalled]))


@cache
def chat_model(base_url, model):
    if not (base_url and model):
        return RunnableLambda(stand_in)
    from langchain_openai import ChatOpenAI

    key = os.environ.get("OPENAI_API_KEY") or "unused"
    return ChatOpenAI(base_url=base_url, model=model, api_key=key)


def call_model(state):
    settings = memory_of().settings
    model = chat_model(settings.base_url, settings.model)
    return {"messages": model.invoke(context_messages(state))}


builder = StateGraph(
    ContextState, context_schema=Context, input_schema=MessagesState, output_schema=ContextState
)
builder.add_node("model", call_model)
ctx = add_context_nodes(builder, model_node="model")
builder.add_edge(START, ctx.entry)
builder.add_edge("model", ctx.exit)
graph = builder.compile()
