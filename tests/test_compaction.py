import re
from itertools import pairwise

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from langchain_taoctx import Memory
from langchain_taoctx.core.compression.beaver import Beaver
from tests.support import assert_paired, filler, step, text

TASK = "Find out why the invoices are rounded wrongly, and fix it."


def run(command, output):
    call = {"name": "shell", "args": {"command": command}, "id": command}
    return [AIMessage("", tool_calls=[call]), ToolMessage(output, tool_call_id=command)]


def work(steps):
    history = [SystemMessage("Be careful."), HumanMessage(TASK)]
    history += run(
        "grep -rl round", f"{filler(20)}\nsrc/billing/round_half.py\n{filler(20, 'tin')}"
    )
    for n in range(steps):
        history += run(f"cat notes{n}", filler(12, "crate"))
    return history


def test_most_requests_extend_the_previous_one_also_after_a_restart(tmp_path):
    history = work(50)
    with Memory(tmp_path) as memory:
        sent = [
            memory.prepare(history[:n], max_prompt_tokens=4000).messages
            for n in range(4, len(history) + 1, 2)
        ]
    breaks = sum(later[: len(earlier)] != earlier for earlier, later in pairwise(sent))
    assert 0 < breaks <= 4
    with Memory(tmp_path) as memory:
        assert memory.prepare(history, max_prompt_tokens=4000).messages == sent[-1]


def test_the_unchanged_part_is_not_compressed_again(memory, monkeypatch):
    history = work(12)
    first = memory.prepare(history, max_prompt_tokens=2000).messages
    monkeypatch.delattr(Beaver, "relevance")
    added = run("pwd", "/srv")
    assert memory.prepare([*history, *added], max_prompt_tokens=2000, strict=True).messages == [
        *first,
        *added,
    ]


def test_old_steps_shrink_to_what_was_done_and_found(memory):
    history = work(40)
    sent = memory.prepare(history, max_prompt_tokens=1200).messages
    assert_paired(sent)
    assert sent[:2] == history[:2] and sent[-2:] == history[-2:]
    note = sent[2].text
    assert note.index("shell(command=grep -rl round)") < note.index("src/billing/round_half.py")
    assert note.count("The crate number 3 ") <= 1 and "ref " not in note


def test_the_goal_outlives_a_later_remark(memory):
    history = work(20)
    history[1] = HumanMessage(f"{TASK}\n{filler(40, 'requirement')}")
    history += ["Go on.", *step(filler(300))]
    sent = memory.prepare(history, max_prompt_tokens=1500).messages
    assert sent[1] == history[1] and "Go on." in [message.text for message in sent]


def test_a_gap_says_which_lines_are_missing(memory):
    source = filler(300).splitlines()
    result = memory.prepare(
        ["number 77?", *step("\n".join(source))], thread_id="t", max_prompt_tokens=400
    ).messages[-1]
    restored = re.sub(
        r"\[… lines (\d+)-(\d+)(, ref \w{6})?\]",
        lambda gap: "\n".join(source[int(gap[1]) - 1 : int(gap[2])]),
        result.text,
    )
    assert result.text.count(", ref ") == 1
    assert [a for a, b in zip(restored.splitlines(), source, strict=True) if a != b] in (
        [],
        ["[…]"],
    )


def test_a_cache_mark_on_a_folded_message_moves_to_its_note(memory):
    history, mark = work(40), {"type": "ephemeral"}
    history[3].content = [{"type": "text", "text": history[3].text, "cache_control": mark}]
    sent = memory.prepare(history, max_prompt_tokens=1200).messages
    assert sent[2].content[0]["cache_control"] == mark and "<earlier_steps>" in text(sent[2:3])


def test_a_long_argument_is_cut_and_the_call_stays_valid(memory):
    history = [TASK, *run("ls", "done")]
    history[1].tool_calls[0]["args"] = {"path": "a/b.txt", "content": filler(500)}
    prepared = memory.prepare(history, max_prompt_tokens=400)
    arguments = prepared.messages[1].tool_calls[0]["args"]
    assert arguments["path"] == "a/b.txt" and "[…" in arguments["content"]
    assert prepared.report.prompt_tokens <= 400 and history[1].tool_calls[0]["args"][
        "content"
    ] == filler(500)
