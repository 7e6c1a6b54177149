"""What a user installs works away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RUN_EXAMPLE = """
import runpy, langchain_taoctx, langgraph_taoctx
runpy.run_path("graph.py", run_name="__main__")
print(langchain_taoctx.__file__, langgraph_taoctx.__file__, sep="\\n")
"""


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    python("-m", "build", "--wheel", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(_):
    """pip clones, so this sees only what is committed."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_runs_an_example(source, tmp_path):
    site = tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--target", site, source(tmp_path), cwd=tmp_path)
    shutil.copy(ROOT / "examples" / "graph.py", tmp_path)
    env = {k: v for k, v in os.environ.items() if not k.startswith(("TAOCTX_", "TAOMEM_"))}

    output = python("-c", RUN_EXAMPLE, cwd=tmp_path, env={**env, "PYTHONPATH": str(site)})

    assert "We chose Postgres" in output
    for package in ("langchain_taoctx", "langgraph_taoctx"):
        assert str(site / package / "__init__.py") in output.splitlines()
        assert (site / package / "py.typed").is_file()
    assert (site / "langgraph_taoctx" / "app" / "demo_history.jsonl").is_file()


def test_importing_loads_no_model_or_database():
    loaded = python("-c", "import sys, langchain_taoctx, langgraph_taoctx; print(*sys.modules)")
    assert not {"torch", "transformers", "chromadb"} & set(loaded.split())
