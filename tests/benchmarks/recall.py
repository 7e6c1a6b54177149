"""Evidence recall on LoCoMo, through `Memory.add` and `Memory.prepare` with default settings."""

import tempfile
from collections import defaultdict
from statistics import mean

from tqdm import tqdm

from langchain_taoctx import Memory
from tests.benchmarks import yardstick
from tests.benchmarks.harness import arguments, data_file, gpt2_tokens, print_table


def main():
    options = arguments(__doc__).parse_args()
    histories = list(yardstick.locomo(data_file(options, "locomo")))[: 1 if options.quick else None]
    recall, spent = defaultdict(list), []
    with tempfile.TemporaryDirectory() as folder, Memory(folder, strict=True) as memory:
        for user, history in enumerate(tqdm(histories, unit="history")):
            for thread, (at, messages) in enumerate(history.sessions):
                memory.add(messages, user_id=user, thread_id=thread, at=at)
            for question in history.questions:
                *block, _ = memory.prepare(question.text, user_id=user, thread_id="new").messages
                text = "".join(message.text for message in block)
                for kind in ("all", question.kind):
                    recall[kind].append(yardstick.evidence_recall(text, question))
                spent.append(gpt2_tokens(text))
    rows = [(kind, len(found), f"{100 * mean(found):.1f}") for kind, found in recall.items()]
    print_table("LoCoMo, 2,000 tokens", ("questions", "count", "recall %"), rows)
    print(f"\nGPT-2 tokens injected: {mean(spent):.0f} on average, {max(spent)} at most")


if __name__ == "__main__":
    main()
