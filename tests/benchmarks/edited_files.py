"""How many of the files that real coding runs changed are in the graph."""

import tempfile

from langchain_taoctx import Memory
from tests.benchmarks import yardstick
from tests.benchmarks.embeddings import CachedEmbeddings
from tests.benchmarks.harness import arguments, data_file, gpt2_tokens, print_table


def is_same(label, path):
    """A patch names files from the repository's root, and an agent may name them in full."""
    return label == path or (label.startswith("/") and label.endswith(f"/{path}"))


def main():
    options = arguments(__doc__).parse_args()
    runs = [r for r in yardstick.rows(data_file(options, "agent_runs")) if r["kind"] == "coding"]
    runs = runs[:3] if options.quick else runs
    edited = found = named = right = longest = 0
    with (
        tempfile.TemporaryDirectory() as folder,
        Memory(folder, embedder=CachedEmbeddings(), strict=True) as memory,
    ):
        for run in runs:
            memory.add(run["messages"], user_id=run["id"])
            graph, paths = memory.graph(user_id=run["id"]), run["edited_files"]
            labels = {node.label for node in graph.nodes("file", "active")}
            edited, named = edited + len(paths), named + len(labels)
            found += sum(any(is_same(label, path) for label in labels) for path in paths)
            right += sum(any(is_same(label, path) for path in paths) for label in labels)
            longest = max(longest, gpt2_tokens(graph.resume()))
    shares = [f"{n / max(of, 1):.0%} ({n} of {of})" for n, of in ((found, edited), (right, named))]
    print_table(
        "Files in the submitted patch",
        ["runs", "recall", "precision", "longest resume, tokens"],
        [[len(runs), *shares, longest]],
    )


if __name__ == "__main__":
    main()
