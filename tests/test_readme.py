import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
MODEL = "from tests.support import ScriptedModel\nmodel = ScriptedModel()\n"
CHECK = "\nassert model.requests and all('PostgreSQL' in str(sent) for sent in model.requests)"


def test_the_readmes_code_runs(tmp_path):
    pages = "".join((ROOT / n).read_text("utf-8") for n in ("README.md", "docs/README.zh.md"))
    code = "\n".join(re.findall(r"```python\n(.*?)```", pages, re.S))
    program = f"import sys\nsys.path.insert(0, {str(ROOT)!r})\n{MODEL}{code}{CHECK}"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "user: Let's use PostgreSQL for orders." in done.stdout
    assert "Backup 70 failed" in done.stdout and done.stdout.count("is done") < 20
    assert "sharding" in done.stdout and "第 70 次备份失败" in done.stdout


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
