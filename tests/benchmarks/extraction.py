"""How well the local extractor's graph matches labelled work conversations, with no settings."""

from collections import defaultdict
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from langchain_core.embeddings import DeterministicFakeEmbedding

from langchain_taoctx import Memory
from tests.benchmarks import yardstick
from tests.benchmarks.harness import arguments, data_file, print_table

KINDS = {
    "completed_tasks": ("task", ("completed",)),
    "pending_tasks": ("task", ("pending", "in_progress")),
    "decisions": ("decision", ("active", "superseded")),
    "files": ("file", ("active",)),
    "errors": ("error", ("open", "resolved")),
}


def graphs_of(conversations):
    """Each conversation's graph. Extraction has no use for the embedder, so a fake saves time."""
    embedder = DeterministicFakeEmbedding(size=8)
    with TemporaryDirectory() as folder, Memory(folder, embedder=embedder, strict=True) as memory:
        for n, conversation in enumerate(conversations):
            memory.add(conversation["messages"], user_id=f"user{n}", thread_id="thread")
            yield memory.graph(user_id=f"user{n}")


def labels(graph, type, statuses):
    return [node.label for node in graph.nodes(type=type) if node.status in statuses]


def names(text, choice):
    """Whether `text` holds 60% of the terms of `choice`, as a matching label must."""
    wanted = yardstick.terms(choice)
    return len(wanted & yardstick.terms(text)) >= 0.6 * len(wanted)


def measure(conversations):
    """Each measure's value for every conversation, change or option that it applies to."""
    values = defaultdict(list)
    for conversation, graph in zip(conversations, graphs_of(conversations), strict=True):
        truth = conversation["ground_truth"]
        scores = {k: yardstick.label_f1(labels(graph, *KINDS[k]), truth[k]) for k in KINDS}
        for kind, score in {"F1": mean(scores.values()), **scores}.items():
            values[kind].append(score)
        for change in conversation.get("changes", ()):
            steps = graph.why(change["new"])
            told = any(names(s.old, change["old"]) and names(s.new, change["new"]) for s in steps)
            values["changes_explained"].append(told)
        active = labels(graph, "decision", ("active",))
        for option in conversation.get("not_decided", ()):
            values["wrongly_decided"].append(any(names(label, option) for label in active))
    return values


def main():
    options = arguments(__doc__).parse_args()
    natural = list(yardstick.rows(data_file(options, "sessions_natural")))
    oblique = list(yardstick.rows(Path(__file__).with_name("oblique_conversations.jsonl")))
    sets = {
        "natural, English": [row for row in natural if row["language"] == "en"],
        "natural, Chinese": [row for row in natural if row["language"] == "zh"],
        "oblique, English": [row for row in oblique if row["language"] == "en"],
        "oblique, Chinese": [row for row in oblique if row["language"] == "zh"],
        "mostly templates": list(yardstick.rows(data_file(options, "sessions"))),
    }
    columns, rows = ("F1", *KINDS, "changes_explained", "wrongly_decided"), []
    for name, conversations in sets.items():
        values = measure(conversations[: 4 if options.quick else None])
        shares = [f"{100 * mean(values[c]):.0f}" if values[c] else "" for c in columns]
        rows.append((name, len(values["F1"]), *shares))
    header = ("conversations", "count", *(column.replace("_", " ") for column in columns))
    print_table("Local extraction, in %", header, rows)


if __name__ == "__main__":
    main()
