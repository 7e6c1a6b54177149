"""The demo and the examples, run in this process so that the models load once."""

import os
import runpy
import tempfile
from pathlib import Path

import pytest

from langgraph_taoctx.app import demo
from tests.servers import ScriptedServer

EXAMPLES = Path(__file__).parents[1] / "examples"
RECALLED = "user: We chose Postgres as the database for billing."


@pytest.fixture(autouse=True)
def leaves_no_files(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("TAOCTX_", "TAOMEM_", "OPENAI_")):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield
    # PyTorch makes a cache folder of its own.
    assert [path for path in tmp_path.iterdir() if not path.name.startswith("torch")] == []


def test_the_demo_recalls_the_changed_decision(capsys):
    demo.main()
    output = " ".join(capsys.readouterr().out.split())
    assert "from SQLite to Postgres, because SQLite locks up under concurrent writes" in output
    assert "% fewer" in output and "TAOCTX_BASE_URL" in output


@pytest.mark.parametrize(
    ("name", "fact"),
    [("graph", RECALLED), ("chain", RECALLED), ("compress", "an expired TLS certificate")],
)
def test_an_example_prints_the_fact(name, fact, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert fact in capsys.readouterr().out


@pytest.mark.parametrize("name", ["graph", "chain"])
def test_an_example_uses_the_configured_model(name, monkeypatch, capsys):
    with ScriptedServer() as server:
        server.script("A scripted reply.", "A scripted reply.")
        monkeypatch.setenv("TAOCTX_BASE_URL", server.url)
        monkeypatch.setenv("TAOCTX_MODEL", "scripted")
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert RECALLED in server.requests[-1]["messages"][0]["content"]
    assert "A scripted reply." in capsys.readouterr().out
