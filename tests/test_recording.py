import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.documents import Document
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_openai_messages,
    merge_message_runs,
    messages_to_dict,
)
from langchain_core.prompts import ChatPromptTemplate

from langchain_taoctx import Memory, StorageError, UsageError
from tests.support import FACT, MARCH, QUESTION, chat, fill, filler, recalled, step, stored

ADA = {"user_id": "ada", "thread_id": "t"}


@pytest.mark.parametrize(
    ("calls", "turns"),
    [
        pytest.param(["a A b B", "a A b B"], "a A|b B", id="retry"),
        pytest.param(["a A", "a A b B"], "a A|b B", id="longer history"),
        pytest.param(["a A b B c C", "c C d D"], "a A|b B|c C|d D", id="trimmed window"),
        pytest.param(["a A b B", "B c C"], "a A|b B|c C", id="window that starts mid-turn"),
        pytest.param(["a A b B c C", "a A c C d D"], "a A|b B|c C|d D", id="dropped middle"),
        pytest.param(["a A b B c C", "a A b B"], "a A|b B|c C", id="late retry"),
        pytest.param(
            [f"{'a' * 30} A b B", f"{'a' * 30} A"], f"{'a' * 30} A|b B", id="late retry of a turn"
        ),
        pytest.param(["y O", "b B", "y O"], "y O|b B|y O", id="a brief turn again"),
        pytest.param(["y", "A", "y", "B"], "y A|y B", id="a brief message again"),
        pytest.param(["a", "a A"], "a A", id="reply follows"),
        pytest.param(["a", "A", "b", "A"], "a A|b A", id="one message at a time"),
        pytest.param(["y O y O", "y O y O"], "y O|y O", id="yes twice"),
        pytest.param(["y O", "y O y O"], "y O|y O", id="yes again"),
        pytest.param(["y A", "y B"], "y A|y B", id="same words, another answer"),
        pytest.param(["a A y O b B", "b B y O"], "a A|y O|b B|y O", id="said again later"),
        pytest.param(["a A b B", "a A b C"], "a A|b C", id="regenerated"),
        pytest.param(["a A b B", "a A c C", "a A c C d D"], "a A|b B|c C|d D", id="fork"),
        pytest.param(["G a A", "G a A b B"], "G|a A|b B", id="greeting first"),
    ],
)
def test_histories_without_ids_are_aligned(memory, calls, turns):
    for call in calls:
        memory.add([("user" if w.islower() else "assistant", w) for w in call.split()], **ADA)
    assert stored(memory) == [turn.split() for turn in turns.split("|")]


def test_any_sequence_of_overlapping_windows_stores_each_turn_once(memory):
    users = iter(range(10**6))

    @settings(max_examples=25)
    @given(st.lists(st.tuples(st.integers(1, 8), st.integers(0, 5)), max_size=5), st.booleans())
    def check(windows, with_ids):
        history = chat(*(f"this is message number {n}, in full" for n in range(30)))
        for n, message in enumerate(history):
            message.id = str(n) if with_ids else None
        user, end = next(users), 0
        for overlap, new in windows:
            memory.add(history[max(0, end - overlap) : end + new], user_id=user)
            end += new
        assert sum(stored(memory, user), []) == [m.text for m in history[:end]]  # noqa: RUF017
        assert len(stored(memory, user)) == (end + 1) // 2

    check()


def test_ids_decide(memory):
    memory.add([HumanMessage("yes", id="1"), AIMessage("ok", id="2")], **ADA)
    memory.add([HumanMessage("yes", id="3"), AIMessage("ok", id="4")], **ADA)
    memory.add([HumanMessage("yes", id="1"), AIMessage("redone", id="5")], **ADA)
    memory.add([HumanMessage("edited", id="3"), AIMessage("fine", id="6")], **ADA)
    assert stored(memory) == [["yes", "redone"], ["edited", "fine"]]


