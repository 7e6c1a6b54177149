"""How many of the files that real coding runs changed are found from their tool calls."""

import time

from langchain_core.messages import convert_to_messages

from langchain_taoctx.core.extraction.structure.reader import read_structure
from langchain_taoctx.core.graph.facts import Reading
from tests.benchmarks import yardstick
from tests.benchmarks.harness import arguments, data_file, print_table


def graph_of(messages):
    """The run's nodes as they stand at its end: anything with a `type`, `label` and `status`."""
    facts = read_structure(Reading(convert_to_messages(messages)))
    return {(fact.type, fact.label): fact for fact in facts}.values()


def is_same(label, path):
    """A patch names files from the repository's root, and an agent may name them in full."""
    return label == path or (label.startswith("/") and label.endswith(f"/{path}"))


def main():
    options = arguments(__doc__).parse_args()
    runs = [r for r in yardstick.rows(data_file(options, "agent_runs")) if r["kind"] == "coding"]
    runs = runs[:3] if options.quick else runs
    edited = found = named = right = 0
    start = time.perf_counter()
    for run in runs:
        nodes = graph_of(run["messages"])
        labels = {n.label for n in nodes if n.type == "file" and n.status != "invalidated"}
        paths = run["edited_files"]
        edited, named = edited + len(paths), named + len(labels)
        found += sum(any(is_same(label, path) for label in labels) for path in paths)
        right += sum(any(is_same(label, path) for path in paths) for label in labels)
    milliseconds = 1000 * (time.perf_counter() - start) / len(runs)
    shares = [f"{n / max(of, 1):.0%} ({n} of {of})" for n, of in ((found, edited), (right, named))]
    print_table(
        "Files in the submitted patch",
        ["runs", "recall", "precision", "ms a run"],
        [[len(runs), *shares, f"{milliseconds:.0f}"]],
    )


if __name__ == "__main__":
    main()
