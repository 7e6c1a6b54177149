import re

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    HumanInTheLoopMiddleware,
)
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.tools import tool
from langchain_tests.integration_tests import ToolsIntegrationTests
from langchain_tests.unit_tests import ToolsUnitTests
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langchain_taoctx import BudgetError, ContextRunnable, Memory
from langchain_taoctx.core.messages.injected import BRIEF
from langgraph_taoctx import ChromaStore, ContextMiddleware, memory_tools
from tests.support import (
    FACT,
    QUESTION,
    ScriptedModel,
    assert_paired,
    chat,
    fill,
    filler,
    recalled,
    step,
    stored,
    text,
)

FRIDAY = {"configurable": {"user_id": "ada", "thread_id": "friday"}}
SYSTEM = "You are a careful assistant."


@tool
def read(topic: str) -> str:
    """Read the list about a topic."""
    return filler(150, topic)


def calling(name, **arguments):
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": f"{name}{arguments}"}])


def reference_in(messages):
    return re.findall(r"ref (\w+)\]", text(messages))[-1]


@pytest.mark.parametrize("is_async", [False, True])
async def test_one_line_adds_recall_recording_and_the_budget(memory, count, is_async):
    model = ScriptedModel(replies=[calling("read", topic=f"bin{n}") for n in range(5)])
    middleware = [ContextMiddleware(fill(memory), max_prompt_tokens=900)]
    agent = create_agent(model, [read], system_prompt=SYSTEM, middleware=middleware)
    given = {"messages": QUESTION}
    state = await agent.ainvoke(given, FRIDAY) if is_async else agent.invoke(given, FRIDAY)
    for request in model.requests:
        assert_paired(request)
        assert request[0].text == SYSTEM and FACT in request[1].text and request[2].text == QUESTION
        assert count(text(request)) < 900
    assert list(state) == ["messages"] and FACT not in text(state["messages"])
    assert memory.turns(user_id="ada", thread_id="friday")[0].messages == state["messages"]
    history = [SystemMessage(SYSTEM), *state["messages"][:-1]]
    chained = ContextRunnable(memory, max_prompt_tokens=900, tools=[read]).invoke(history, FRIDAY)
    assert chained == model.requests[-1]


def test_a_missing_budget_comes_from_the_models_profile(memory):
    reports, history = [], [QUESTION, *step(filler(900))]
    model = ScriptedModel(profile={"max_input_tokens": 2000, "max_output_tokens": 100})
    for budget in (None, 500):
        middleware = ContextMiddleware(memory, max_prompt_tokens=budget, on_report=reports.append)
        create_agent(model, middleware=[middleware]).invoke({"messages": history})
    ContextRunnable(memory, on_report=reports.append).wrap(model.bind_tools([read])).invoke(history)
    assert [report.max_prompt_tokens for report in reports] == [1710, 500, 1710]
    assert all(report.prompt_tokens <= report.max_prompt_tokens for report in reports)


def test_a_budget_below_the_system_prompt_is_an_error(memory):
    middleware = [ContextMiddleware(memory, max_prompt_tokens=100)]
    with pytest.raises(BudgetError, match="system prompt"):
        create_agent(ScriptedModel(), system_prompt=filler(50), middleware=middleware).invoke(
            {"messages": "hi"}
        )


def test_the_user_survives_an_interrupt_and_the_memory_comes_from_the_store(memory):
    model = ScriptedModel(replies=[calling("search_memory", query="sourdough")])
    agent = create_agent(
        model,
        memory_tools(),
        middleware=[HumanInTheLoopMiddleware({"search_memory": True}), ContextMiddleware()],
        checkpointer=InMemorySaver(),
        store=ChromaStore(fill(memory)),
    )
    config = {"configurable": {"thread_id": "friday"}}
    agent.invoke({"messages": QUESTION}, config, context={"user_id": "ada"})
    agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)
    assert FACT in model.requests[1][0].text and "came out flat" in model.requests[1][-1].text
    assert "search_memory(" not in model.requests[1][-1].text
    assert stored(memory, thread_id="friday") == [[QUESTION, "", "[…]", "OK"]]


