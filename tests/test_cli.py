"""The `taoctx` command: in this process, so that the model loads once, and a few times for real."""

import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import messages_to_dict

from langchain_taoctx import Memory
from langgraph_taoctx.app.cli import programs
from langgraph_taoctx.app.cli.histories import read_conversations
from langgraph_taoctx.app.cli.main import main
from tests.support import FACT, MARCH, QUESTION, chat, filler, stored

TAOCTX = [sys.executable, "-m", "langgraph_taoctx.app.cli"]
SWITCH = "We are switching the orders database from PostgreSQL to MySQL, because the host has it."
TEXTS = [FACT, "好的。"]


def said(*texts, **fields):
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": text, **fields} for n, text in enumerate(texts)]


def lines(records):
    return "\n".join(json.dumps(record, ensure_ascii=False) for record in records) + "\n"


HISTORY = lines(
    [
        {"thread_id": "monday", "at": "2024-03-10", "messages": said(FACT, "Noted.")},
        {"thread_id": "friday", "at": "2024-03-15", "messages": said(SWITCH, "Done.")},
        {"thread_id": "home", "at": "2024-03-16", "messages": said("我的猫不吃新粮。", "慢慢换。")},
    ]
)


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("TAOCTX_", "TAOMEM_")):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def taoctx(capsys, monkeypatch):
    def run(command, *more, stdin="", terminal=False):
        stream = io.TextIOWrapper(io.BytesIO(stdin if isinstance(stdin, bytes) else stdin.encode()))
        stream.isatty = lambda: terminal
        monkeypatch.setattr(sys, "stdin", stream)
        return Run(main([*command.split(), *more]), *capsys.readouterr())

    return run


@pytest.fixture
def filled(taoctx):
    """The command, in a folder whose memory holds `HISTORY`. Holding it open makes runs quick."""
    with Memory():
        assert taoctx("import - --user ada --json", stdin=HISTORY).json["turns"] == 3
        yield taoctx


def chatgpt_export():
    def node(parent, role, text):
        message = {"author": {"role": role}, "content": {"parts": [text]}, "create_time": 1.71e9}
        return {"parent": parent, "message": message}

    mapping = {
        "root": {"parent": None, "message": None},
        "a": node("root", "user", TEXTS[0]),
        "retried": node("a", "assistant", "A reply that was regenerated."),
        "b": node("a", "assistant", TEXTS[1]),
    }
    return [{"conversation_id": "c", "mapping": mapping, "current_node": "b"}]


