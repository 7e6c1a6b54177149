import base64
import json
import os
import re
import shutil
import zlib
from contextlib import suppress
from pathlib import Path

import pytest
from langgraph.types import Command

from langchain_taoctx import Memory, StorageError, UsageError
from langgraph_taoctx import ChromaSaver, ChromaStore, export_jsonl, import_jsonl, purge, repair
from langgraph_taoctx.checkpointer.listing import ListedTable
from tests.fixtures.sample import FORGOTTEN, KEPT, THREAD, ask_graph, write_sample
from tests.fixtures.stores import INDEX, NS, meanwhile
from tests.support import FACT, MARCH, QUESTION, chat, recalled, stored

FIXTURES = Path(__file__).parent / "fixtures"


def assert_is_the_sample(memory):
    assert [turn.messages for turn in memory.turns(user_id="ada")] == [KEPT]
    assert memory.turns(user_id="ada")[0].at.date() == MARCH.date()
    assert FACT in recalled(memory.prepare(QUESTION, user_id="ada", strict=True).messages)
    assert memory.add([*KEPT, *FORGOTTEN], user_id="ada", thread_id="monday") == []
    chosen, cache = memory.graph(user_id="ada").decisions()
    assert "PostgreSQL" in chosen.label and (cache.label, cache.reason) == ("Redis", "speed")
    assert stored(memory, "李", project="p") == [["我们决定使用混合检索\ud800\u2028"]]
    assert stored(memory, None, thread_id="alone") == [["No user here."]]
    (item,) = ChromaStore(memory).search(("prefs",), query="drink")
    assert item.value == {"text": "Likes green tea.", "n": 2**53 + 1} and item.score > 0.2
    messages = ask_graph(ChromaSaver(memory)).invoke(Command(resume="Ada"), THREAD)["messages"]
    assert [message.text for message in messages] == [*map(str, range(40)), "Ada"]


@pytest.mark.parametrize("folder", [*FIXTURES.glob("format-*/")], ids=lambda path: path.name)
def test_every_released_format_opens_whole(folder, tmp_path):
    with Memory(shutil.copytree(folder, tmp_path / "copy")) as memory:
        assert_is_the_sample(memory)
    with Memory(tmp_path / "imported") as memory:
        import_jsonl(memory, folder.with_suffix(".jsonl"))
        assert_is_the_sample(memory)


def test_export_and_import_carry_everything_once(memory, location, tmp_path):
    counts = export_jsonl(write_sample(memory), file := tmp_path / "all.jsonl")
    assert counts == {"turns": 3, "items": 1, "checkpoints": 2}
    assert "swordfish" not in file.read_text("utf-8")
    assert import_jsonl(location, file) == counts
    assert set(import_jsonl(location, file).values()) == {0}
    with Memory(location) as copy:
        assert copy.turns(user_id="ada") == memory.turns(user_id="ada")
        assert_is_the_sample(copy)
    assert export_jsonl(memory, file, user_id="ada") == {"turns": 1, "items": 0, "checkpoints": 0}


def test_an_old_export_does_not_bring_a_forgotten_turn_back(memory, tmp_path):
    memory.add(FACT, user_id="ada")
    export_jsonl(memory, tmp_path / "old")
    import_jsonl(tmp_path / "copy", tmp_path / "old")
    memory.forget(user_id="ada")
    export_jsonl(memory, tmp_path / "new")
    import_jsonl(memory, tmp_path / "old")
    with Memory(tmp_path / "copy") as copy:
        import_jsonl(copy, tmp_path / "new")
        assert stored(memory) == stored(copy) == []


def test_an_old_export_does_bring_deleted_items_and_checkpoints_back(memory, tmp_path):
    export_jsonl(write_sample(memory), tmp_path / "old")
    ChromaStore(memory).delete(("prefs", "ada"), "tea")
    ChromaSaver(memory).delete_thread("paused")
    assert import_jsonl(memory, tmp_path / "old") == {"turns": 0, "items": 1, "checkpoints": 2}


def test_a_newer_export_continues_a_turn_and_replaces_nothing(memory, tmp_path):
    for name, said in {"old": ["Which database?"], "new": ["Which database?", FACT]}.items():
        for user in ("ada", "bob", "eve"):
            memory.add(chat(*said), user_id=user)
        export_jsonl(memory, tmp_path / name)
    with Memory(tmp_path / "copy") as copy:
        import_jsonl(copy, tmp_path / "old")
        copy.add(chat("Which database?", "Ours."), user_id="bob")
        copy.forget(user_id="eve")
        assert [import_jsonl(copy, tmp_path / n)["turns"] for n in ("new", "new", "old")] == [
            1,
            0,
            0,
        ]
        assert copy.turns(user_id="ada") == memory.turns(user_id="ada")
        assert FACT in recalled(copy.prepare(QUESTION, user_id="ada", thread_id="t").messages)
        assert stored(copy, "bob") == [["Which database?", "Ours."]] and stored(copy, "eve") == []


def test_a_store_embeds_imported_items_by_its_own_index(tmp_path):
    with ChromaStore(tmp_path / "source", index=INDEX) as store:
        store.put(NS, "tea", {"text": "black tea", "note": "not indexed"})
        export_jsonl(store, tmp_path / "out")
    with ChromaStore(tmp_path / "copy", index=INDEX) as store:
        import_jsonl(store, tmp_path / "out")
        purge(store)
        assert store.search(NS, query="black tea")[0].score == pytest.approx(1)


