import operator
import pickle
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt
from pydantic import BaseModel
from typing_extensions import TypedDict

from langchain_taoctx import ContextRunnable, Memory, StorageError, TaoctxWarning, UsageError
from langgraph_taoctx import (
    AssembleNode,
    CompressNode,
    ContextState,
    RememberNode,
    RetrieveNode,
    ScoreNode,
    add_context_nodes,
    context_messages,
)
from tests.support import (
    FACT,
    QUESTION,
    ScriptedModel,
    assert_paired,
    chat,
    fill,
    filler,
    recalled,
    stored,
)

FRIDAY = {"configurable": {"user_id": "ada", "thread_id": "friday"}}
THREAD_ONLY = {"configurable": {"thread_id": "friday"}}


@tool
def inventory() -> str:
    """List the shelves."""
    return filler(300)


@tool
def approve() -> str:
    """Ask a person."""
    return interrupt("May I?")


def calling(name):
    return AIMessage("", tool_calls=[{"name": name, "args": {}, "id": f"call-{name}"}])


def agent(memory, model, state=ContextState, checkpointer=None, **options):
    builder = StateGraph(state)
    builder.add_node("model", lambda s: {"messages": [model.invoke(context_messages(s, memory))]})
    builder.add_node("tools", ToolNode([inventory, approve]))
    ctx = add_context_nodes(builder, memory, model_node="model", **options)
    builder.add_edge(START, ctx.entry)
    builder.add_conditional_edges("model", tools_condition, {"tools": "tools", END: ctx.exit})
    builder.add_edge("tools", ctx.entry)
    return builder.compile(checkpointer=InMemorySaver() if checkpointer is None else checkpointer)


async def test_one_thread_is_recalled_in_the_next(memory):
    model = ScriptedModel()
    graph = agent(memory, model)
    graph.invoke({"messages": FACT}, {"configurable": {"user_id": "ada", "thread_id": "monday"}})
    state = await graph.ainvoke({"messages": QUESTION}, FRIDAY)
    assert FACT in recalled(model.requests[-1])
    assert stored(memory) == [[FACT, "OK"], [QUESTION, "OK"]]
    assert state["taoctx"]["report"]["recalled_tokens"] > 0


def test_recalled_text_is_in_no_checkpoint_and_no_stream(memory):
    model = ScriptedModel(replies=[calling("inventory")])
    graph = agent(fill(memory), model)
    events = list(
        graph.stream({"messages": QUESTION}, FRIDAY, stream_mode=["values", "updates", "messages"])
    )
    saved = list(graph.checkpointer.list(None))
    assert b"PostgreSQL" not in pickle.dumps([events, saved]) and b"orders" in pickle.dumps(saved)
    first, second = model.requests
    assert FACT in recalled(first) and second[: len(first)] == first
    assert len(stored(memory, thread_id="friday")[0]) == 4


def test_prepare_the_runnable_and_the_nodes_give_one_prompt(memory):
    for n in range(12):
        memory.add(chat(f"The orders database has replica {n}. {filler(6, n)}"), user_id="ada")
    request, model = chat(*(filler(9, f"bin{n}") for n in range(8)), QUESTION), ScriptedModel()
    budgets = {"memory_tokens": 300, "max_prompt_tokens": 900}
    agent(memory, model, **budgets).invoke({"messages": request}, FRIDAY)
    memory.forget(user_id="ada", thread_id="friday")
    expected = memory.prepare(request, user_id="ada", thread_id="other", **budgets).messages
    chained = ContextRunnable(memory, **budgets).invoke(request, FRIDAY)
    assert "replica" in recalled(expected)
    assert (
        [m.text for m in model.requests[0]]
        == [m.text for m in expected]
        == [m.text for m in chained]
    )


class Appending(TypedDict):
    messages: Annotated[list, operator.add]


class Pydantic(BaseModel):
    messages: Annotated[list, add_messages]


@dataclass
class Dataclass:
    messages: Annotated[list, add_messages]


@pytest.mark.parametrize("state", [MessagesState, Appending, Pydantic, Dataclass])
def test_the_users_own_state_class_gets_recall_and_the_budget(memory, count, state):
    model = ScriptedModel(replies=[calling("inventory")])
    agent(fill(memory), model, state, max_prompt_tokens=400).invoke(
        {"messages": chat(QUESTION)}, FRIDAY
    )
    assert (
        FACT in recalled(model.requests[1]) and sum(count(m.text) for m in model.requests[1]) < 400
    )
    assert len(stored(memory, thread_id="friday")) == 1


@pytest.mark.parametrize(
    "nodes",
    [
        [],
        [RetrieveNode],
        [ScoreNode],
        [AssembleNode],
        [RetrieveNode, ScoreNode, CompressNode, AssembleNode],
    ],
)
def test_any_choice_of_nodes_gives_the_model_its_context(memory, nodes):
    model = ScriptedModel()

    def answer(state):
        system = SystemMessage("Be brief.")
        return {
            "messages": model.invoke(
                context_messages({**state, "messages": [system, *state["messages"]]}, memory)
            )
        }

    builder = StateGraph(ContextState)
    steps = [*(node(fill(memory)) for node in nodes), answer, RememberNode(fill(memory))]
    for n, action in enumerate(steps):
        builder.add_node(str(n), action)
    for edge in pairwise([START, *map(str, range(len(steps)))]):
        builder.add_edge(*edge)
    builder.compile().invoke({"messages": QUESTION}, FRIDAY)
    assert FACT in recalled(model.requests[0]) and stored(memory, thread_id="friday") == [
        [QUESTION, "OK"]
    ]