def test_append_forces_new_turns_and_add_says_what_changed(memory):
    first = memory.add(chat("yes", "ok"), **ADA)
    assert memory.add(chat("yes", "ok"), **ADA) == []
    second = memory.add(chat("yes", "ok"), **ADA, append=True)
    assert [turn.id for turn in memory.turns(**ADA)] == first + second


def test_a_turn_grows_with_its_tool_calls_and_comes_back_whole(memory):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "Qx" * 200_000}}
    turn = [HumanMessage([{"type": "text", "text": "Look."}, image], id="h"), *step("one", "two")]
    memory.add([SystemMessage("Be brief."), *turn], **ADA, at=MARCH)
    turn += [*step("three"), AIMessage([{"type": "thinking", "thinking": "hm", "signature": "s"}])]
    memory.add(turn, **ADA)
    memory.add([turn[0], turn[-1]], **ADA)  # a client that hides the tool calls
    (record,) = memory.turns(**ADA)
    assert (record.messages, record.at) == (turn, MARCH.replace(tzinfo=UTC))
    assert "three" in record.text and "QxQx" not in record.text


def test_an_artifact_that_is_not_json_does_not_lose_the_turn(memory):
    result = ToolMessage("found", tool_call_id="c", artifact=[Document("page"), b"\0", object])
    memory.add([HumanMessage("go"), step("x", ids=["c"])[0], result], **ADA)
    assert memory.turns(**ADA)[0].messages[-1].artifact[0]["page_content"] == "page"


@pytest.mark.parametrize(
    "form",
    [
        "hello",
        HumanMessage("hello"),
        ("user", "hello"),
        [("human", "hello")],
        [{"role": "user", "content": "hello"}],
        {"messages": ["hello"]},
        messages_to_dict([HumanMessage("hello")]),
        ChatPromptTemplate([("system", "Be kind."), ("user", "{word}")]).invoke({"word": "hello"}),
    ],
)
def test_every_input_form(memory, form):
    memory.add(form, **ADA)
    assert stored(memory) == [["hello"]]


def test_a_call_with_broken_arguments_is_kept(memory):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"a": '}}
    memory.add(["go", {"role": "assistant", "tool_calls": [call]}], **ADA)
    assert memory.turns(**ADA)[0].messages[1].invalid_tool_calls[0]["args"] == '{"a": '


@pytest.mark.parametrize("odd", ["<|endoftext|>", "\0", "\ud800", "{}", '{"a":""}'])
def test_odd_text_is_counted_stored_and_returned(memory, odd):
    said = f"The launch password is {odd} swordfish."
    memory.add(said, user_id=f"ada{odd}", thread_id=odd)
    assert memory.search("launch password", user_id=f"ada{odd}")[0].turn.messages[0].text == said
    assert said in recalled(memory.prepare(f"launch password {odd}?", user_id=f"ada{odd}").messages)


@pytest.mark.parametrize(
    "round_trip",
    [list, lambda m: json.loads(json.dumps(convert_to_openai_messages(m))), merge_message_runs],
)
def test_injected_text_is_never_stored(memory, round_trip):
    fill(memory)
    for _ in range(10):
        prepared = memory.prepare(QUESTION, **ADA).messages
        assert recalled(prepared).count(FACT) == 1
        memory.add(round_trip(prepared), **ADA)
    assert stored(memory, thread_id="t") == [[QUESTION]]


def test_saving_a_compacted_prompt_leaves_the_original(memory):
    turn = [HumanMessage("Count the boxes."), *step(filler(60)), *step(filler(200, "crate"))]
    memory.add(turn, **ADA)
    memory.add(memory.prepare(turn, **ADA, max_prompt_tokens=400).messages, **ADA)
    assert memory.turns(**ADA)[0].messages == turn


