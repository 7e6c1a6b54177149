"""How facts add up to a graph. No model is involved."""

from datetime import UTC, datetime, timedelta
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langchain_taoctx.core.graph.facts import Fact
from langchain_taoctx.core.graph.nodes import NodeType, Status, statuses_of
from langchain_taoctx.core.graph.resolve import apply
from langchain_taoctx.core.graph.state import GraphState, Source


class Talk:
    """States one fact after another, each in a turn of its own unless `same_turn`."""

    def __init__(self):
        self.state, self.count, self.turn = GraphState(), 0, 0

    def say(self, type, label, status=None, *, thread="monday", same_turn=False, **fields):
        self.count, self.turn = self.count + 1, self.turn + (not same_turn)
        at = datetime(2024, 3, 10, tzinfo=UTC) + timedelta(minutes=self.count)
        source = Source(f"f{self.count}", at, self.turn, f"t{self.turn}", thread, None, "user")
        fact = Fact(type=type, label=label, status=status, **{"evidence": label, **fields})
        apply(self.state, fact, source)
        return source.id

    @property
    def statuses(self):
        return {node.label: node.status for node in map(self.state.get, self.state.versions)}

    @property
    def edges(self):
        get = self.state.get
        return {(get(e.source).label, e.relation, get(e.target).label) for e in self.state.edges}

    @property
    def changes(self):
        return [(step.old, step.new) for _, step in self.state.steps if step.old]


@pytest.fixture
def talk():
    return Talk()


def test_restating_merges_and_strengthens(talk):
    key = talk.say("decision", "Postgres", confidence=0.6)
    first = talk.state.get(key)
    talk.say("decision", "Postgres for orders", confidence=0.6)
    node = talk.state.get(key)
    assert talk.statuses == {"Postgres for orders": "active"}
    assert node.confidence > first.confidence and node.importance > first.importance


@pytest.mark.parametrize(
    ("planned", "finished"),
    [("add rate limiting", "Added the rate limiting"), ("探头标定", "完成了探头标定")],
)
def test_finishing_closes_a_task_from_another_thread(talk, planned, finished):
    talk.say("task", planned)
    talk.say("task", finished, "completed", thread="friday")
    assert list(talk.statuses.values()) == ["completed"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("unit tests for the login page", "unit tests for the signup page"),
        ("migrate shard 7", "migrate shard 8"),
    ],
)
def test_finishing_leaves_a_similar_task_open(talk, one, other):
    talk.say("task", one)
    talk.say("task", other, "completed")
    assert talk.statuses == {one: "pending", other: "completed"}


def test_a_fix_closes_its_error(talk):
    talk.say("error", "memory leak in the worker")
    talk.say("error", "login times out")
    talk.say("task", "fixed the worker's memory leak", "completed")
    assert talk.statuses["memory leak in the worker"] == "resolved"
    assert talk.statuses["login times out"] == "open"
    assert talk.edges == {("fixed the worker's memory leak", "fixes", "memory leak in the worker")}


def test_vague_good_news_closes_the_latest_error_and_makes_no_node(talk):
    talk.say("error", "works now", "resolved", is_vague=True)
    talk.say("error", "disk is full")
    talk.say("error", "login times out")
    talk.say("error", "works now", "resolved", is_vague=True)
    assert talk.statuses == {"disk is full": "open", "login times out": "resolved"}


def test_a_passing_command_closes_its_own_errors(talk):
    talk.say("error", "FAILED test_cart", subject="pytest")
    talk.say("error", "FAILED test_tax", subject="pytest")
    talk.say("error", "undefined symbol", subject="make")
    talk.say("error", "pytest", "resolved", subject="pytest")
    talk.say("error", "ruff", "resolved", subject="ruff")
    assert list(talk.statuses.values()) == ["resolved", "resolved", "open"]


