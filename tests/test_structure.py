"""Facts read from tool calls and their results, without a model."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langchain_taoctx.core.extraction.structure.reader import read_structure
from langchain_taoctx.core.graph.facts import Reading
from langchain_taoctx.core.messages.content import text_of

TRACEBACK = """Traceback (most recent call last):
  File "app.py", line 3, in <module>
    main()
KeyError: 'port'
"""
DIFF = "diff --git a/src/a.py b/src/a.py\n--- a/src/a.py\n+++ b/src/a.py\n@@ -1 +1 @@\n-x\n+y\n"
PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-x\n+y\n*** Add File: b.py\n+z\n*** End Patch"
REWRITE = "p = Path('src/a.py')\nold = open('notes.txt').read()\np.write_text(old)\n"


def tool(name, result="Done.", status="success", **args):
    call = AIMessage("", tool_calls=[{"name": name, "args": args, "id": "1"}])
    return [call, ToolMessage(result, tool_call_id="1", status=status)]


def shell(command, output="", code=0):
    return tool("bash", f"{output}\n[exit code: {code}]", command=command)


def facts(messages, type, before=()):
    found = read_structure(Reading(messages, before))
    assert all(fact.evidence in text_of(messages[fact.message]) for fact in found)
    assert all(fact.message >= 0 and len(fact.evidence) <= 400 for fact in found)
    return [fact for fact in found if fact.type == type]


def labels(messages, type, before=()):
    return [fact.label for fact in facts(messages, type, before) if not fact.status]


def errors(messages):
    return [(f.subject, f.status or f.label) for f in facts(messages, "error")]


@pytest.mark.parametrize(
    ("messages", "files"),
    [
        (tool("write_file", file_path="./src//a.py", content="x"), ["src/a.py"]),
        (tool("Write", file_path="Makefile", content="x"), ["Makefile"]),
        (tool("MultiEdit", filePath="src\\a.py"), ["src/a.py"]),
        (tool("str_replace_editor", command="insert", path="/app/a.py"), ["/app/a.py"]),
        (tool("move_file", source="a.py", destination="b.py"), ["b.py"]),
        (tool("apply_patch", input=PATCH), ["a.py", "b.py"]),
        (tool("python_repl", code=REWRITE), ["src/a.py"]),
        (tool("python", code="image.save('a.png'); form.save('draft')"), ["a.png"]),
        (tool("shell", command=["bash", "-lc", "echo 1 > a.txt"]), ["a.txt"]),
        (tool("str_replace_editor", command="view", path="a.py"), []),
        (tool("read_file", DIFF, path="a.py"), []),
        (tool("create_directory", path="src.old"), []),
        (tool("update_booking", destination="Oslo"), []),
        (tool("write_file", "No room.", status="error", path="a.py"), []),
        (tool("edit_file", "Error: String not found in file", path="a.py"), []),
        (tool("edit_file", '{"error": null, "ok": true}', path="a.py"), ["a.py"]),
        (tool("write_file", path="a.py")[:1], []),
    ],
)
def test_files_of_editing_tools(messages, files):
    assert labels(messages, "file") == files


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("echo 'a > b' >> 'my notes.md' 2>/dev/null", ["my notes.md"]),
        ("cat <<'EOF' > a.py\nif x > y: print('it\nEOF\ntouch b.py", ["a.py", "b.py"]),
        ("sed -i 's/a;b/c/' a.py b.py", ["a.py", "b.py"]),
        ("sed -i '' -e s/a/b/ -e s/c/d/ a.py", ["a.py"]),
        ("perl -pi -e 's/a/b/' a.py", ["a.py"]),
        ("echo x | sudo tee -a /etc/app.conf", ["/etc/app.conf"]),
        ("cd src && cp ../a.py lib/", ["src/lib/a.py"]),
        ("cd /repo && touch a.py /repo/b.py", ["a.py", "b.py"]),
        ("awk 1 a.py > tmp.py && mv tmp.py a.py", ["a.py"]),
        ("git mv a.py b.py", ["b.py"]),
        (f"git apply <<EOF\n{DIFF}EOF", ["src/a.py"]),
        (f"cat <<EOF | patch -p1\n{DIFF}EOF", ["src/a.py"]),
        (f"python3 - <<EOF\n{REWRITE}EOF", ["src/a.py"]),
        ("""python -c "open(\\"a.py\\", 'w').write('x')" """, ["a.py"]),
        (f"git apply --check <<EOF\n{DIFF}EOF", []),
        (f"cat > fix.py <<EOF\n{REWRITE}EOF", ["fix.py"]),
        ("sed -n 1,5p a.py; grep -i x b.py 2>&1 | head  # > c.py", []),
        ('for f in *.py; do sed -i s/a/b/ "$f"; done', []),
    ],
)
def test_files_of_shell_commands(command, files):
    assert labels(shell(command), "file") == files


def test_git_tells_of_changes_in_the_working_tree_but_not_of_history():
    assert labels(shell("git --no-pager diff", DIFF), "file") == ["src/a.py"]
    assert labels(shell("git status -s", " M a.py\n D b.py\nA  c.py"), "file") == ["a.py", "c.py"]
    assert labels(shell("git status", "\tmodified:   a.py"), "file") == ["a.py"]
    for command in ("git show", "git diff v1..v2", "git diff HEAD~3", "cat old.diff"):
        assert labels(shell(command, DIFF), "file") == []


def test_a_removed_file_is_invalidated():
    found = facts(shell("rm -rf build try.py a.py; mv b.py a.py"), "file")
    assert {fact.label: fact.status for fact in found} == {
        "a.py": None,
        "try.py": "invalidated",
        "b.py": "invalidated",
    }


def test_a_script_that_fails_counts_up_to_the_failure():
    script = "sed -i s/a/b/ a.py && pytest && touch done"
    assert labels(shell(script, "1 failed", 1), "file") == ["a.py"]
    assert labels(shell(script, "sed: can't read a.py", 2), "file") == []
    assert labels(shell("echo > x/a.py; ls", "bash: x/a.py: No such file"), "file") == []


def test_a_script_edits_when_it_is_run():
    written = tool("write_file", path="fix.py", content=REWRITE)
    assert labels(shell("python fix.py"), "file", written) == ["src/a.py"]
    assert labels(shell("python fix.py", TRACEBACK, 1), "file", written) == []


def test_a_result_finds_its_call_among_earlier_messages():
    call, result = tool("write_file", "Saved.", path="a.py")
    [fact] = facts([result], "file", [call])
    assert (fact.label, fact.evidence, fact.points_back) == ("a.py", "Saved.", True)
    assert facts([HumanMessage("Thanks")], "file", [call, result]) == []


@pytest.mark.parametrize(
    ("command", "packages"),
    [
        ("python -m pip install -U 'httpx[http2]>=0.27' rich", ["httpx", "rich"]),
        ("uv pip install -r requirements.txt -e . dist/a.whl", []),
        ("npm i -D @types/node@20 && cargo add serde --features derive", ["@types/node", "serde"]),
        ("go get github.com/lib/pq@latest", ["github.com/lib/pq"]),
        ("pip show httpx; npm install; echo pip install rich", []),
    ],
)
def test_dependencies(command, packages):
    assert labels(shell(command), "dependency") == packages
    assert labels(shell(command, "ERROR: no network", 1), "dependency") == []


@pytest.mark.parametrize(
    "result",
    [
        "<returncode>2</returncode>\n<output>\nbuilding\nerror: no rule\n</output>",
        "Exit code 2\nerror: no rule",
        "error: no rule\n[Command failed with exit code 2]",
        "Process exited with code 2\nOutput:\nerror: no rule",
        json.dumps({"stdout": "building\nerror: no rule", "exit_code": 2}),
    ],
)
def test_exit_codes_of_common_shells(result):
    assert errors(tool("run_command", result, cmd="make all")) == [("make all", "error: no rule")]


def test_errors_are_named_by_their_most_telling_line():
    assert errors(shell("python app.py | tail", TRACEBACK)) == [
        ("python app.py", "KeyError: 'port'")
    ]
    assert errors(shell("make", code=2)) == [("make", "make failed with exit code 2")]
    assert errors(tool("deploy", "Quota used up", "error")) == [("deploy", "Quota used up")]
    assert errors([HumanMessage(f"I get this:\n{TRACEBACK}Why?")]) == [(None, "KeyError: 'port'")]
    stack = "TypeError: x is not a function\n    at main (app.js:3:1)"
    assert labels([HumanMessage(stack)], "error") == ["TypeError: x is not a function"]


def test_undecodable_bytes_are_replaced():
    found = read_structure(Reading(shell("touch a\udc80.py b.py; make", "error: \udc80", 1)))
    assert [fact.label for fact in found] == ["b.py", "error: ?"]


def test_looking_around_is_neither_an_error_nor_a_fix():
    assert errors(shell("grep -r port . | head", code=1)) == []
    assert errors(shell("cat old.log", TRACEBACK)) == []
    assert errors(tool("read_file", TRACEBACK, path="old.log")) == []
    assert errors([*shell("touch a"), *tool("get_weather"), AIMessage(TRACEBACK)]) == []


def test_success_closes_what_the_same_command_opened():
    failure = "FAILED tests/a.py::test_sum - assert 1 == 2"
    first = shell("cd /app && timeout 60 python3 -m pytest -x tests/a.py", failure, 1)
    subject = "pytest tests/a.py"
    assert errors(first + shell("pytest -q ./tests/a.py 2>&1 | tail", "1 passed")) == [
        (subject, failure),
        (subject, "resolved"),
    ]
    retried = tool("deploy", "No", "error") + tool("deploy") + tool("deploy")
    assert errors(retried) == [("deploy", "No"), ("deploy", "resolved")]


def test_complaints_without_an_exit_code_close_nothing():
    assert errors(tool("bash", "Tests: 2 failed, 3 passed", command="npm test")) == []
    assert errors(tool("bash", "Tests: 5 passed", command="npm test")) == [("npm test", "resolved")]


def test_tasks_come_from_commits_and_todo_lists():
    def tasks(messages):
        return [(fact.label, fact.status) for fact in facts(messages, "task")]

    for message in ('-am "Add login"', "-m \"$(cat <<'EOF'\nAdd login\n\nWhy.\nEOF\n)\""):
        assert tasks(shell(f"git add . && git commit {message}")) == [("Add login", "completed")]
    assert tasks(shell("git commit -m 'Add login'", "nothing to commit", 1)) == []
    todos = [{"content": "Plan", "status": "completed"}, {"content": "写测试"}, {"content": 3}]
    assert tasks(tool("write_todos", todos=todos)) == [("Plan", "completed"), ("写测试", "pending")]


@pytest.mark.parametrize("filler", ["ok\n", "a", " ", "'", "<<a ", "Error", "open(", "--- a\n"])
def test_huge_texts_are_read_at_their_ends(filler):
    bulk = filler * (20_000_000 // len(filler))
    messages = shell(f"python - <<EOF\n{bulk}", f"{bulk}\n{TRACEBACK}", 1)
    messages += [*shell(f"python -c {bulk}", bulk), HumanMessage(f"{TRACEBACK}{bulk}")]
    assert labels(messages, "error").count("KeyError: 'port'") == 2


PIECES = "cd git commit -m sed -i mv python pip install bash -c a.py / > << | && ( ' \" \\ $ # ."
SCRIPTS = st.lists(st.sampled_from([*PIECES.split(), "\n", "''"])).map(" ".join)
VALUES = st.recursive(SCRIPTS | st.none() | st.integers(), st.lists, max_leaves=4)


@given(
    st.sampled_from(["bash", "edit_file", "write_todos", "python", ""]),
    st.dictionaries(st.sampled_from(["command", "path", "todos", "code", "patch"]), VALUES),
    st.text() | st.sampled_from(["{}", "Exit code 1", DIFF, TRACEBACK]),
)
def test_any_call_gives_exact_evidence_or_nothing(name, args, result):
    facts(tool(name, result, **args), "file")
