"""Time to first token with a real small model: a 7,000-token prompt, and ours at 0.3 of it."""

import tempfile
from statistics import median

from langchain_core.messages import convert_to_openai_messages
from openai import OpenAI

from langchain_taoctx import Memory
from langchain_taoctx.core.models.files import load_tokenizer
from tests.benchmarks import yardstick
from tests.benchmarks.harness import arguments, data_file, milliseconds, print_table
from tests.servers import SMALL_MODEL, small_model_server

TOKENS, RATIO = 7_000, 0.3


def count(text):
    return len(load_tokenizer(SMALL_MODEL).encode(text).ids)


def opening(history):
    """The first messages, up to `TOKENS` with the chat template's five for each."""
    messages, spent = [], 0
    for said in (message for _, session in history.sessions for message in session):
        if (spent := spent + count(said["content"]) + 5) > TOKENS:
            return messages
        messages.append({"role": said["role"], "content": said["content"]})


def main():
    options = arguments(__doc__).parse_args()
    histories = list(yardstick.locomo(data_file(options, "locomo")))[: 1 if options.quick else 3]
    with (
        small_model_server() as url,
        tempfile.TemporaryDirectory() as folder,
        Memory(folder, token_counter=count, strict=True) as memory,
    ):
        client = OpenAI(base_url=url, api_key="unused")

        def first_token(messages):
            asked = {"model": SMALL_MODEL, "messages": messages, "max_tokens": 1}
            list(client.chat.completions.create(**asked, stream=True))

        def prepared(messages, user):
            budget = int(RATIO * TOKENS)
            sent = memory.prepare(messages, user_id=user, max_prompt_tokens=budget).messages
            first_token(convert_to_openai_messages(sent))

        first_token([{"role": "user", "content": "Hello"}])
        full, ours = [], []
        for user, history in enumerate(histories):
            memory.add(messages := opening(history), user_id=user)
            messages.append({"role": "user", "content": history.questions[0].text})
            full.append(milliseconds(first_token, messages))
            ours.append(milliseconds(prepared, messages, user))
    row = (round(median(full)), round(median(ours)), f"{median(ours) / median(full):.2f}")
    print_table(
        "Time to first token", ("full prompt, ms", "`prepare` and ours, ms", "ratio"), [row]
    )


if __name__ == "__main__":
    main()
