"""The stored graph. A marker extractor makes the facts exact; the last tests use the real one."""

import re
import threading
from datetime import datetime

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import END, START, StateGraph

from langchain_taoctx import ContextRunnable, Fact, Memory, TaoctxWarning, UsageError
from langgraph_taoctx import (
    ContextMiddleware,
    ContextState,
    ExtractGraphNode,
    export_jsonl,
    import_jsonl,
    memory_tools,
    purge,
)
from tests.support import ScriptedModel, chat, recalled, step, stored

ADA = {"configurable": {"user_id": "ada", "thread_id": "friday"}}
MYSQL = "Let's use MySQL for the orders database."
POSTGRES = "Switch the orders database from MySQL to PostgreSQL, because we need JSONB."


class Markers:
    """Reads `{decision: Redis | reason=speed}`."""

    def extract(self, reading):
        return [
            Fact(
                type=kind,
                label=label,
                evidence=said,
                message=n,
                **dict(re.findall(r"\| (\w+)=([^|]*\w)", rest)),
            )
            for n, message in enumerate(reading.messages)
            for said, kind, label, rest in re.findall(
                r"(\{(\w+): ([^|}]*\w) ?(.*?)\})", message.text
            )
        ]


@pytest.fixture
def marked(location):
    with Memory(location, extractor=Markers(), strict=True) as memory:
        yield memory


def say(memory, text, day, **scope):
    scope = {"user_id": "ada", "thread_id": f"day{day}", **scope}
    return memory.add(chat(text, "OK"), at=datetime(2024, 3, day), **scope)[0]


def labels(memory, status="active", **scope):
    return [node.label for node in memory.graph(user_id="ada", **scope).decisions(status)]


def switch(memory):
    return [
        say(memory, "{decision: MySQL | subject=orders}", 1),
        say(memory, "{decision: PostgreSQL | subject=orders | reason=JSONB}", 5),
    ]


def test_a_replaced_decision_stays_with_its_reason_across_threads_and_workers(marked, location):
    with Memory(location) as other:
        assert labels(other) == []
        _, turn = switch(marked)
        graph = other.graph(user_id="ada")
        (change,) = graph.why("postgres")
        assert (change.old, change.new, change.reason, change.turn_id) == (
            "MySQL",
            "PostgreSQL",
            "JSONB",
            turn,
        )
        assert graph.why("Why did we drop MySQL?") == [change] and graph.why("zebras") == []
        assert [(e.source, e.relation, e.target) for e in graph.edges()] == [
            (change.new_id, "supersedes", change.old_id)
        ]
    assert labels(marked, as_of=datetime(2024, 3, 4)) == labels(marked, "superseded") == ["MySQL"]
    assert labels(marked, project="other") == marked.graph(user_id="eve").nodes() == []
    assert labels(marked, None, thread_id="day1") == ["MySQL"]


def test_a_history_imported_late_does_not_replace_a_newer_decision(marked):
    say(marked, "{decision: PostgreSQL | subject=orders}", 5)
    assert labels(marked) == ["PostgreSQL"]
    say(marked, "{decision: MySQL | subject=orders}", 1)
    assert labels(marked) == ["PostgreSQL"] and labels(marked, "superseded") == ["MySQL"]


def test_forgetting_or_regenerating_removes_what_came_from_it(marked):
    marked.forget(user_id="ada", turn_id=switch(marked)[1])
    assert labels(marked, None) == labels(marked) == ["MySQL"]
    asked = HumanMessage("{task: pick a cache}", id="q")
    for choice in ("Memcached", "Redis"):
        marked.add([asked, AIMessage(f"{{decision: {choice}}}")], user_id="ada", thread_id="t")
    assert [n.label for n in marked.graph(user_id="ada").nodes()] == [
        "MySQL",
        "pick a cache",
        "Redis",
    ]


def test_a_forgotten_user_leaves_no_fact_in_the_files(tmp_path):
    with Memory(tmp_path / "m", extractor=Markers()) as memory:
        switch(memory)
        graph = memory.graph(user_id="ada")
        graph.correct(graph.record_decision("Redis").id, label="Valkey")
        graph.correct(graph.decisions()[0].id, reason="cheaper")
        memory.forget(user_id="ada")
        purge(memory)
        assert graph.nodes() == []
        rows = memory._archive.database.table("turns").find()
        assert not re.search(rb"SQL|Redis|Valkey|cheaper", b"".join(row.data for row in rows))