def test_one_message_from_two_commands_is_two_errors(talk):
    talk.say("error", "permission denied", subject="make")
    talk.say("error", "permission denied", subject="pytest")
    talk.say("error", "pytest", "resolved", subject="pytest")
    assert [talk.state.get(key).status for key in ("f1", "f2")] == ["open", "resolved"]


def test_a_replaced_decision_stays_with_its_reason_and_trigger(talk):
    talk.say("decision", "SQLite for orders")
    talk.say("error", "database is locked", thread="friday")
    fields = {"replaces": "sqlite", "reason": "one writer at a time", "evidence": "Use Postgres."}
    talk.say("decision", "Postgres", thread="friday", same_turn=True, **fields)
    _, step = talk.state.steps[-1]
    assert (step.old, step.new, step.reason) == ("SQLite for orders", "Postgres", fields["reason"])
    assert (step.evidence, step.trigger) == ("Use Postgres.", "database is locked")
    assert talk.statuses["SQLite for orders"] == "superseded"
    assert talk.edges == {("Postgres", "supersedes", "SQLite for orders")}


def test_decisions_on_different_subjects_leave_each_other_alone(talk):
    talk.say("decision", "Postgres for orders", subject="orders")
    talk.say("decision", "Redis for the cache", subject="cache")
    talk.say("decision", "Redis for sessions", subject="sessions")
    talk.say("decision", "Memcached", subject="the cache", replaces="Redis", thread="friday")
    assert talk.changes == [("Redis for the cache", "Memcached")]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("enable caching", "disable caching"),
        ("turn off retries", "turn on retries"),
        ("timeout of 30 seconds", "timeout of 60 seconds"),
        ("开启缓存", "关闭缓存"),
    ],
)
def test_setting_one_thing_differently_supersedes(talk, old, new):
    talk.say("decision", old)
    talk.say("decision", new, thread="friday")
    assert talk.statuses == {old: "superseded", new: "active"}


def test_going_back_revives_the_old_node(talk):
    key = talk.say("decision", "REST")
    talk.say("decision", "GraphQL", replaces=key)
    talk.say("decision", "gRPC", replaces="GraphQL")
    talk.say("decision", "REST")
    assert talk.statuses == {"REST": "active", "GraphQL": "superseded", "gRPC": "superseded"}
    assert talk.changes == [("REST", "GraphQL"), ("GraphQL", "gRPC"), ("gRPC", "REST")]


def test_a_switch_that_names_no_old_choice_ends_only_one_that_it_blames(talk):
    talk.say("decision", "SQLite")
    talk.say("decision", "reminders by SMS")
    talk.say("decision", "dark theme", replaces="", reason="the screen is too bright")
    talk.say("decision", "Postgres", replaces="", reason="sqlite keeps locking")
    assert talk.changes == [("SQLite", "Postgres")]


def test_an_old_choice_that_was_never_recorded_is_still_named(talk):
    talk.say("decision", "Postgres", replaces="MySQL")
    talk.say("decision", "Postgres", replaces="MySQL")
    assert talk.statuses == {"Postgres": "active", "MySQL": "superseded"}
    assert talk.changes == [("MySQL", "Postgres")]


def test_rejecting_keeps_an_option_and_ends_a_choice_in_use(talk):
    talk.say("decision", "Kafka", "rejected", reason="too heavy")
    talk.say("decision", "Redis for the cache")
    talk.say("decision", "Redis for sessions", "rejected")
    assert talk.statuses["Redis for the cache"] == "active"
    talk.say("decision", "Redis for the cache", "rejected")
    assert list(talk.statuses.values()) == ["rejected", "superseded", "rejected"]
    assert talk.changes == [("Redis for the cache", "")]


def test_a_new_goal_replaces_only_its_own_threads(talk):
    talk.say("goal", "ship the importer")
    talk.say("goal", "write the thesis", thread="friday")
    talk.say("goal", "cut hosting costs")
    assert list(talk.statuses.values()) == ["superseded", "active", "active"]