def test_what_other_middleware_clears_is_still_recorded_whole(memory):
    model = ScriptedModel(replies=[calling("read", topic=topic) for topic in "ab"])
    clearing = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=10, keep=0)])
    create_agent(model, [read], middleware=[clearing, ContextMiddleware(memory)]).invoke(
        {"messages": "go"}, FRIDAY
    )
    assert "[cleared]" in text(model.requests[-1])
    assert stored(memory) == [["go", "", filler(150, "a"), "", filler(150, "b"), "OK"]]


def test_an_agent_expands_what_its_prompt_left_out(memory):
    model = ScriptedModel(
        replies=[
            calling("read", topic="tin"),
            lambda sent: calling("expand", ref=reference_in(sent), start_line=78, end_line=79),
        ]
    )
    middleware = [ContextMiddleware(memory, max_prompt_tokens=1200)]
    create_agent(model, [read, *memory_tools(memory)], middleware=middleware).invoke(
        {"messages": "go"}, FRIDAY
    )
    wanted = "\n".join(filler(150, "tin").splitlines()[77:79])
    assert wanted not in text(model.requests[1]) and wanted in model.requests[2][-1].text


@pytest.mark.parametrize("separator", ["\n", " "])
def test_expand_reaches_all_of_a_recalled_text_in_bounded_pieces(memory, count, separator):
    original = f"{filler(40)}\n{FACT}\n{filler(40, 'tin')}".replace("\n", separator)
    memory.add(["Read it.", *step(original)], user_id="ada", thread_id="monday")
    ref = reference_in(memory.prepare(QUESTION, user_id="ada", memory_tokens=120).messages)
    _, expand, *_ = memory_tools(memory, max_tokens=200)
    assert FACT in expand.invoke({"ref": ref, "query": "database"}, FRIDAY)
    pieces, onward = [], {}
    while onward is not None:
        result = expand.invoke({"ref": f"ref {ref}", **onward}, FRIDAY)
        assert count(result) <= 200
        body, _, rest = result.split("\n", 3)[3].rpartition("\n")[0].partition("\n[… go on with ")
        pieces.append(body)
        onward = dict(re.findall(r"(\w+)=(\d+)", rest)) or None
    assert len(pieces) > 4 and separator.strip(" ").join(pieces) == original


def test_the_tools_take_the_user_from_the_run_alone(memory):
    memory.add(chat(f"{FACT}\n{filler(200)}"), user_id="ada")
    ref = reference_in(memory.prepare(QUESTION, user_id="ada", memory_tokens=120).messages)
    search, expand, *_ = memory_tools(memory)
    for scope in ({"user_id": "eve"}, {"user_id": "ada", "project": "other"}, {}):
        run = {"configurable": scope}
        assert (
            search.invoke({"query": QUESTION, "user_id": "ada"}, run)
            == "Nothing in memory matches."
        )
        assert "No text has the ref" in expand.invoke({"ref": ref, "user_id": "ada"}, run)
    assert FACT in search.invoke({"query": QUESTION}, FRIDAY) and list(search.args) == ["query"]
    assert "lines 1-201" in expand.invoke({"ref": ref, "start_line": 999}, FRIDAY)
    memory.forget(user_id="ada")
    assert FACT not in expand.invoke({"ref": ref}, FRIDAY)
    assert not recalled(memory.prepare(QUESTION, user_id="ada").messages)


class EachTool:
    @pytest.fixture(autouse=True, params=range(4))
    def _tool(self, memory, request):
        self.built = memory_tools(memory)[request.param]

    @property
    def tool_constructor(self):
        return self.built

    @property
    def tool_invoke_params_example(self):
        examples = {"query": QUESTION, "ref": "1a2b3c", "decision": "PostgreSQL"}
        return {name: value for name, value in examples.items() if name in self.built.args}


class TestToolsUnitSuite(EachTool, ToolsUnitTests):
    pass


class TestToolsIntegrationSuite(EachTool, ToolsIntegrationTests):
    pass


@pytest.mark.parametrize("system", [None, SYSTEM])
def test_brief_answers_adds_one_line_to_the_system_prompt(tmp_path, system):
    with Memory(tmp_path, brief_answers=True) as memory:
        model, middleware = ScriptedModel(), [ContextMiddleware(memory)]
        create_agent(model, system_prompt=system, middleware=middleware).invoke({"messages": "Hi"})
        first, _ = sent = model.requests[0]
        assert first.type == "system" and first.text.splitlines() == [
            *filter(None, [system]),
            BRIEF,
        ]
        assert memory.prepare(sent).messages == sent
