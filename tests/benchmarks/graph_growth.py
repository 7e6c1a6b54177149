"""What a turn costs as the graph grows: adding it, and reading the graph that it extends."""

import random
import string
import tempfile
from statistics import median

from langchain_taoctx import Fact, Memory
from tests.benchmarks.harness import arguments, milliseconds, print_table

_random = random.Random(0)
WORDS = ["".join(_random.choices(string.ascii_lowercase, k=7)) for _ in range(3_000)]
NODES_A_TURN = 50


def phrase():
    return " ".join(_random.sample(WORDS, 3))


class Plenty:
    """Fills a graph quickly."""

    def extract(self, reading):
        kinds = _random.choices(["decision", "task", "error", "file"], k=NODES_A_TURN)
        return [Fact(type=kind, label=phrase(), evidence="") for kind in kinds]


def main():
    options = arguments(__doc__).parse_args()
    sizes = (100, 1_000) if options.quick else (1_000, 10_000)
    with tempfile.TemporaryDirectory() as folder:
        with Memory(folder, extractor=Plenty()) as memory:
            for size in sizes:
                for thread in range(size // NODES_A_TURN):
                    memory.add(phrase(), user_id=size, thread_id=thread)
        with Memory(folder, strict=True) as memory:

            def turn(size):
                memory.add(f"Let's use {phrase()} for the cache.", user_id=size, thread_id="new")

            def read(size):
                memory.prepare(f"What about {phrase()}?", user_id=size)

            turn("warm"), read("warm")
            first = {size: milliseconds(read, size) for size in sizes}
            times = {size: [] for size in sizes}
            for size in sizes * 30:  # in turn, so that noise falls on both
                times[size].append((milliseconds(turn, size), milliseconds(read, size)))
            rows = [
                (
                    len(memory.graph(user_id=size).nodes()),
                    round(first[size]),
                    *(round(median(column)) for column in zip(*times[size], strict=True)),
                )
                for size in sizes
            ]
    header = ("nodes", "first `prepare`, ms", "`add`, ms", "next `prepare`, ms")
    print_table("A growing graph", header, rows)


if __name__ == "__main__":
    main()
