import pytest

from langchain_taoctx import UsageError
from langchain_taoctx.core.settings import Settings


@pytest.fixture
def toml(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "taoctx.toml"


def test_keyword_then_variable_then_file_then_profile(toml, monkeypatch):
    assert Settings.load().memory_tokens == 2000
    monkeypatch.setenv("TAOMEM_MBP", "low")
    assert Settings.load().memory_tokens == 800
    toml.write_text("memory_tokens = 1")
    assert Settings.load().memory_tokens == 1
    monkeypatch.setenv("TAOCTX_MEMORY_TOKENS", "2")
    assert Settings.load().memory_tokens == 2
    assert Settings.load(memory_tokens=3).memory_tokens == 3
    monkeypatch.setenv("TAOCTX_PROFILE", "baseline")
    assert Settings.load().profile == "baseline"


def test_another_profile_supplies_only_what_was_not_set():
    assert Settings.load().with_profile("low").memory_tokens == 800
    assert Settings.load(memory_tokens=5).with_profile("low").memory_tokens == 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "gbk"])
def test_the_file_is_read_however_it_was_saved(toml, encoding):
    toml.write_bytes('# 记忆设置\r\n\r\nmodel = "通义千问"\r\n'.encode(encoding))
    assert Settings.load().model == "通义千问"


@pytest.mark.parametrize(
    ("source", "name", "value", "message"),
    [
        (
            "keyword",
            "memory_token",
            5,
            "`memory_token` is not a setting. Did you mean `memory_tokens`",
        ),
        ("keyword", "profile", "tight", "`profile` cannot be 'tight'"),
        ("keyword", "memory_tokens", True, "`memory_tokens` cannot be True"),
        ("keyword", "embedder", 3, "`embedder` cannot be 3"),
        ("variable", "TAOCTX_PROFLE", "low", "TAOCTX_PROFLE is not a setting"),
        ("variable", "TAOMEM_PREPARE_BUDGET_MS", "soon", "from TAOMEM_PREPARE_BUDGET_MS"),
        ("file", "budget", "1", "`budget` in taoctx.toml"),
        ("file", "memory_tokens", "-1", r"`memory_tokens` \(from taoctx.toml\)"),
        ("file", "profile", "low", "taoctx.toml cannot be read.*line 1"),
    ],
)
def test_a_mistake_is_named_with_its_source(toml, monkeypatch, source, name, value, message):
    if source == "variable":
        monkeypatch.setenv(name, value)
    if source == "file":
        toml.write_text(f"{name} = {value}\n")
    with pytest.raises(UsageError, match=message):
        Settings.load(**{name: value} if source == "keyword" else {})
