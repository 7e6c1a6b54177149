import functools
import inspect
import json
import threading

import pytest
import tiktoken
from tokenizers.pre_tokenizers import ByteLevel

from langchain_taoctx import Memory, TaoctxWarning
from langchain_taoctx.core.models.files import load_tokenizer
from langchain_taoctx.core.text import counting
from tests.support import FACT, filler

GPT2 = "openai-community/gpt2"


@pytest.fixture
def get_encoding(monkeypatch):
    """Sets what tiktoken's loader does, in a process that has not yet chosen its counter."""
    monkeypatch.setattr(
        counting, "_load_default", functools.cache(counting._load_default.__wrapped__)
    )
    return lambda loader: monkeypatch.setattr(tiktoken, "get_encoding", loader)


def gpt2_encoding():
    """A real `Encoding`, from GPT-2's vocabulary, which spells bytes as printable characters."""
    plain = [byte for byte in range(256) if chr(byte) in ByteLevel.alphabet()]
    others = [byte for byte in range(256) if byte not in plain]
    to_byte = {chr(b): b for b in plain} | {chr(256 + n): b for n, b in enumerate(others)}
    vocabulary = load_tokenizer(GPT2).get_vocab()
    special = {"<|endoftext|>": vocabulary.pop("<|endoftext|>")}
    return tiktoken.Encoding(
        "local",
        pat_str=r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
        mergeable_ranks={bytes(map(to_byte.get, token)): n for token, n in vocabulary.items()},
        special_tokens=special,
    )


def test_tiktoken_counts_when_its_vocabulary_loads(get_encoding, tmp_path):
    get_encoding(lambda _: gpt2_encoding())
    count = counting.default_counter()
    for sample in (FACT, filler(900), "数据库改用PostgreSQL。"):
        assert count(sample) == len(load_tokenizer(GPT2).encode(sample).ids)
    assert count("<|endoftext|>\0\ud800") > 3 and count("a" * 200_000) == 50_000
    with Memory(tmp_path) as memory:
        assert memory.prepare("hi").report.token_counter == "tiktoken:local"


@pytest.mark.parametrize("hangs", [True, False])
def test_a_failed_download_warns_once_and_is_not_retried(
    get_encoding, monkeypatch, tmp_path, hangs
):
    attempts, released = [], threading.Event()

    def download(name):
        attempts.append(name)
        released.wait(60 if hangs else 0)
        raise ConnectionError("no route")

    get_encoding(download)
    monkeypatch.setattr(counting, "DOWNLOAD_SECONDS", 0.2)
    with pytest.warns(TaoctxWarning, match="tiktoken") as caught:
        for _ in range(3):
            with Memory(tmp_path) as memory:
                assert memory.prepare("hi").report.token_counter == "estimate"
    released.set()
    assert len(caught) == len(attempts) == 1


def test_the_estimate_errs_high_but_not_wildly():
    tokenizer = load_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")
    for sample in (
        inspect.getsource(json.decoder),
        json.dumps({f"k{n}": [n] for n in range(9)}),
        FACT,
    ):
        assert 1 <= counting.estimate(sample) / len(tokenizer.encode(sample).ids) < 1.6
    assert 950 <= counting.estimate("我们决定使用混合检索" * 95) <= 1500
