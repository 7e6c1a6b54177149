"""Real agent runs replayed under a prompt budget, beside LangChain's own remedies."""

import json
import os
import tempfile
import time
from collections import defaultdict
from statistics import mean, median

from langchain.agents.middleware import ClearToolUsesEdit
from langchain_core.messages import convert_to_messages, convert_to_openai_messages, trim_messages
from tqdm import tqdm

from langchain_taoctx import Memory
from tests.benchmarks import yardstick
from tests.benchmarks.harness import arguments, data_file, gpt2_tokens, print_table
from tests.servers import check_request

CACHE_READ, CACHE_WRITE = 0.1, 1.25


def tokens(messages):
    return sum(gpt2_tokens(yardstick.flatten([message])) + 4 for message in messages)


def langchain_tokens(messages):
    return tokens(convert_to_openai_messages(messages))


def methods(memory, budget):
    def ours(history):
        return memory.prepare(history, thread_id="run", max_prompt_tokens=budget).messages

    def trimmed(history):
        options = {"max_tokens": budget, "token_counter": langchain_tokens, "include_system": True}
        return trim_messages(history, start_on=("human", "ai"), **options)

    def cleared(history):
        edited = list(history)  # what `ContextEditingMiddleware` does to a request
        ClearToolUsesEdit(trigger=budget).apply(edited, count_tokens=langchain_tokens)
        return edited

    return {
        "TAOctx": ours,
        "`trim_messages`": trimmed,
        "`ContextEditingMiddleware`": cleared,
        "full history": list,
    }


def shared_tokens(sent, previous):
    """The tokens of the whole messages with which both requests begin."""
    same = os.path.commonprefix([[json.dumps(m) for m in sent], [json.dumps(m) for m in previous]])  # noqa: RUF071
    return tokens(sent[: len(same)])


def is_valid(sent):
    try:
        check_request(sent)
    except ValueError:
        return False
    return True


def holds_essentials(sent, history):
    """The system prompt, the first and latest user message, word for word, and the newest step."""
    asked = [message["content"] for message in history if message["role"] == "user"]
    texts = [yardstick.flatten([message]) for message in sent]
    has_newest = sent[-1].get("tool_call_id") == history[-1].get("tool_call_id")
    return has_newest and {history[0]["content"], asked[0], asked[-1]} <= set(texts)


def replay(runs, method, budget):
    """Measures of the steps that are over budget, and the input cost of all steps."""
    found = defaultdict(list)
    for run in runs:
        previous = []
        for history, needed in yardstick.agent_steps(run):
            messages, started = convert_to_messages(history), time.perf_counter()
            prepared = method(messages)
            seconds, sent = time.perf_counter() - started, convert_to_openai_messages(prepared)
            size, shared, previous = tokens(sent), shared_tokens(sent, previous), sent
            found["plain"].append(size)
            found["cached"].append(CACHE_READ * shared + CACHE_WRITE * (size - shared))
            if tokens(history) > budget:
                names = yardstick.identifiers(yardstick.flatten(sent))
                found["kept"] += [name in names for name in needed]
                found["over"].append(size > budget)
                found["refused"].append(not is_valid(sent))
                found["essentials"].append(holds_essentials(sent, history))
                found["sent"].append(size)
                found["shared"].append(shared)
                found["ms"].append(1000 * seconds)
    return found


def row(name, found, full):
    shares = [mean(found[key]) for key in ("kept", "over", "refused", "essentials")]
    shares.append(sum(found["shared"]) / sum(found["sent"]))
    costs = [sum(found[key]) / sum(full[key]) for key in ("plain", "cached")]
    return [
        name,
        *(f"{100 * x:.1f}" for x in shares),
        *(f"{x:.2f}" for x in costs),
        f"{median(found['ms']):.0f}",
    ]


def main():
    options = arguments(__doc__).parse_args()
    runs = [run["messages"] for run in yardstick.rows(data_file(options, "agent_runs"))]
    runs = runs[:: 7 if options.quick else 1]
    header = ("", "identifiers kept %", "over budget %", "refused %", "essentials %", "prefix %")
    with (
        tempfile.TemporaryDirectory() as folder,
        Memory(folder, token_counter=gpt2_tokens, strict=True) as memory,
    ):
        for budget in (4_000, 8_000):
            found = {
                name: replay(runs, method, budget)
                for name, method in tqdm(methods(memory, budget).items())
            }
            print_table(
                f"{budget:,} tokens, {len(found['TAOctx']['over'])} steps over budget",
                (*header, "cost", "cost, cached", "median ms"),
                [row(name, measures, found["full history"]) for name, measures in found.items()],
            )


if __name__ == "__main__":
    main()