def test_corrections_hold_and_survive_an_export(marked, tmp_path):
    switch(marked)
    say(marked, "{task: write docs} {error: tests hang}", 6)
    graph = marked.graph(user_id="ada")
    assert graph.correct(graph.nodes("task")[0].id, status="completed").label == "write docs"
    graph.correct(graph.decisions()[0].id, label="PostgreSQL 16")
    graph.invalidate(graph.errors()[0].id)
    graph.record_decision("Redis", subject="cache", reason="speed")
    assert labels(marked) == ["PostgreSQL 16", "Redis"] and "tests hang" not in graph.resume()
    export_jsonl(marked, tmp_path / "all.jsonl")
    with Memory(tmp_path / "copy", extractor=Markers()) as copy:
        for _ in range(2):
            import_jsonl(copy, tmp_path / "all.jsonl")
        assert copy.graph(user_id="ada").nodes() == graph.nodes()
    with pytest.raises(UsageError, match="no node"):
        marked.graph(user_id="eve").invalidate(graph.nodes()[0].id)
    with pytest.raises(UsageError, match="`status` must be one of active"):
        graph.correct(graph.decisions()[0].id, status="completed")


def test_the_resume_has_each_section_within_budget_in_its_domains_words(tmp_path, count):
    with Memory(tmp_path, extractor=Markers()) as memory:
        switch(memory)
        say(
            memory,
            "{goal: ship checkout} {task: add refunds} {task: tax rules | status=in_progress}",
            6,
        )
        say(memory, "{error: timeout in cart} {decision: MongoDB | status=rejected}", 7)
        say(memory, " ".join(f"{{file: src/module_{n}.py}}" for n in range(80)), 8)
        graph = memory.graph(user_id="ada")
        assert graph.resume().splitlines()[:6] == [
            "Goal: ship checkout",
            "In progress: tax rules",
            "Current decisions: PostgreSQL",
            "Changed: MySQL → PostgreSQL (JSONB)",
            "Rejected: MongoDB",
            "Open errors: timeout in cart",
        ]
        assert "Continue with: add refunds" in graph.resume(90)
        assert all(count(graph.resume(budget)) <= budget for budget in (0, 5, 30, 90, 400))
        assert "Incident: ship" in memory.graph(user_id="ada", domain="ops").resume()
        assert graph.search("cart timeouts", k=1) == graph.errors()
        for question in ("Where were we?", "我们上次做到哪了？"):
            assert graph.resume() in recalled(memory.prepare(question, user_id="ada").messages)
        say(memory, "{decision: 订单数据库改用云服务}", 9, project="zh")
        assert memory.graph(user_id="ada", project="zh").resume().startswith("当前决定")


def test_the_block_stays_the_same_while_a_turn_changes_the_graph(marked):
    switch(marked)
    history = [HumanMessage("Which database has orders?")]
    first = marked.prepare(history, user_id="ada", thread_id="t").messages[0]
    history += [AIMessage("{decision: SQLite | subject=orders}"), *step("done")]
    marked.add(history, user_id="ada", thread_id="t")
    marked._pipeline._in_progress.clear()
    assert (
        labels(marked) == ["SQLite"] and "PostgreSQL; replaced MySQL; reason: JSONB" in first.text
    )
    assert marked.prepare(history, user_id="ada", thread_id="t").messages[0].text == first.text


def test_preferences_are_off_by_default_and_cross_projects_when_on(tmp_path):
    wish = "{preference: keep answers brief} {preference: use metric units}"
    with Memory(tmp_path, extractor=Markers()) as memory:
        say(memory, wish, 1)
        assert memory.preferences(user_id="ada") == []
    with Memory(tmp_path, extractor=Markers(), preferences=True) as memory:
        say(memory, wish, 2)
        brief, metric = memory.preferences(user_id="ada")
        memory.forget_preference(metric.id, user_id="ada")
        block = recalled(memory.prepare("Hi", user_id="ada", project="other").messages)
        assert brief.text in block.splitlines() and "metric" not in block
        assert not recalled(memory.prepare("Hi", user_id="eve").messages)
    with Memory(tmp_path) as memory:
        assert not recalled(memory.prepare("Hi", user_id="ada").messages)


