"""A chain that is told something in one thread and recalls it in another.

Set TAOCTX_BASE_URL and TAOCTX_MODEL to use an OpenAI-compatible model in place of the stand-in.
"""

import os
from tempfile import TemporaryDirectory

from langchain_core.messages import AIMessage, get_buffer_string
from langchain_core.runnables import RunnableLambda

from langchain_taoctx import ContextRunnable, Memory


def stand_in(messages):
    print(f"The model would be sent:\n{get_buffer_string(messages)}")
    return AIMessage("Noted.")


def chat_model(settings):
    if not (settings.base_url and settings.model):
        return RunnableLambda(stand_in)
    from langchain_openai import ChatOpenAI

    key = os.environ.get("OPENAI_API_KEY") or "unused"
    return ChatOpenAI(base_url=settings.base_url, model=settings.model, api_key=key)


with TemporaryDirectory() as folder, Memory(folder) as memory:
    chain = ContextRunnable(memory).wrap(chat_model(memory.settings))
    for thread, text in [
        ("monday", "We chose Postgres as the database for billing."),
        ("friday", "Which database does billing use?"),
    ]:
        print(f"\n--- {thread} ---")
        reply = chain.invoke(text, {"configurable": {"user_id": "ada", "thread_id": thread}})
        print(f"Reply: {reply.text}")
