"""What a user installs works away from the checkout."""

import ast
import os
import shutil
import subprocess
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest

import langchain_taoctx
import langgraph_taoctx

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


def install(source, folder):
    """A function that runs Python in `folder`, with the installed copy first on its path."""
    python("-m", "pip", "install", "--no-deps", "--target", folder / "site", source, cwd=folder)
    env = {k: v for k, v in os.environ.items() if not k.startswith(("TAOCTX_", "TAOMEM_"))}
    return partial(python, cwd=folder, env={**env, "PYTHONPATH": str(folder / "site")})


def test_an_installed_copy_has_its_files_and_runs_an_example(tmp_path):
    """pip builds the wheel."""
    installed, site = install(ROOT, tmp_path), tmp_path / "site"
    shutil.copy(ROOT / "examples" / "graph.py", tmp_path)

    output = installed("-c", RUN_EXAMPLE)

    assert "We chose Postgres" in output
    for package in ("langchain_taoctx", "langgraph_taoctx"):
        assert str(site / package / "__init__.py") in output.splitlines()
        for path in (ROOT / package).rglob("*.*"):
            if "__pycache__" not in path.parts and not path.name.startswith("."):
                assert (site / path.relative_to(ROOT)).is_file()


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_a_git_url_installs_the_command(tmp_path):
    """pip clones, so this sees only what is committed."""
    installed = install(f"git+{ROOT.as_uri()}", tmp_path)
    assert "resume" in installed(next(tmp_path.glob("site/*/taoctx*")), "--help")


def test_importing_every_export_loads_no_model_or_database():
    program = "from langchain_taoctx import *; from langgraph_taoctx import *; import sys"
    loaded = python("-c", f"{program}; print(*sys.modules)")
    assert not {"torch", "transformers", "chromadb"} & set(loaded.split())


@pytest.mark.parametrize("package", [langchain_taoctx, langgraph_taoctx])
def test_type_checkers_see_the_exports_that_python_loads(package):
    tree = ast.parse(Path(package.__file__).read_text("utf-8"))
    (typed,) = (node.body for node in tree.body if isinstance(node, ast.If))
    homes = {alias.name: line.module for line in typed for alias in line.names}
    assert set(homes) == set(package.__all__) <= set(dir(package))
    for name, module in homes.items():
        assert getattr(package, name) is getattr(import_module(module), name)
    assert not hasattr(package, "Misspelt")
