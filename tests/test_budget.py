import json
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool

from langchain_taoctx import BudgetError, Memory
from tests.support import (
    FACT,
    QUESTION,
    assert_made_of_spans,
    assert_paired,
    chat,
    filler,
    recalled,
    step,
    text,
)

SENTENCES = st.sampled_from(
    [
        FACT,
        "Dr. Lee paid 19.90 for v1.2.3 at https://example.com/a?b=1.",
        "数据库改用PostgreSQL。",
        "    return orders[0]  # first\n",
        "Is the orders database slow?",
        filler(12),
        "a" * 900,
        "\n\n",
    ]
)
TEXTS = st.lists(SENTENCES | st.text("ab 。.\n\0é😀", max_size=30), max_size=6).map(" ".join)
CALL_IDS = st.sampled_from("abcdef")
CALLS = st.builds(lambda key, s: {"name": "f", "args": {"q": s}, "id": key}, CALL_IDS, TEXTS)
MESSAGES = st.one_of(
    st.builds(HumanMessage, TEXTS),
    st.builds(AIMessage, TEXTS, tool_calls=st.lists(CALLS, max_size=3)),
    st.builds(ToolMessage, TEXTS, tool_call_id=CALL_IDS),
)


def cost(messages, count):
    """Counted apart from the product's own sums: all text, and four tokens a message."""
    calls = [
        json.dumps(c["args"], ensure_ascii=False)
        for m in messages
        for c in getattr(m, "tool_calls", [])
    ]
    return sum(4 + count(m.text) for m in messages) + sum(map(count, calls))


@pytest.mark.parametrize(
    "counter", [None, len, lambda s: len(s.split())], ids=["default", "chars", "words"]
)
def test_any_history_and_budget_give_a_valid_prompt_of_source_spans(tmp_path, count, counter):
    count, users = counter or count, iter(range(10**6))

    @settings(max_examples=40)
    @given(
        st.lists(TEXTS, max_size=6),
        st.lists(MESSAGES, max_size=14),
        st.integers(0, 700),
        st.integers(40, 2500),
    )
    @example([FACT, filler(40)], chat(*[filler(9)] * 6), 300, 900)
    def check(earlier, history, memory_tokens, budget):
        user = next(users)
        memory.add(chat(*earlier), user_id=user, thread_id="earlier")
        history = [SystemMessage("Be brief."), *history[:9], HumanMessage(QUESTION), *history[9:]]
        for n, message in enumerate(history):
            message.id = str(n)
        prepared = memory.prepare(
            history, user_id=user, memory_tokens=memory_tokens, max_prompt_tokens=budget
        )
        assert cost(prepared.messages, count) <= prepared.report.prompt_tokens <= budget
        assert count(recalled(prepared.messages)) <= memory_tokens
        assert_paired(prepared.messages)
        assert prepared.messages[0] == history[0]
        for message in prepared.messages:
            if message.id.isdigit():
                assert_made_of_spans(message.text, history[int(message.id)].text)
        _, *excerpts = re.split(r"\n\d{4}-\d\d-\d\d\n", recalled(prepared.messages))
        sources = ["\n".join(earlier[0::2]), "\n".join(earlier[1::2])]  # of each speaker
        for line in "".join(excerpts).split("\n")[:-1]:
            quoted = line.removeprefix("user:").removeprefix("assistant:")
            assert any(is_made_of_spans(quoted, source) for source in sources)

    with Memory(tmp_path, token_counter=counter, strict=True) as memory:
        check()


def is_made_of_spans(shortened, source):
    try:
        assert_made_of_spans(shortened, source)
    except ValueError:
        return False
    return True


