"""ChromaSaver beside SqliteSaver on one long chat, and the event loop under concurrent runs."""

import asyncio
import random
import string
import tempfile
import time
from pathlib import Path

from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_taoctx import ChromaSaver
from tests.benchmarks.harness import arguments, print_table

SAVERS = {
    "SqliteSaver": lambda folder: SqliteSaver.from_conn_string(f"{folder}/checkpoints.db"),
    "ChromaSaver": ChromaSaver,
}
STEPS_A_TURN = 3


def chat_graph(saver, words):
    builder = StateGraph(MessagesState).add_node(
        "model", lambda _: {"messages": AIMessage(words())}
    )
    return builder.add_edge(START, "model").compile(saver)


def talker():
    """Messages of 75 made-up words, which compress worse than real ones."""
    rng = random.Random(0)
    return lambda: " ".join(
        "".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 8))) for _ in range(75)
    )


def chat(open_saver, threads, turns):
    """The seconds and CPU seconds that it takes, and the bytes that it leaves."""
    with tempfile.TemporaryDirectory() as folder:
        with open_saver(folder) as saver:
            graph = chat_graph(saver, words := talker())
            started, cpu_started = time.perf_counter(), time.process_time()
            for thread in range(threads):
                for _ in range(turns):
                    graph.invoke({"messages": words()}, {"configurable": {"thread_id": thread}})
            seconds, cpu = time.perf_counter() - started, time.process_time() - cpu_started
        return (
            seconds,
            cpu,
            sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()),
        )


async def longest_stall(runs):
    with tempfile.TemporaryDirectory() as folder, ChromaSaver(folder) as saver:
        graph, started, stalls = chat_graph(saver, talker()), time.perf_counter(), []
        work = asyncio.gather(
            *(
                graph.ainvoke({"messages": "hi"}, {"configurable": {"thread_id": n}})
                for n in range(runs)
            )
        )
        while not work.done():
            before = time.perf_counter()
            await asyncio.sleep(0.001)
            stalls.append(time.perf_counter() - before)
        await work
        return time.perf_counter() - started, max(stalls)


def main():
    turns = 40 if arguments(__doc__).parse_args().quick else 400
    (their_time, their_cpu, their_bytes), (our_time, our_cpu, our_bytes) = (
        chat(s, 1, turns) for s in SAVERS.values()
    )
    *_, half_bytes = chat(ChromaSaver, 1, turns // 2)
    theirs, ours = (1000 * chat(s, 20, 3)[0] / (60 * STEPS_A_TURN) for s in SAVERS.values())
    rows = [
        (f"MB after {turns} turns", their_bytes / 1e6, our_bytes / 1e6),
        (f"seconds for {turns} turns", their_time, our_time),
        (f"CPU seconds for {turns} turns", their_cpu, our_cpu),
        ("ms a step in a 3-turn thread", theirs, ours),
    ]
    print_table(
        "One chat",
        ("", *SAVERS, "ratio"),
        [(n, f"{a:.1f}", f"{b:.1f}", f"{b / a:.2f}") for n, a, b in rows],
    )
    print(f"\nOur bytes at {turns} turns over those at {turns // 2}: {our_bytes / half_bytes:.2f}")
    seconds, stall = asyncio.run(longest_stall(100))
    print(
        f"100 async runs at once: {seconds:.1f} s, longest event-loop stall {1000 * stall:.0f} ms"
    )


if __name__ == "__main__":
    main()