def test_a_later_preference_on_the_same_matter_wins(talk):
    talk.say("preference", "keep answers brief", subject="length")
    talk.say("preference", "answer in Spanish", subject="language")
    talk.say("preference", "give detailed answers", subject="length", thread="friday")
    assert list(talk.statuses.values()) == ["superseded", "active", "active"]


def test_files_merge_by_path(talk):
    for path in ("app.py", "./src/app.py", "src/app.py", "tests/app.py", "src/myapp.py"):
        talk.say("file", path)
    assert list(talk.statuses) == ["./src/app.py", "tests/app.py", "src/myapp.py"]


def test_a_removed_file_is_invalidated_until_it_is_written_again(talk):
    talk.say("file", "never_seen.py", "invalidated")
    talk.say("file", "scratch.py")
    talk.say("file", "scratch.py", "invalidated")
    assert talk.statuses == {"scratch.py": "invalidated"}
    talk.say("file", "scratch.py")
    assert talk.statuses == {"scratch.py": "active"}


def test_a_correction_sets_exactly_its_node(talk):
    key = talk.say("decision", "Postgress")
    talk.say("decision", "Postgres", node_id=key, reason="we know it")
    talk.say("decision", "Oracle", node_id="no-such-node")
    assert talk.statuses == {"Postgres": "active"}
    assert talk.state.get(key).reason == "we know it"
    talk.say("decision", "Postgres", "invalidated", node_id=key)
    talk.say("decision", "Postgres")
    assert talk.state.get(key).status == "invalidated"


def test_edges_follow_from_the_words_and_from_given_links(talk):
    talk.say("goal", "launch the shop")
    talk.say("decision", "Stripe checkout")
    talk.say("error", "sandbox outage")
    talk.say("task", "wire up Stripe checkout", evidence="It is blocked on the sandbox outage.")
    talk.say("task", "receipts", evidence="Receipts in mail.py, once Stripe checkout is wired up.")
    talk.say("file", "mail.py", same_turn=True)
    talk.say("concept", "idempotency", links=[("related_to", "receipts"), ("blocks", "nothing")])
    assert talk.edges >= {
        ("wire up Stripe checkout", "implements", "Stripe checkout"),
        ("wire up Stripe checkout", "part_of", "launch the shop"),
        ("sandbox outage", "blocks", "wire up Stripe checkout"),
        ("receipts", "depends_on", "wire up Stripe checkout"),
        ("receipts", "related_to", "mail.py"),
        ("idempotency", "related_to", "receipts"),
    }


def test_a_fact_reads_no_more_of_a_larger_graph():
    class Counted(dict):
        reads = 0

        def __getitem__(self, key):
            self.reads += 1
            return super().__getitem__(key)

    def reads(size):
        talk = Talk()
        for n in range(size):
            talk.say(("task", "decision", "error")[n % 3], f"cache shard {n}")
        talk.state.versions = Counted(talk.state.versions)
        talk.say("task", "fixed the cache", "completed")
        talk.say("decision", "another cache", replaces="")
        return talk.state.versions.reads

    assert reads(1_500) == reads(300)


WORDS = st.sampled_from(["Redis", "no Redis", "the", "?", "缓存", "port 80", "port 81", "f1", "f2"])
FACTS = st.fixed_dictionaries(
    {"type": st.sampled_from(get_args(NodeType)), "label": WORDS},
    optional={
        "status": st.sampled_from(get_args(Status)),
        "subject": WORDS,
        "replaces": WORDS | st.just(""),
        "node_id": WORDS,
        "options": st.lists(WORDS, max_size=2),
        "is_vague": st.booleans(),
    },
)


@given(st.lists(FACTS, max_size=25))
def test_any_facts_give_a_sound_graph(facts):
    talk = Talk()
    for fact in facts:
        talk.say(**fact)
    assert all(n.status in statuses_of(n.type) for n in map(talk.state.get, talk.state.versions))
    assert all(step.old_id != step.new_id for _, step in talk.state.steps)
    assert all(talk.state.get(e.source) and talk.state.get(e.target) for e in talk.state.edges)
