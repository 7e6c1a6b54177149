"""`ChromaStore`: the memory's turns, and nodes that find their memory in it."""

import pytest
from langgraph.graph import START, StateGraph
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from langchain_taoctx import UsageError
from langgraph_taoctx import ChromaStore, ContextState, add_context_nodes, context_messages
from tests.fixtures import stores
from tests.fixtures.stores import ADA, keys
from tests.support import FACT, QUESTION, ScriptedModel, chat, fill, recalled

local, other, store = stores.local, stores.other, stores.store


def test_turns_are_listed_searched_and_forgotten(store, other):
    fill(store.memory)
    assert other.list_namespaces() == [ADA]
    listed = other.search(ADA)
    assert keys(listed) == [turn.id for turn in store.memory.turns(user_id="ada")]
    assert other.search(ADA, offset=1, limit=2) == listed[1:3]
    assert other.search(ADA, filter={"at": {"$lt": "2024-04"}}) == listed[:1]
    (best,) = other.search(ADA, query=QUESTION, limit=1)
    assert FACT in best.value["text"] and best.score and other.get(ADA, best.key) == best
    assert not other.search(ADA, query=QUESTION, filter={"thread_id": "sunday"})
    store.delete(ADA, best.key)
    assert other.get(ADA, best.key) is None and len(other.memory.turns(user_id="ada")) == 5


def test_only_a_users_own_namespace_reaches_their_turns(local):
    users = ["ann", "ann@example.com", "ann@example%2Ecom", "*"]
    for user in users:
        local.memory.add(chat(f"I am {user}"), user_id=user)
    local.memory.add(chat("I have no user"), thread_id="alone")
    (key,) = local.memory.add(chat("I am at work"), user_id="ann", project="v1.2")
    spaces = [ChromaStore.turns_namespace(user) for user in users]
    work = ChromaStore.turns_namespace("ann", "v1.2")
    assert local.list_namespaces() == sorted([*spaces, work])
    assert local.list_namespaces(prefix=spaces[0]) == [spaces[0], work]
    for query in (None, "Who am I?"):
        for user, space in zip(users[1:], spaces[1:], strict=True):
            found = local.search(space, query=query)
            assert [item.value["text"] for item in found] == [f"user: I am {user}"]
        assert keys(local.search(work, query=query)) == [key]
        assert len(local.search(spaces[0], query=query)) == 2
        for prefix in ((), ADA[:1], ADA[:2], (*ADA[:2], "*"), (*ADA[:2], "%61nn")):
            assert local.search(prefix, query=query) == []
    for space in spaces:
        local.delete(space, key)
    assert local.get(work, key)


class Wrapper(BaseStore):
    def __init__(self, store):
        self._store = store

    batch = abatch = None


def chat_graph(model, store):
    builder = StateGraph(ContextState)
    builder.add_node("model", lambda state: {"messages": model.invoke(context_messages(state))})
    ctx = add_context_nodes(builder, model_node="model")
    builder.add_edge(START, ctx.entry)
    builder.add_edge("model", ctx.exit)
    return builder.compile(store=store)


async def test_nodes_without_a_memory_use_the_graphs_store(local):
    model = ScriptedModel()
    monday, friday = ({"configurable": {"user_id": "ada", "thread_id": t}} for t in "mf")
    chat_graph(model, local).invoke({"messages": FACT}, monday)
    await chat_graph(model, Wrapper(local)).ainvoke({"messages": QUESTION}, friday)
    assert FACT in recalled(model.requests[-1])


@pytest.mark.parametrize("store", [None, InMemoryStore()])
def test_nodes_without_any_memory_say_how_to_give_one(store):
    with pytest.raises(UsageError, match="store=ChromaStore"):
        chat_graph(ScriptedModel(), store).invoke({"messages": FACT})