def test_a_forgotten_turn_stays_forgotten(tmp_path):
    history = chat(FACT, "Noted.", "And the cache?", "Redis.")
    with Memory(tmp_path) as memory:
        first, _ = memory.add(history, **ADA)
        assert memory.forget(user_id="ada", turn_id=first) == 1
        assert FACT not in recalled(memory.prepare(QUESTION, user_id="ada").messages)
    with Memory(tmp_path) as memory:
        memory.add([*history, *chat("Thanks.", "Welcome.")], **ADA)
        assert stored(memory) == [["And the cache?", "Redis."], ["Thanks.", "Welcome."]]


def test_forget_by_thread_project_and_user(memory):
    for user, project, thread in ["a.1", "a.2", "ap1", "ap2", "aq3", "b.1"]:
        memory.add("hi", user_id=user, project=project.strip("."), thread_id=thread)
    memory.add("hi", thread_id="1")
    assert memory.forget(user_id="a", thread_id="1") == 2
    assert memory.forget(user_id="a", project="p") == 1
    assert memory.forget(user_id="a") == 2
    assert memory.forget(user_id="a") == 0
    assert memory.forget(thread_id="1") == 1
    assert stored(memory, "b") == [["hi"]]


@pytest.mark.parametrize("argument", ["user_id", "thread_id", "turn_id", "project"])
@pytest.mark.parametrize("missing", [None, ""])
def test_forget_refuses_a_missing_scope(memory, argument, missing):
    memory.add("hi", **ADA)
    with pytest.raises(UsageError, match=argument):
        memory.forget(**{"user_id": "ada", argument: missing})
    assert stored(memory) == [["hi"]]


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda m: m.add("hi"), "user_id"),
        (lambda m: m.forget(), "user_id"),
        (lambda m: m.add("hi", user_id=["ada"]), "user_id"),
        (lambda m: m.add("hi", user_id="a", at="today"), "`at`"),
        (lambda m: m.add(None, user_id="a"), "messages"),
        (lambda m: m.add(["hi", {"role": "robot", "content": ""}], user_id="a"), r"messages\[1\]"),
        (lambda m: m.add("a" * 25_000_001, user_id="a"), "limit"),
        (lambda m: m.prepare("hi", memory_tokens=-1), "memory_tokens"),
        (lambda m: m.prepare("hi", max_prompt_tokens=True), "max_prompt_tokens"),
        (lambda m: m.prepare("hi", profile="tight"), "profile"),
        (lambda m: m.prepare("hi", tools=[3]), "tools"),
        (lambda m: m.prepare("hi", now=3), "now"),
        (lambda m: m.search(None, user_id="a"), "query"),
        (lambda m: m.search("x", user_id="a", k=0), "`k`"),
    ],
)
def test_a_wrong_argument_is_named(memory, call, named):
    with pytest.raises(UsageError, match=named):
        call(memory)


def test_an_add_that_did_not_store_raises(memory):
    memory.close()
    with pytest.raises(StorageError, match="closed"):
        memory.add("hi", **ADA)


def test_racing_writers_lose_and_duplicate_nothing(tmp_path):
    with Memory(tmp_path) as one, Memory(tmp_path) as other, ThreadPoolExecutor(8) as pool:

        def write(n):
            (one, other)[n % 2].add(chat(f"note {n // 2}", "ok"), user_id="ada", thread_id=n // 2)

        list(pool.map(write, range(32)))
        assert sorted(stored(one)) == sorted([f"note {n}", "ok"] for n in range(16))
        other.forget(user_id="ada")
        assert one.search("note", user_id="ada") == []


async def test_async_twins(tmp_path):
    async with Memory(tmp_path) as memory:
        await memory.aadd(FACT, **ADA, at=datetime(2024, 3, 10, tzinfo=UTC))
        prepared = await memory.aprepare(QUESTION, user_id="ada")
        assert prepared.messages == memory.prepare(QUESTION, user_id="ada").messages
        assert [hit.turn for hit in await memory.asearch(QUESTION, **ADA)] == await memory.aturns(
            **ADA
        )
        assert await memory.aforget(user_id="ada") == 1
