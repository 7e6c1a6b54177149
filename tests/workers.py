"""Writers that run as processes of their own: `python -m tests.workers JOB LOCATION NAME`."""

import itertools
import os
import sys

from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.base import empty_checkpoint

from langchain_taoctx import Memory, StorageError
from langgraph_taoctx import ChromaSaver, ChromaStore


class Writer:
    """Writes a turn, an item and a checkpoint under each label, and reads the labels back."""

    def __init__(self, location):
        # A hashing embedder, so that the time goes into writes, where a kill should land.
        self.memory = Memory(location, embedder=DeterministicFakeEmbedding(size=32))
        self.store, self.saver = ChromaStore(self.memory, index=False), ChromaSaver(self.memory)

    def write(self, label, size=0):
        text = f"This is the note with the label {label}. {os.urandom(size).hex()}"
        self.memory.add([("user", text), ("assistant", "Noted.")], user_id="ada", thread_id="t")
        self.store.put(("notes",), label, {"text": text})
        checkpoint = empty_checkpoint() | {
            "id": label,
            "channel_values": {"messages": [HumanMessage(text)]},
            "channel_versions": {"messages": 1},
        }
        self.saver.put({"configurable": {"thread_id": "t"}}, checkpoint, {}, {"messages": 1})

    def labels(self):
        """The labels of all turns, items and checkpoints, read from their text."""
        texts = (
            [turn.messages[0].text for turn in self.memory.turns(user_id="ada")],
            [item.value["text"] for item in self.store.search(("notes",), limit=10**6)],
            [c.checkpoint["channel_values"]["messages"][0].text for c in self.saver.list(None)],
        )
        return [sorted(text.split()[7].rstrip(".") for text in kind) for kind in texts]


def main(job, location, name):
    writer = Writer(location)
    if job == "fill":
        import resource

        limit = os.stat(f"{location}/chroma.sqlite3").st_size + 2_000_000  # noqa: PTH116
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    if job == "race":
        print("ready", flush=True)
        sys.stdin.readline()
    for n in range(15) if job == "race" else itertools.count():
        try:
            writer.write(f"{name}-{n}", 30_000 if job == "fill" else 0)
        except StorageError:
            if job != "fill":
                raise
            resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            writer.write("recovered")
            print("recovered", flush=True)
            return
        print(f"{name}-{n}", flush=True)
        if job == "race":  # all workers write this one too
            writer.memory.add(f"Every worker says the sentence {n}.", user_id="bob", thread_id=n)


if __name__ == "__main__":
    main(*sys.argv[1:])
