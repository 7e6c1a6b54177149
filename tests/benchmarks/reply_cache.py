"""Hits and false hits of the reply cache, against a cosine threshold alone.

A model wrote and labelled the pairs, knowing the rules. They are no sample of real traffic.
"""

import tempfile
from pathlib import Path

from langchain_core.outputs import Generation

from langchain_taoctx import Memory
from langchain_taoctx.core.memory import archive_of
from langchain_taoctx.reply_cache import SemanticCache
from tests.benchmarks.harness import arguments, print_table

THRESHOLDS = (0.9, 0.95, 0.99)


def pairs(label):
    """The pairs of questions that have the `same` answer, or a `different` one."""
    lines = Path(__file__).with_name("question_pairs.txt").read_text("utf-8").splitlines()
    rows = (line.split(" | ") for line in lines if not line.startswith("#"))
    return [(first, second) for given, first, second in rows if given == label]


def hits(memory, first, second):
    cache = SemanticCache(memory, user_id="ada")
    cache.update(first, "model", [Generation(text="answer")])
    return cache.lookup(second, "model") is not None


def main():
    arguments(__doc__).parse_args()
    rows = {name: [] for name in ("SemanticCache", *(f"cosine ≥ {t}" for t in THRESHOLDS))}
    header = ["match"]
    with tempfile.TemporaryDirectory() as folder, Memory(folder) as memory:
        embed = archive_of(memory).space.embedder.documents
        for label, outcome in (("same", "hits"), ("different", "false hits")):
            for language, is_english in (("English", True), ("Chinese", False)):
                chosen = [pair for pair in pairs(label) if pair[0].isascii() == is_english]
                cosines = [float(one @ other) for one, other in map(embed, chosen)]
                counts = [sum(hits(memory, *pair) for pair in chosen)]
                counts += [sum(cosine >= least for cosine in cosines) for least in THRESHOLDS]
                header.append(f"{language} {outcome}, of {len(chosen)}")
                for row, count in zip(rows.values(), counts, strict=True):
                    row.append(count)
    print_table("Reply cache", header, [(name, *row) for name, row in rows.items()])


if __name__ == "__main__":
    main()
