"""A model/tools loop that recalls an earlier thread.

Set TAOCTX_BASE_URL and TAOCTX_MODEL to use an OpenAI-compatible model in place of the stand-in.
"""

import os
from tempfile import TemporaryDirectory

from langchain_core.messages import AIMessage, get_buffer_string
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from langchain_taoctx import Memory
from langgraph_taoctx import ContextState, add_context_nodes, context_messages


@tool
def disk_usage() -> str:
    """How full the database server's disk is."""
    return "The disk is 62% full."


def stand_in(messages):
    """Calls the tool once, then answers with the prompt that it got."""
    if messages[-1].type != "tool":
        return AIMessage("", tool_calls=[{"name": "disk_usage", "args": {}, "id": "call_1"}])
    return AIMessage(f"The model would be sent:\n{get_buffer_string(messages)}")


def chat_model(settings, tools):
    if not (settings.base_url and settings.model):
        return RunnableLambda(stand_in)
    from langchain_openai import ChatOpenAI

    key = os.environ.get("OPENAI_API_KEY") or "unused"
    model = ChatOpenAI(base_url=settings.base_url, model=settings.model, api_key=key)
    return model.bind_tools(tools)


with TemporaryDirectory() as folder, Memory(folder) as memory:
    monday = [("user", "We chose Postgres as the database for billing."), ("assistant", "Noted.")]
    memory.add(monday, user_id="ada", thread_id="monday")

    tools = [disk_usage]
    model = chat_model(memory.settings, tools)

    def call_model(state):
        return {"messages": model.invoke(context_messages(state, memory))}

    builder = StateGraph(ContextState)
    builder.add_node("model", call_model)
    builder.add_node("tools", ToolNode(tools))
    ctx = add_context_nodes(builder, memory, model_node="model", tools=tools)
    builder.add_edge(START, ctx.entry)
    builder.add_conditional_edges("model", tools_condition, {"tools": "tools", END: ctx.exit})
    builder.add_edge("tools", ctx.entry)
    graph = builder.compile()

    config = {"configurable": {"user_id": "ada", "thread_id": "friday"}}
    question = "Which database does billing use, and how full is its disk?"
    print(graph.invoke({"messages": [("user", question)]}, config)["messages"][-1].text)