def test_closing_waits_for_extraction_in_the_background(tmp_path):
    go = threading.Event()

    class Slow(Markers):
        def extract(self, reading):
            go.wait(30)
            return super().extract(reading)

    with Memory(tmp_path, extractor=Slow(), extract_in_background=True) as memory:
        switch(memory)
        assert len(stored(memory)) == 2 and labels(memory) == []
        go.set()
    with Memory(tmp_path) as memory:
        assert labels(memory) == ["PostgreSQL"]


def test_a_chat_model_that_fails_gives_way_to_the_local_extractor(tmp_path):
    with Memory(tmp_path, extractor=ScriptedModel(replies=["I cannot help."])) as memory:
        with pytest.warns(TaoctxWarning, match="local one stands in"):
            say(memory, MYSQL, 1)
        assert "MySQL" in labels(memory)[0]


def test_a_failed_extraction_keeps_the_turn_and_is_made_up_for(memory, monkeypatch):
    with monkeypatch.context() as patch, pytest.warns(TaoctxWarning, match="extract_graph"):
        patch.setattr("langchain_taoctx.core.extraction.local.read_prose", None)
        ContextRunnable(memory).wrap(ScriptedModel()).invoke(MYSQL, ADA)
    assert stored(memory) == [[MYSQL, "OK"]] and labels(memory) == []
    memory.add("Thanks.", user_id="ada", thread_id="friday")
    assert "MySQL" in labels(memory)[0]


def test_the_node_alone_records_and_extracts_and_recall_marks_what_was_superseded(memory):
    builder = StateGraph(ContextState).add_node("extract", ExtractGraphNode(memory))
    graph = builder.add_edge(START, "extract").add_edge("extract", END).compile()
    for thread, text in enumerate((MYSQL, POSTGRES)):
        graph.invoke(
            {"messages": chat(text, "OK")},
            {"configurable": {"user_id": "ada", "thread_id": thread}},
        )
    block = recalled(memory.prepare("Which database do orders use?", user_id="ada").messages)
    assert re.search(rf"{MYSQL} \[superseded: .*MySQL.*; now .*PostgreSQL", block)
    assert re.search(r"decision \(active.*PostgreSQL.*JSONB", block)
    own = chat(MYSQL, "OK", "Which database do orders use?")
    memory.add(own, user_id="eve")
    assert memory.prepare(own, user_id="eve").messages == own


def test_an_agent_records_a_decision_and_asks_why(memory):
    def calling(name, **arguments):
        return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": name}])

    say(memory, MYSQL, 1)
    replies = [
        calling("record_decision", decision="TiDB", replaces="MySQL", reason="sharding"),
        calling("why", decision="tidb"),
    ]
    model = ScriptedModel(replies=replies)
    create_agent(model, memory_tools(memory), middleware=[ContextMiddleware(memory)]).invoke(
        {"messages": "Go on."}, ADA
    )
    assert re.search("MySQL.* → TiDB; reason: sharding", model.requests[-1][-1].text)
    memory.forget(user_id="ada", turn_id=memory.graph(user_id="ada").decisions()[0].turn_id)
    assert "MySQL" in labels(memory)[0] and len(labels(memory, None)) == 1


@pytest.mark.parametrize(
    ("old", "new"), [("C++", "C#"), ("Redis", "Redis Cluster"), ("retries > 3", "retries < 3")]
)
def test_a_recorded_decision_is_never_taken_for_a_similar_one(memory, old, new):
    for project, links in enumerate([{"replaces": old}, {"subject": "the choice"}]):
        graph = memory.graph(user_id="ada", project=project)
        graph.record_decision(old, subject=links.get("subject"))
        for _ in range(2):
            assert graph.record_decision(new, **links).label == new
        assert [(n.label, n.status) for n in graph.nodes()] == [
            (old, "superseded"),
            (new, "active"),
        ]


def test_corrections_reach_the_steps_and_bring_an_old_decision_back(memory):
    graph = memory.graph(user_id="ada")
    old = graph.record_decision("PostgreSQL", subject="db", reason="known")
    new = graph.record_decision("TiDB", subject="db", reason="sharding")
    graph.correct(new.id, label="CockroachDB", reason="cost")
    assert "PostgreSQL → CockroachDB (cost)" in graph.resume()
    graph.invalidate(new.id)
    assert graph.resume() == "Current decisions: PostgreSQL (known)"
    assert "reason: known" in recalled(memory.prepare("Why PostgreSQL?", user_id="ada").messages)
    graph.record_decision("MySQL", subject="db")
    graph.correct(old.id, status="active")
    assert labels(memory) == ["PostgreSQL"]
