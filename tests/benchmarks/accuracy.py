"""Answer accuracy on LoCoMo with any OpenAI-compatible model: the full history against ours.

The key is read from OPENAI_API_KEY. The same model judges whether an answer is right.
"""

import os
import tempfile
from collections import defaultdict
from statistics import mean

from openai import OpenAI, omit
from tqdm import tqdm

from langchain_taoctx import Memory
from tests.benchmarks import yardstick
from tests.benchmarks.harness import arguments, data_file, gpt2_tokens, print_table
from tests.benchmarks.recall import histories_of, recalled, store

ASK = "{context}\n\nAnswer from the conversations above, in a few words.\nQuestion: {question}"
JUDGE = (
    "Question: {question}\nTrue answer: {truth}\nGiven answer: {answer}\n"
    "Does the given answer mean the same as the true one? Reply yes or no."
)


def transcript(history, window):
    """The latest sessions that fit in `window` tokens, or all."""
    days = [
        f"{at.date()}\n" + "\n".join(f"{m['name']}: {m['content']}" for m in messages)
        for at, messages in history.sessions
    ]
    while window and sum(map(gpt2_tokens, days)) > window:
        del days[0]
    return "\n".join(days)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--every", type=int, default=1, help="ask only every n-th question")
    parser.add_argument("--window", type=int, help="cut the full history to its last N tokens")
    parser.add_argument("--max-tokens", type=int, default=omit, help="of each reply")
    options = parser.parse_args()
    client = OpenAI(base_url=options.base_url, api_key=os.environ.get("OPENAI_API_KEY", "unused"))

    def complete(prompt):
        messages = [{"role": "user", "content": prompt}]
        reply = client.chat.completions.create(
            model=options.model, messages=messages, max_tokens=options.max_tokens
        )
        return reply.choices[0].message.content or ""

    right, tokens = defaultdict(list), defaultdict(list)
    originals = yardstick.rows(data_file(options, "locomo"))
    with tempfile.TemporaryDirectory() as folder, Memory(folder, strict=True) as memory:
        for user, history in enumerate(histories_of(options, "locomo")):
            truths = {
                qa["question"]: qa["answer"] for qa in next(originals)["qa"] if "answer" in qa
            }
            store(memory, user, history)
            for asked in tqdm(
                history.questions[:: max(options.every, 15 * options.quick)], leave=False
            ):
                contexts = {"full history": transcript(history, options.window)}
                contexts["TAOctx"] = recalled(memory, user, asked, 2_000)
                for name, context in contexts.items():
                    answer = complete(ASK.format(context=context, question=asked.text))
                    case = {"question": asked.text, "truth": truths[asked.text], "answer": answer}
                    verdict = complete(JUDGE.format(**case))
                    right[name].append(verdict.strip(" *\n").lower().startswith("yes"))
                    tokens[name].append(gpt2_tokens(context))
    rows = [(n, len(v), f"{100 * mean(v):.1f}", f"{mean(tokens[n]):.0f}") for n, v in right.items()]
    print_table(f"LoCoMo with {options.model}", ("", "questions", "right %", "tokens"), rows)


if __name__ == "__main__":
    main()
