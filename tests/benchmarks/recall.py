"""Evidence recall through `Memory.add` and `Memory.prepare` with default settings, and peers'."""

import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import mean
from unittest import mock

from tqdm import tqdm

from langchain_taoctx import Memory
from langchain_taoctx.core.evidence import WEIGHTS
from tests.benchmarks import peers, yardstick
from tests.benchmarks.embeddings import CachedEmbeddings
from tests.benchmarks.harness import arguments, data_file, gpt2_tokens, print_table

SETS = {"locomo": "LoCoMo", "longmemeval": "LongMemEval-S"}
BUDGETS = (500, 1_000, 2_000)
PEERS = {"most recent": peers.most_recent, "BM25": peers.okapi, "InMemoryStore": peers.vector_store}


def histories_of(options, name):
    histories = list(getattr(yardstick, name)(data_file(options, name)))
    return histories[: 1 + 2 * (name == "longmemeval")] if options.quick else histories


def store(memory, user, history):
    for thread, (at, messages) in enumerate(history.sessions):
        memory.add(messages, user_id=user, thread_id=thread, at=at)


def recalled(memory, user, question, budget):
    scope = {"user_id": user, "thread_id": "new", "now": question.asked_at}
    *block, _ = memory.prepare(question.text, memory_tokens=budget, **scope).messages
    text = "".join(message.text for message in block)
    assert gpt2_tokens(text) <= budget
    return text


def ours(memory, user, history, budgets):
    return ([recalled(memory, user, q, budget) for budget in budgets] for q in history.questions)


def score(histories, prompts, label):
    """Recall at each budget, for all questions and by kind."""
    found = defaultdict(list)
    for user, history in enumerate(tqdm(histories, label, leave=False)):
        for question, texts in zip(history.questions, prompts(user, history), strict=True):
            for kind in ("all", question.kind):
                found[kind].append([yardstick.evidence_recall(text, question) for text in texts])
    return found


def means(found):
    return [round(100 * mean(column), 1) for column in zip(*found, strict=True)]


def compare(title, memory, histories, embedder, skipped):
    found = score(histories, lambda user, h: ours(memory, user, h, BUDGETS), "TAOctx")
    curves = {"TAOctx": means(found.pop("all"))}
    for name in PEERS.keys() - skipped:
        run = lambda _, h, peer=PEERS[name]: peers.prompts(peer, h, BUDGETS, embedder)  # noqa: E731
        curves[name] = means(score(histories, run, name)["all"])
    curves = dict(sorted(curves.items(), key=lambda curve: -sum(curve[1])))
    rows = [(name, *values) for name, values in curves.items()]
    rows += [(f"TAOctx, {kind} ({len(v)})", *means(v)) for kind, v in sorted(found.items())]
    print_table(f"{title}: evidence recall in %", ("", *BUDGETS), rows)
    return curves


def ablate(title, memory, histories):
    """On every third question of each history, to keep it short."""
    histories = [replace(history, questions=history.questions[::3]) for history in histories]

    def without(signal):
        with mock.patch.dict(WEIGHTS, {signal: 0.0} if signal in WEIGHTS else {}):
            found = score(histories, lambda user, h: ours(memory, user, h, [500]), signal)
        return means(found["all"])[0]

    whole = without("nothing")
    rows = [(signal, f"{without(signal) - whole:+.1f}") for signal in WEIGHTS]
    print_table(f"{title}: change from {whole} at 500 tokens", ("without", "points"), rows)


def plot(curves, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.2), layout="constrained")
    colours = dict(zip(("TAOctx", *PEERS), ("#0072b2", "#999", "#e69f00", "#009e73"), strict=True))
    for axes, (title, methods) in zip(figure.subplots(1, 2), curves.items(), strict=False):
        for name, values in methods.items():
            axes.plot(BUDGETS, values, marker="o", label=name, color=colours[name])
        axes.set(title=title, xlabel="budget in tokens", ylabel="evidence recall, %")
        axes.set(xticks=BUDGETS, ylim=(0, 100))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc=(0.5, 0.15))
    figure.savefig(path, dpi=110)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--ablate", action="store_true", help="also leave out each signal")
    parser.add_argument("--plot", type=Path, help="draw recall against budget into this file")
    parser.add_argument("--skip", nargs="*", default=(), help="such as longmemeval:InMemoryStore")
    options, embedder, curves = parser.parse_args(), CachedEmbeddings(), {}
    for name, title in SETS.items():
        histories = histories_of(options, name)
        skipped = {peer for peer in PEERS if f"{name}:{peer}" in options.skip}
        with (
            tempfile.TemporaryDirectory() as folder,
            Memory(folder, embedder=embedder, token_counter=gpt2_tokens, strict=True) as memory,
        ):
            for user, history in enumerate(tqdm(histories, f"importing {title}", leave=False)):
                store(memory, user, history)
            curves[title] = compare(title, memory, histories, embedder, skipped)
            if options.ablate:
                ablate(title, memory, histories)
    if options.plot:
        plot(curves, options.plot)


if __name__ == "__main__":
    main()
