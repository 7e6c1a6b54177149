"""What the benchmarks share: where the data is, the token counter, and tables."""

import argparse
import functools
import os
import platform
import time
from pathlib import Path

from langchain_taoctx.core.models.files import load_tokenizer


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=Path("data"), help="the data sets' folder")
    parser.add_argument("--quick", action="store_true", help="run a small part")
    return parser


def data_file(options, name):
    path = options.data / f"{name}.jsonl.gz"
    if not path.exists():
        raise SystemExit(f"{path} is missing. docs/benchmarks.md says where to get it.")
    return path


@functools.lru_cache(maxsize=200_000)
def gpt2_tokens(text):
    return len(load_tokenizer("openai-community/gpt2").encode(text).ids)


def milliseconds(function, *arguments, **keywords):
    started = time.perf_counter()
    function(*arguments, **keywords)
    return 1000 * (time.perf_counter() - started)


def print_table(title, header, rows):
    print(f"\n{title} ({platform.machine()}, {os.cpu_count()} cores)\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