SHAPES = {
    "an array": json.dumps([{"role": "system", "content": "Be kind."}, *said(*TEXTS)], indent=2),
    "a message a line": lines(said(*TEXTS)),
    "a request": json.dumps({"model": "m", "messages": said(*TEXTS)}),
    "an array of conversations": json.dumps([{"messages": said(*TEXTS)}]),
    "documents in a row": "".join(json.dumps(message, indent=2) for message in said(*TEXTS)),
    "pairs": json.dumps([["User", TEXTS[0]], ["AI ", TEXTS[1]]]),
    "copied from a chat": f"```json\n{json.dumps(said(*TEXTS))}\n```\n",
    "messages_to_dict": json.dumps(messages_to_dict(chat(*TEXTS))),
    "dumpd": json.dumps(dumpd(chat(*TEXTS))),
    "model_dump": lines(message.model_dump() for message in chat(*TEXTS)),
    "a LangGraph thread": json.dumps({"values": {"messages": said(*TEXTS)}}),
    "a completion": lines([*said(TEXTS[0]), {"choices": [{"message": said(*TEXTS)[1]}]}]),
    "Responses items": lines(
        [
            {"role": "user", "content": [{"type": "input_text", "text": TEXTS[0]}]},
            {"type": "reasoning", "summary": []},
            {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": TEXTS[1]}],
            },
        ]
    ),
    "a ChatGPT export": json.dumps(chatgpt_export()),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_same_messages(shape):
    ((_, found),) = read_conversations(SHAPES[shape], "file")
    assert [(s.message.type, s.message.text) for s in found] == [
        ("human", TEXTS[0]),
        ("ai", TEXTS[1]),
    ]


def test_a_function_call_of_the_responses_api_keeps_its_result():
    call = {"type": "function_call", "call_id": "c", "name": "run", "arguments": '{"n": 1}'}
    result = {"type": "function_call_output", "call_id": "c", "output": "9 tables"}
    ((_, (first, second)),) = read_conversations(lines([call, result]), "file")
    assert first.message.tool_calls[0]["args"] == {"n": 1}
    assert (second.message.tool_call_id, second.message.text) == ("c", "9 tables")


@pytest.mark.parametrize(
    "at", ["2024-03-10", "2024/03/10", "2024-03-10T08:00:00+08:00", 1710028800, "1710028800000"]
)
def test_dates_as_logs_write_them(at):
    ((_, (first,)),) = read_conversations(lines(said("Hello", timestamp=at)), "file")
    assert first.at.timestamp() == 1710028800


def test_a_file_adds_only_what_is_new_however_it_is_saved_or_named(taoctx):
    text = "\n" + lines(said(*TEXTS)).replace("\n", "\r\n\r\n")
    with Memory() as memory:
        for n, encoding in enumerate(("utf-8-sig", "utf-16", "utf-16-le", "gb18030")):
            Path(f"{encoding}.txt").write_bytes(text.encode(encoding))
            assert taoctx(f"import {encoding}.txt --user ada --json").json["turns"] == (n == 0)
        grown = lines(said(*TEXTS, "And for the cache?", "Redis."))
        assert taoctx("import - --user ada --json", stdin=grown).json["turns"] == 1
        assert stored(memory) == [TEXTS, ["And for the cache?", "Redis."]]


def test_each_turn_keeps_its_own_date_and_a_repeat_stays_a_repeat(taoctx):
    log = [m for day in (1, 2, 3) for m in said("yes", "ok", created_at=f"2024-03-0{day}")]
    log = lines({**message, "user_id": "ada", "session_id": "s"} for message in log)
    with Memory() as memory:
        assert [taoctx("import - --json", stdin=log).json["turns"] for _ in range(2)] == [3, 0]
        assert [(t.thread_id, t.at.day) for t in memory.turns(user_id="ada")] == [
            ("s", day) for day in (1, 2, 3)
        ]


def test_a_long_log_of_requests_that_repeat_the_history(taoctx):
    texts = [f"Item {n}" for n in range(104)]
    log = lines({"messages": said(*texts[:end])} for end in (2, 4, 104))
    with Memory() as memory:
        for expected in (52, 0):
            run = taoctx("import - --user ada --at 2024-03-10 --json", stdin=log)
            assert run.json == {"turns": expected, "messages": 104, "threads": 1}
        assert [text for turn in stored(memory) for text in turn] == texts
        assert memory.turns(user_id="ada")[0].at.date() == MARCH.date()


def test_reading_commands(filled):
    best, *_ = filled("search --json", "猫不吃").json
    assert (best["thread_id"], best["at"][:10]) == ("home", "2024-03-16")
    found = filled("search --thread monday", QUESTION).out
    assert f"user: {FACT}" in found and "MySQL" not in found
    assert "MySQL" in filled("resume").out
    assert "MySQL" not in filled("resume --thread home --json").json["resume"]
    assert "the host has it" in filled("why mysql").out
    assert "PostgreSQL" in filled("why mysql --json").json[-1]["old"]
    assert "3 turns in 3 threads" in filled("stats").out
    assert filled("stats --json").json["nodes"]["decision"] == {"superseded": 1, "active": 1}
    assert "supersedes" in [edge["relation"] for edge in filled("graph --json").json["edges"]]


def test_pages_are_written(filled):
    assert filled("graph").status == filled("search --html prompt.html", QUESTION).status == 0
    assert "MySQL" in Path("taoctx-graph.html").read_text("utf-8")
    assert "PostgreSQL" in Path("prompt.html").read_text("utf-8")


def test_the_user_may_be_left_out_only_while_there_is_one(filled):
    assert filled("stats --json").json["user_id"] == "ada"
    mistyped = filled("search --user adda --json", QUESTION)
    assert mistyped.json == [] and "users: 'ada'" in mistyped.err
    filled("import - --user bob --project shop", stdin=lines(said("Hello")))
    assert filled("stats") == (2, "", "taoctx: Give --user. This memory's users: 'ada', 'bob'.\n")
    assert "projects: 'shop'" in filled("resume --user bob").err
    assert filled("stats --user bob --project shop --json").json["turns"] == 1


def test_forgetting_needs_a_yes(filled):
    assert "--yes" in filled("forget --user ada", stdin="y\n").err
    assert filled("forget --user ada", stdin="\n", terminal=True).status == 2
    assert filled("forget --user adda --yes").status == 2
    assert filled("stats --json").json["turns"] == 3

    assert filled("forget --user ada --thread home", stdin="y\n", terminal=True).status == 0
    (hit,) = filled("search -k 1 --json", "switch to MySQL").json
    assert filled("forget --user ada --yes --json --turn", hit["turn_id"]).json == {"turns": 1}
    assert filled("import - --user ada --json", stdin=HISTORY).json["turns"] == 0
    assert [t["thread_id"] for t in filled("stats --json").json["threads"]] == ["monday"]


def test_an_export_moves_a_memory(filled):
    exported = filled("export").out
    assert filled("export -o all.jsonl --json").json["turns"] == 3
    assert Path("all.jsonl").read_text("utf-8") == exported
    cut = filled("import - --memory copy", stdin=exported.rsplit("\n", 2)[0])
    assert "standard input: it is cut short" in cut.err and not Path("copy").exists()
    assert "Drop --user" in filled("import all.jsonl --memory copy --user bob").err

    assert filled("import - --memory copy --user ada --json", stdin=exported).json["turns"] == 3
    assert filled("import all.jsonl --memory copy --json").json["turns"] == 0
    assert filled("graph --json --memory copy").json == filled("graph --json").json


def test_purge_and_repair_keep_what_was_not_forgotten(taoctx):
    taoctx("import - --user ada", stdin=HISTORY)
    taoctx("forget --user ada --thread home --yes")
    assert "--yes" in taoctx("purge").err
    sizes = taoctx("purge --yes --json").json
    assert sizes["bytes_after"] < sizes["bytes_before"]
    assert taoctx("repair").status == 0
    assert taoctx("stats --json").json["turns"] == 2


def test_compress_and_digest_read_files_and_pipes(taoctx):
    text = f"{filler(60)}\n{FACT}\n{filler(60)}"
    result = taoctx("compress --max-tokens 60 --json --query", QUESTION, stdin=text).json
    assert FACT in result["compressed_text"] and result["compressed_tokens"] <= 60
    Path("text.txt").write_text(text, "utf-16")
    assert FACT in taoctx("compress text.txt --ratio 0.1 --query", QUESTION).out
    Path("orders.csv").write_text("id;city\n1;Lyon\n2;Oslo\n", "utf-8-sig")
    assert "orders.csv" in taoctx("digest orders.csv").out
    assert "2 rows" in taoctx("digest - --json", stdin="id,n\n1,2\n3,4\n").json["digest"]
    assert "Lyon" not in taoctx("digest", stdin="orders.csv").out and not Path(".taoctx").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_location_comes_from_the_flag_then_the_variable_then_the_file(
    taoctx, monkeypatch, encoding
):
    Path("taoctx.toml").write_bytes('\r\nlocation = "记忆"\r\n\r\n'.encode(encoding))
    assert str(Path("记忆").resolve()) in taoctx("stats").err
    monkeypatch.setenv("TAOCTX_LOCATION", "from-variable")
    assert "from-variable" in taoctx("stats").err
    assert "from-flag" in taoctx("stats --memory from-flag").err


NO_MEMORY = ("search x", "resume", "why x", "graph", "stats", "export", "repair", "purge --yes")
TWO_USERS = lines({"user_id": user, "messages": said("Hello")} for user in ("ada", "bob"))


@pytest.mark.parametrize(
    ("command", "stdin", "cause"),
    [
        *((command, "", "There is no memory in") for command in NO_MEMORY),
        ("forget --user ada --yes", "", "There is no memory in"),
        ("forget --yes", "", "Give --user"),
        ("forget --user= --yes", "", "--user: it is empty"),
        ("serach x", "", "invalid choice: 'serach'"),
        ("--user ada stats", "", "the command comes before --user"),
        ("stats --usr ada", "", "taoctx stats --help"),
        ("search x -k 0", "", "above 0"),
        ("graph -o no/graph.html", "", "a folder that exists"),
        ("compress --ratio 30", "", "at most 1"),
        ("compress gone.txt", "", "gone.txt cannot be read"),
        ("digest", b"\x00\x00\x01\x02" * 50, "binary"),
        ("import gone.json", "", "gone.json cannot be read"),
        ("import -", HISTORY, "Give --user"),
        ("import - --user ada", "\n", "holds no messages"),
        ("import - --user ada", HISTORY + '{"role": ', "line 4"),
        ("import - --user ada", HISTORY + '{"text": "Hi"}', "line 4: {'text': 'Hi'} is neither"),
        ("import - --user ada", '[{"role": "user"}]', "line 1, item 1: this is not a message"),
        ("import - --user ada", lines(said("Hi", at="01/02/2024")), "the date '01/02/2024'"),
        ("import - --user ada", "[" * 5_000, "too deep"),
        ("import - --user ada", TWO_USERS, "several users"),
        ("purge --yes --memory http://localhost:1", "", "is not a folder"),
        ("mcp", "", "Give --user"),
        ("mcp --user ada --allow gone", "", "gone is not a folder"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_a_mistake_is_one_line_and_leaves_nothing_behind(taoctx, command, stdin, cause):
    status, out, err = taoctx(command, stdin=stdin)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert os.listdir() == []  # noqa: PTH208


def test_a_missing_extra_is_named(taoctx, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert "pip install 'langgraph-taoctx[mcp]'" in taoctx("mcp --user ada").err


def test_the_demo_is_started(taoctx, monkeypatch):
    monkeypatch.setattr("langgraph_taoctx.app.demo.main", lambda: print("The demo."))
    assert taoctx("demo") == (0, "The demo.\n", "")


def test_serve_gets_the_chosen_memory(taoctx, monkeypatch):
    def run(arguments, open_memory):
        with open_memory(profile="low") as memory:
            print(arguments.port, memory.settings.profile, memory)

    monkeypatch.setattr(programs.proxy, "run", run)
    expected = f"9 low Memory({str(Path('here').resolve())!r})\n"
    assert taoctx("serve --memory here --port 9").out == expected


def test_stored_escape_codes_do_not_reach_a_terminal(taoctx, monkeypatch):
    text = "Plain \x1b[2J text, and more of it."
    assert text in taoctx("compress", stdin=text).out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "Plain \ufffd[2J text" in taoctx("compress", stdin=text).out


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", *TAOCTX[1:], "search", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--html" in done.stdout and "argparse" in imported
    assert not imported & {"langchain_core", "langgraph", "pydantic", "numpy", "tqdm"}


def test_a_closed_pipe_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*TAOCTX, "digest"], input=b"a,b\n1,2\n", stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert done.returncode == 141 and b"BrokenPipe" not in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a named pipe and SIGINT")
def test_ctrl_c_ends_it_with_one_line():
    os.mkfifo("pipe")
    # A test run in the background inherits an ignored SIGINT.
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(
        [*TAOCTX, "digest", "pipe"], stderr=subprocess.PIPE, preexec_fn=restore
    ) as process:
        with Path("pipe").open("wb"):  # returns once the command is reading
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1] == b"taoctx: Interrupted.\n"
    assert process.returncode == 130
