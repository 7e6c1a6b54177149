import multiprocessing
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import chromadb
import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from langchain_taoctx import EmbedderMismatchError, Memory, ModelError, StorageError, UsageError
from langchain_taoctx.core.models.files import DEFAULT_MODEL, find_file
from tests.support import FACT, QUESTION, chat, fill, recalled, step, stored

SMALL_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_second_process_is_refused_with_the_way_out(tmp_path):
    command = [sys.executable, "-c", f"import langchain_taoctx as t; t.Memory({str(tmp_path)!r})"]
    with Memory(tmp_path):
        assert "chroma run --path" in subprocess.run(command, capture_output=True, text=True).stderr
    subprocess.run(command, check=True)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_an_error_and_not_a_hang(memory):
    def child():
        with pytest.raises(StorageError, match="forked"):
            memory.turns(user_id="ada")

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    assert process.exitcode == 0
    assert memory.add("still mine", user_id="ada")


def test_indexes_are_reset_after_a_crash_and_only_ours(tmp_path):
    with closing(chromadb.PersistentClient(tmp_path)) as client:
        theirs = client.create_collection("theirs", embedding_function=None)
        theirs.add(ids=[str(n) for n in range(1500)], embeddings=[[n, 1.0] for n in range(1500)])
    foreign = {p: data for p, data in files(tmp_path).items() if p.parent != tmp_path}
    with Memory(tmp_path) as memory:
        memory.add(chat(*map(str, range(120))), user_id="ada")
    ours = [path for path in tmp_path.glob("*/*") if path not in foreign]
    assert ours and foreign
    for path in ours:  # what a kill in the middle of a flush leaves
        path.write_bytes(path.read_bytes()[:20])
    (tmp_path / "taoctx.open").touch()
    with Memory(tmp_path) as memory:
        memory.add("after", user_id="ada")
        assert len(stored(memory)) == 61
    assert foreign.items() <= files(tmp_path).items()


def test_a_newer_format_is_refused_untouched(tmp_path):
    fill(Memory(tmp_path)).close()
    with closing(sqlite3.connect(tmp_path / "chroma.sqlite3")) as database, database:
        database.execute("UPDATE collection_metadata SET int_value = 99")
    (tmp_path / "taoctx.open").touch()
    before = files(tmp_path)
    with pytest.raises(StorageError, match="format 99.*Upgrade"):
        Memory(tmp_path)
    assert files(tmp_path) == before


@pytest.mark.parametrize("location", ["", 5, __file__, "ftp://localhost"])
def test_a_wrong_location_is_named(location):
    with pytest.raises(UsageError, match="location"):
        Memory(location)


def test_a_large_message_is_stored_in_parts_and_deleted_whole(tmp_path):
    large = os.urandom(2_000_000).hex()
    with Memory(tmp_path) as memory:
        memory.add(["Dump it.", *step(large)], user_id="ada")
        assert stored(memory)[0][-1] == large
        memory.forget(user_id="ada")
    with closing(chromadb.PersistentClient(tmp_path)) as client:
        assert client.get_collection("taoctx_parts").count() == 0
        assert client.get_collection("taoctx_turns").count() == 3  # the log entries


def test_another_embedder_is_refused_until_it_re_embeds(tmp_path):
    fill(Memory(tmp_path)).close()
    with pytest.raises(EmbedderMismatchError, match="reembed=True"):
        Memory(tmp_path, embedder=SMALL_MODEL)  # its vectors have the same size
    Memory(tmp_path, embedder=SMALL_MODEL, reembed=True).close()
    with Memory(tmp_path) as memory:  # it uses the one that it was written with
        assert "sourdough" in memory.search("baking bread", user_id="ada")[0].turn.text
        assert FACT in recalled(memory.prepare(QUESTION, user_id="ada").messages)
    with pytest.raises(EmbedderMismatchError, match=SMALL_MODEL):
        Memory(tmp_path, embedder=DEFAULT_MODEL)


def test_the_same_model_from_a_folder_is_the_same_embedder(tmp_path):
    fill(Memory(tmp_path)).close()
    with Memory(tmp_path, embedder=find_file(DEFAULT_MODEL, "config.json").parent) as memory:
        assert FACT in memory.search(QUESTION, user_id="ada")[0].turn.text


def test_an_embedder_object_must_be_passed_again(tmp_path):
    fill(Memory(tmp_path, embedder=DeterministicFakeEmbedding(size=32))).close()
    with Memory(tmp_path) as memory:
        with pytest.raises(EmbedderMismatchError, match="DeterministicFakeEmbedding"):
            memory.search(QUESTION, user_id="ada")
        assert memory.forget(user_id="ada", thread_id="monday") == 1  # which needs no embedder


class FailsOnTurns(DeterministicFakeEmbedding):
    def embed_documents(self, texts):
        if FACT in texts:
            raise TimeoutError
        return super().embed_documents(texts)


def test_an_interrupted_re_embedding_says_so_and_resumes(tmp_path):
    fill(Memory(tmp_path)).close()
    with pytest.raises(ModelError):
        Memory(tmp_path, embedder=FailsOnTurns(size=32), reembed=True)
    with pytest.raises(EmbedderMismatchError, match="has not finished"):
        Memory(tmp_path, embedder=DeterministicFakeEmbedding(size=32))
    with Memory(tmp_path, embedder=DeterministicFakeEmbedding(size=32), reembed=True) as memory:
        assert memory.search(FACT, user_id="ada")[0].score > 0.99
