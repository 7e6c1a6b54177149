"""The time of `compress_prompt` on a text that it has not seen, against tokenising that text."""

import itertools
import random
import time
from statistics import median

from langchain_taoctx import compress_prompt
from langchain_taoctx.core.models.files import DEFAULT_MODEL, load_tokenizer
from tests.benchmarks import yardstick
from tests.benchmarks.documents import transcript
from tests.benchmarks.harness import arguments, data_file, print_table

RATIO = 0.1
HUGE_CHARS = 20_000_000


def sources(options):
    """Each kind of text, with a question about it."""
    chats = list(yardstick.locomo(data_file(options, "locomo")))
    histories = yardstick.longmemeval(data_file(options, "longmemeval"))
    histories = list(itertools.islice(histories, 3 if options.quick else 45))
    chinese = list(yardstick.rows(data_file(options, "documents_zh")))
    prose = (m["content"] for h in histories for _, messages in h.sessions for m in messages)
    return {
        "English prose": ("\n\n".join(prose), histories[0].questions[0].text),
        "chat": ("\n\n".join(map(transcript, chats)), chats[0].questions[0].text),
        "Chinese": ("\n\n".join(row["context"] for row in chinese), chinese[0]["input"]),
        "log": (log(HUGE_CHARS // (10 if options.quick else 1)), "Why did order 4711 time out?"),
    }


def log(chars):
    draw, lines = random.Random(0), []
    for n in range(chars // 80):
        level, event = draw.choices(
            [("INFO", "served"), ("DEBUG", "cached"), ("ERROR", "timed out")], [80, 20, 0.01]
        )[0]
        lines.append(
            f"2024-03-10 {n // 3600 % 24:02}:{n // 60 % 60:02}:{n % 60:02} {level} "
            f"request={draw.getrandbits(48):012x} order {n} {event} after {draw.randrange(900)} ms"
        )
    return "\n".join(lines)[:chars]


def timed(call, *args, **keywords):
    """Wall and CPU milliseconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    call(*args, **keywords)
    return 1000 * (time.perf_counter() - wall), 1000 * (time.process_time() - cpu)


def compare(source, query, tokens, runs, model):
    """Medians over different stretches of `source`, or `None` if it is too short."""
    tokenizer, sample = load_tokenizer(model), source[:200_000]
    chars = tokens * len(sample) // len(tokenizer.encode(sample))
    if chars > len(source):
        return None
    times = []
    for run in range(runs):
        start = (len(source) - chars) * (run + 1) // runs
        text = source[start : start + chars]
        # Ours goes first, so that it gains nothing from the tokenizer's cache of words.
        ours = timed(compress_prompt, text, query, target_ratio=RATIO, compressor_model=model)
        plain = timed(tokenizer.encode, text)
        times.append((plain[0], ours[0], ours[0] / plain[0], ours[1] / plain[1]))
    plain, ours, wall, cpu = map(median, zip(*times, strict=True))
    return f"{plain:.0f}", f"{ours:.0f}", f"{wall:.2f}", f"{cpu:.2f}"


def main():
    parser = arguments(__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="whose tokenizer and table to use")
    options = parser.parse_args()
    texts = sources(options)
    runs = {24_000: 3, 128_000: 1} if options.quick else {24_000: 7, 128_000: 3, 1_000_000: 1}
    compress_prompt("Load the model. " * 99, "load", max_tokens=9, compressor_model=options.model)
    rows = [
        (kind, f"{tokens:,}", *figures)
        for kind, (source, query) in texts.items()
        for tokens, repeats in runs.items()
        if (figures := compare(source, query, tokens, repeats, options.model))
    ]
    header = ("text", "tokens", "encode, ms", "ours, ms", "ratio", "ratio of CPU time")
    print_table(f"compress_prompt to {RATIO} against one tokenizer.encode", header, rows)

    rows = []
    for kind in ("English prose", "log"):
        text, query = texts[kind][0][:HUGE_CHARS], texts[kind][1]
        wall, cpu = timed(
            compress_prompt, text, query, max_tokens=2_000, compressor_model=options.model
        )
        rows.append((kind, f"{len(text) / 1e6:.0f}", f"{wall / 1000:.1f}", f"{cpu / 1000:.1f}"))
    print_table("A huge text cut to 2,000 tokens", ("text", "MB", "seconds", "CPU seconds"), rows)


if __name__ == "__main__":
    main()