def test_parallel_calls_and_their_results_stay_or_go_together(memory):
    history = [HumanMessage(QUESTION)]
    for n in range(4):
        history += step(*(filler(15, f"{n}{side}") for side in "abc"))
    for budget in range(30, 2500, 37):
        prepared = memory.prepare(history, max_prompt_tokens=budget)
        assert_paired(prepared.messages)
        assert all(len(m.tool_calls) == 3 for m in prepared.messages if m.type == "ai")
        assert prepared.report.prompt_tokens <= budget and prepared.messages[0].text == QUESTION


@pytest.mark.parametrize(
    "broken",
    [
        [ToolMessage("kept", tool_call_id="gone")],
        [step("x")[0], HumanMessage("kept")],
        [*step("one", ids=["same"]), *step("kept", ids=["same"])],
        step("one", "kept", ids=["same", "same"]),
        [step("x", ids=["c"])[0], HumanMessage("wait"), ToolMessage("kept", tool_call_id="c")],
    ],
)
def test_broken_pairs_become_a_request_that_providers_accept(memory, broken):
    prepared = memory.prepare([QUESTION, *broken]).messages
    assert_paired(prepared)
    assert "kept" in text(prepared)


def test_a_huge_tool_result_keeps_the_question_and_the_relevant_lines(memory, count):
    result = f"{filler(500)}\n{FACT}\n{filler(500, 'crate')}"
    assert count(result) > 10_000
    question, _, shortened = prepared = memory.prepare(
        [QUESTION, *step(result)], max_prompt_tokens=500
    ).messages
    assert question.text == QUESTION and FACT in shortened.text.splitlines()
    assert cost(prepared, count) <= 500


@pytest.mark.parametrize("form", ["{question}\n\n{document}", "{document}\n\n{question}"])
def test_a_pasted_document_is_cut_and_its_question_kept(memory, form):
    pasted = form.format(question=QUESTION, document=f"{filler(400)}\n{FACT}\n{filler(400, 'tin')}")
    prepared = memory.prepare(pasted, max_prompt_tokens=300)
    assert {QUESTION, FACT} <= set(prepared.messages[0].text.splitlines())
    assert prepared.report.prompt_tokens <= 300


def test_images_reasoning_and_cache_marks_are_unchanged(memory):
    mark = {"cache_control": {"type": "ephemeral"}}
    image = {"type": "image", "base64": "iVBOR" * 80_000, "mime_type": "image/png"}
    thinking = {"type": "thinking", "thinking": "Look it up.", "signature": "sig" * 5_000}
    call, result = step("x")
    history = [
        SystemMessage([{"type": "text", "text": "Be brief.", **mark}]),
        HumanMessage([{"type": "text", "text": QUESTION}, image]),
        call.model_copy(update={"content": [thinking]}),
        result.model_copy(update={"content": [{"type": "text", "text": filler(900), **mark}]}),
    ]
    prepared = memory.prepare(history, max_prompt_tokens=1500)
    assert prepared.messages[:3] == history[:3] and prepared.report.prompt_tokens <= 1500
    assert mark.items() <= prepared.messages[3].content[0].items()


def test_tools_and_reserve_come_off_the_budget(memory):
    @tool(description=filler(20))
    def lookup(key: str): ...

    history = [QUESTION, *step(filler(500))]
    alone = memory.prepare(history, max_prompt_tokens=1000).report.prompt_tokens
    beside = memory.prepare(history, max_prompt_tokens=1000, tools=[lookup], reserve_tokens=300)
    assert alone > 900 and beside.report.prompt_tokens < 500


def test_a_budget_that_cannot_hold_the_system_prompt_is_an_error(memory):
    with pytest.raises(BudgetError, match="max_prompt_tokens.*system prompt"):
        memory.prepare([SystemMessage(filler(50)), QUESTION], max_prompt_tokens=100)


def test_a_thread_that_fits_passes_through(memory):
    history = [*chat("Hello.", "Hi.", QUESTION), *step(filler(20))]
    exact = memory.prepare(history).report.prompt_tokens
    assert memory.prepare(history, user_id="ada", max_prompt_tokens=exact).messages == history
