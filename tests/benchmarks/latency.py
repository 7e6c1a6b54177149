"""How long `prepare` and `add` take as a memory grows, and under many callers and users."""

import random
import resource
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from itertools import cycle, islice
from statistics import median

import numpy as np
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore
from tqdm import tqdm

from langchain_taoctx import Memory
from langchain_taoctx.core.history.passages import split_passages
from langchain_taoctx.core.memory import archive_of
from langchain_taoctx.core.models.encoder import load_encoder
from langchain_taoctx.core.models.files import DEFAULT_MODEL
from tests.benchmarks import yardstick
from tests.benchmarks.embeddings import CachedEmbeddings
from tests.benchmarks.harness import arguments, data_file, milliseconds, print_table
from tests.benchmarks.recall import store

TURNS_A_THREAD = 100
USERS, CACHE_MB = 1_000, 32


class Workload:
    """LoCoMo's messages, shuffled into threads. A large memory repeats them."""

    def __init__(self, options):
        histories = list(yardstick.locomo(data_file(options, "locomo")))
        self.said = [m for h in histories for _, messages in h.sessions for m in messages]
        questions = [question.text for history in histories for question in history.questions]
        self.random = random.Random(0)
        self.questions = cycle(self.random.sample(questions, len(questions)))

    def turns(self, count):
        chosen = self.random.choices(self.said, k=2 * count)
        return [{**m, "role": r} for m, r in zip(chosen, cycle(("user", "assistant")))]

    def fill(self, folder, sizes):
        """Vectors come from the cache and no graph is built, since neither is measured here."""
        with Memory(folder, embedder=CachedEmbeddings(), extractor="none") as memory:
            threads = [(u, n) for u, size in sizes.items() for n in range(0, size, TURNS_A_THREAD)]
            for user, n in tqdm(threads, "filling", leave=False):
                turns = self.turns(min(TURNS_A_THREAD, sizes[user] - n))
                at = datetime(2020, 1, 1) + timedelta(n // TURNS_A_THREAD)
                memory.add(turns, user_id=user, thread_id=n, at=at)

    def prepare(self, memory, user, calls=40):
        """The time of each call, each with a question that was not asked before."""
        asked = list(islice(self.questions, calls))
        return [milliseconds(memory.prepare, question, user_id=user) for question in asked]

    def add(self, memory, user):
        turns = [[("user", f"Note {n}."), ("assistant", "Noted.")] for n in range(30)]
        return median(milliseconds(memory.add, t, user_id=user, thread_id="new") for t in turns)


def store_search(count):
    """`InMemoryStore.search` over ready vectors: its query costs no embedding."""
    vectors = np.random.default_rng(0).normal(size=(count, 384))
    index = {
        "dims": 384,
        "fields": ["n"],
        "embed": lambda ns: [vectors[int(n)].tolist() for n in ns],
    }
    peer = InMemoryStore(index=index)
    peer.batch([PutOp(("user",), str(n), {"n": str(n)}) for n in range(count)])
    return median(milliseconds(peer.search, ("user",), query=str(n)) for n in range(15))


def resident_mb():
    with open("/proc/self/statm") as pages:  # noqa: PTH123
        return int(pages.read().split()[1]) * resource.getpagesize() / 2**20


def growth(work, folder, small, large):
    work.fill(folder, {"tiny": 10, "small": small, "large": large})
    with Memory(folder, embedder=DEFAULT_MODEL, strict=True) as memory:
        work.prepare(memory, "tiny", 5)
        before, rows, warm = resident_mb(), [], {}
        for user, turns in (("small", small), ("large", large)):
            first, *times = work.prepare(memory, user, 41)
            warm[user], grown = median(times), resident_mb() - before
            rows.append(
                (f"{turns:,}", *map(round, (first, warm[user], grown, work.add(memory, user))))
            )
        rows.insert(0, (10, "", "", "", round(work.add(memory, "tiny"))))
        header = ("turns", "first `prepare`, ms", "warm `prepare`, ms", "MB added", "`add`, ms")
        print_table("One user's memory", header, rows)
        work.prepare(memory, "small", 1)
        with ThreadPoolExecutor(8) as callers:
            started = time.perf_counter()
            runs = list(callers.map(lambda _: work.prepare(memory, "small", 10), range(8)))
            rate = 80 / (time.perf_counter() - started)
    peer, busy = store_search(small), median(ms for run in runs for ms in run)
    print(f"\n`InMemoryStore.search` over {small:,} vectors: {peer:.0f} ms.", end=" ")
    print(f"Ours is {warm['small'] / peer:.2f}x that,", end=" ")
    print(f"and {warm['large'] / warm['small']:.1f}x itself at {large:,}.")
    print(f"8 callers: {busy:.0f} ms a call, {rate:.0f} calls/s (one: {1000 / warm['small']:.0f}).")


def many_users(work, folder, users):
    work.fill(folder, dict.fromkeys(range(users), 20))
    with Memory(folder, embedder=DEFAULT_MODEL, cache_mb=CACHE_MB, strict=True) as memory:
        work.prepare(memory, 0, 5)
        before = resident_mb()
        times = [work.prepare(memory, user, 1)[0] for user in tqdm(range(users), leave=False)]
        held, grown = len(archive_of(memory)._histories._values), resident_mb() - before
    print(
        f"\n{users:,} users of 20 turns, `cache_mb={CACHE_MB}`: {median(times):.0f} ms for",
        end=" ",
    )
    print(f"a user's first call, {held} users held, {grown:.0f} MB added.")


def importing(options, folder):
    history = next(yardstick.longmemeval(data_file(options, "longmemeval")))
    del history.sessions[6 if options.quick else len(history.sessions) :]
    texts = [message["content"] for _, messages in history.sessions for message in messages]
    passages = [text[start:end] for text in texts for start, end in split_passages(text)]
    with Memory(folder, strict=True) as memory:
        memory.add("Let's load the models.", user_id="other")
        ours = milliseconds(store, memory, "user", history)
    whole = milliseconds(load_encoder(DEFAULT_MODEL, "auto").embed_documents, passages)
    print(f"\nA LongMemEval history: {ours / 1000:.1f} s, {ours / whole:.2f}x embedding it all.")


def main():
    options = arguments(__doc__).parse_args()
    work, scale = Workload(options), 10 if options.quick else 1
    with tempfile.TemporaryDirectory() as folder:
        importing(options, f"{folder}/import")
        many_users(work, f"{folder}/users", USERS // scale)
        growth(work, f"{folder}/growth", 10_000 // scale, 100_000 // scale)


if __name__ == "__main__":
    main()