def test_the_context_comes_before_the_config_and_overrides_the_nodes(memory):
    model = ScriptedModel()
    graph = agent(fill(memory, "bob"), model, memory_tokens=0)
    graph.invoke({"messages": QUESTION}, FRIDAY, context={"user_id": "bob"})
    graph.invoke({"messages": QUESTION}, FRIDAY, context={"user_id": "bob", "memory_tokens": 200})
    graph.invoke({"messages": QUESTION}, THREAD_ONLY, context={"user_id": "", "memory_tokens": 200})
    assert [FACT in recalled(request) for request in model.requests] == [False, True, False]


def test_after_an_interrupt_and_a_restart_the_model_still_has_its_context(tmp_path):
    model, saver = ScriptedModel(replies=[calling("approve"), "Done."]), InMemorySaver()
    with fill(Memory(tmp_path)) as memory:
        graph = agent(memory, model, checkpointer=saver)
        graph.invoke({"messages": QUESTION}, THREAD_ONLY, context={"user_id": "ada"})
    with Memory(tmp_path) as memory:
        agent(memory, model, checkpointer=saver).invoke(Command(resume="yes"), THREAD_ONLY)
        assert FACT in recalled(model.requests[1])
        assert stored(memory, thread_id="friday") == [[QUESTION, "", "yes", "Done."]]


def test_an_abandoned_interrupt_still_gives_a_valid_request(memory):
    model = ScriptedModel(replies=[calling("approve")])
    graph = agent(memory, model)
    graph.invoke({"messages": "Delete it."}, FRIDAY)
    graph.invoke({"messages": "Never mind."}, FRIDAY)
    assert_paired(model.requests[1])
    assert stored(memory) == [["Delete it.", ""], ["Never mind.", "OK"]]


@pytest.mark.parametrize("node", ["retrieve", "compress", "model"])
def test_a_replay_replaces_the_abandoned_reply(memory, node):
    model = ScriptedModel(replies=["It was Oracle.", "It was PostgreSQL."])
    graph = agent(fill(memory), model)
    graph.invoke({"messages": QUESTION}, FRIDAY)
    graph.invoke(None, next(s for s in graph.get_state_history(FRIDAY) if s.next == (node,)).config)
    assert FACT in recalled(model.requests[1]) and "Oracle" not in recalled(model.requests[1])
    assert stored(memory, thread_id="friday") == [[QUESTION, "It was PostgreSQL."]]
    assert "Oracle" not in recalled(memory.prepare("Was it Oracle?", user_id="ada").messages)


def test_a_fork_with_another_question_recalls_for_that_question(memory):
    model = ScriptedModel()
    graph = agent(fill(memory), model)
    graph.invoke({"messages": "Why was my sourdough flat?"}, FRIDAY)
    before = next(s for s in graph.get_state_history(FRIDAY) if s.next == ("model",))
    edited = before.values["messages"][0].model_copy(update={"content": QUESTION})
    graph.invoke(None, graph.update_state(before.config, {"messages": [edited]}))
    assert FACT in recalled(model.requests[1]) and "sourdough" not in recalled(model.requests[1])
    assert stored(memory, thread_id="friday") == [[QUESTION, "OK"]]


def test_a_history_resent_to_a_graph_with_no_checkpointer_is_stored_once(memory):
    graph, history = agent(memory, ScriptedModel(), checkpointer=False), []
    for said in ("one", "two", "two"):
        graph.invoke({"messages": [*history, ("user", said)]}, FRIDAY)
        history += [("user", said), ("assistant", "OK")]
    assert stored(memory) == [["one", "OK"], ["two", "OK"], ["two", "OK"]]


def test_another_users_progress_in_the_input_recalls_nothing_of_theirs(memory):
    model = ScriptedModel()
    graph = agent(fill(memory), model)
    graph.invoke({"messages": QUESTION}, FRIDAY)
    copied = next(s for s in graph.get_state_history(FRIDAY) if s.next == ("model",)).values
    eve = {"configurable": {"user_id": "eve", "thread_id": "friday"}}
    assert FACT in recalled(context_messages(copied, memory, config=FRIDAY))
    assert recalled(context_messages(copied, memory, config=eve)) == ""


def test_when_storage_fails_the_model_is_still_called_unless_strict(memory):
    memory.close()
    with pytest.warns(TaoctxWarning):
        state = agent(memory, ScriptedModel()).invoke({"messages": QUESTION}, FRIDAY)
    failed = [s["name"] for s in state["taoctx"]["report"]["stages"] if s["status"] == "failed"]
    assert state["messages"][-1].text == "OK" and failed == [
        "retrieve",
        "remember",
        "extract_graph",
    ]
    with pytest.raises(StorageError):
        agent(memory, ScriptedModel(), strict=True).invoke({"messages": QUESTION}, FRIDAY)


def test_mistakes_are_named(memory):
    builder = StateGraph(ContextState).add_node("score", lambda state: {})
    with pytest.raises(UsageError, match="'score'.*prefix"):
        add_context_nodes(builder, memory)
    assert add_context_nodes(builder, memory, prefix="ctx_").entry == "ctx_retrieve"
    with pytest.raises(UsageError, match="memory_profile"):
        RetrieveNode(memory, memory_profile="tight")
    with pytest.raises(UsageError, match="`memory`"):
        RetrieveNode("./memory")
    with pytest.raises(UsageError, match="messages"):
        context_messages({"question": "hi"}, memory)