def without(lines, text):
    index = next(n for n, line in enumerate(lines) if text in line)
    return lines[:index] + lines[index + 1 :]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda lines: [], "empty"),
        (lambda lines: lines[:1], "cut short"),
        (lambda lines: lines[:-3], "cut short"),
        (lambda lines: lines[:-3] + lines, "cut short"),
        (lambda lines: lines[2:], "first line is missing"),
        (lambda lines: without(lines, '"item"'), "records were exported"),
        (lambda lines: without(lines[1:-1], '"v/0'), "lacks a value"),
        (lambda lines: [n for n in lines[1:-1] if '"v/' not in n], "lacks a value"),
        (lambda lines: [line.replace("SHVtYW", "SHVtYX") for line in lines], "damaged"),
    ],
)
def test_nothing_is_imported_from_a_damaged_export(tmp_path, damage, cause):
    lines = (FIXTURES / "format-1.jsonl").read_bytes().splitlines(keepends=True)
    (tmp_path / "in").write_text("".join(damage([line.decode() for line in lines])), "utf-8")
    with pytest.raises(UsageError, match=cause):
        import_jsonl(tmp_path / "database", tmp_path / "in")
    assert not (tmp_path / "database").exists()


def test_exports_of_nothing_can_be_joined_and_imported(memory, tmp_path):
    export_jsonl(memory, file := tmp_path / "out")
    file.write_bytes(file.read_bytes() * 2)
    assert set(import_jsonl(memory, file).values()) == {0}


def test_an_export_holds_the_value_of_a_write_that_is_replaced_meanwhile(
    memory, tmp_path, monkeypatch
):
    ask_graph(saver := ChromaSaver(memory)).invoke({"messages": "hi"}, THREAD)
    config = saver.get_tuple(THREAD).config

    def fail(text):
        saver.put_writes(config, [("__error__", text * 500)], "task")

    fail("old")
    meanwhile(monkeypatch, "get", lambda: fail("new"), ListedTable)
    export_jsonl(memory, tmp_path / "out")
    import_jsonl(tmp_path / "copy", tmp_path / "out")
    with ChromaSaver(tmp_path / "copy") as copy:
        assert ("task", "__error__", "new" * 500) in copy.get_tuple(THREAD).pending_writes


TURN = json.dumps(
    {"type": "turn", "user_id": "ada", "at": "2024-03-10", "messages": ["你好"]}, ensure_ascii=False
)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_a_file_written_by_hand_on_windows(memory, tmp_path, encoding):
    (tmp_path / "in").write_bytes(f"\r\n{TURN}\r\n\r\n{TURN}\r\n".encode(encoding))
    assert import_jsonl(memory, tmp_path / "in")["turns"] == 1 and stored(memory) == [["你好"]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (TURN[:-5], "JSON"),
        ("[]", "not a turn"),
        (TURN.replace('"at"', '"when"'), "at"),
        (TURN.replace('"ada"', "null"), "user_id"),
        ('{"type": "item", "key": "k"}', "namespace"),
        (
            json.dumps(
                {"type": "checkpoint_row", "thread": "0" * 32, "key": "s", "data": "", "crc": 0}
            ),
            "damaged",
        ),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_imported(memory, tmp_path, line, cause):
    (tmp_path / "in").write_text(f"{TURN}\n{line}", "utf-8")
    with pytest.raises(UsageError, match=f"line 2.*{cause}"):
        import_jsonl(memory, tmp_path / "in")
    assert stored(memory) == []


def test_a_newer_export_is_refused(memory, tmp_path):
    (tmp_path / "in").write_text('{"type": "taoctx", "format": 99}')
    with pytest.raises(StorageError, match="format 99"):
        import_jsonl(memory, tmp_path / "in")


@pytest.mark.parametrize("job", [purge, repair, lambda folder: export_jsonl(folder, "out")])
def test_a_mistyped_folder_is_not_created(tmp_path, job):
    with pytest.raises(UsageError, match="no Chroma database"):
        job(tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


def recoverable(folder):
    """All that a search of the files for our payloads can decode, even from a torn one."""
    raw = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    found = [raw]
    for text in re.findall(rb"eF[\w+/]{8,}", raw):
        with suppress(zlib.error):
            found.append(
                zlib.decompressobj().decompress(base64.b64decode(text[: len(text) // 4 * 4]))
            )
    return b"".join(found)


def test_purge_takes_deleted_text_out_of_the_files_and_shrinks_them(tmp_path):
    secrets = [b"swordfish", b"item-secret", b"checkpoint-secret"]
    with write_sample(Memory(tmp_path)) as memory:
        store, saver = ChromaStore(memory), ChromaSaver(memory)
        store.put(("x",), "k", {"a": "item-secret", "b": os.urandom(10**6).hex()}, index=False)
        ask_graph(saver).invoke(
            {"messages": "checkpoint-secret"}, {"configurable": {"thread_id": "x"}}
        )
        store.delete(("x",), "k")
        saver.delete_thread("x")
        before, size = recoverable(tmp_path), (tmp_path / "chroma.sqlite3").stat().st_size
        assert all(secret in before for secret in secrets)
        purge(memory)
        assert not any(secret in recoverable(tmp_path) for secret in secrets)
        assert (tmp_path / "chroma.sqlite3").stat().st_size < size / 2
        memory.add([str(n) for n in range(60)], user_id="bob")
    with Memory(tmp_path) as memory:
        assert_is_the_sample(memory)
        assert len(stored(memory, "bob")) == 60
