"""Evidence recall of `compress_prompt` at a ratio of 0.1, beside simpler methods."""

import functools
from collections import Counter
from statistics import mean
from unittest.mock import patch

import numpy as np
from tqdm import tqdm

from langchain_taoctx import compress_prompt
from langchain_taoctx.core.compression.signals import WEIGHTS
from langchain_taoctx.core.models.files import DEFAULT_MODEL
from langchain_taoctx.core.models.table import load_table
from langchain_taoctx.core.text import bm25
from langchain_taoctx.core.text.terms import search_terms
from tests.benchmarks import yardstick
from tests.benchmarks.harness import arguments, data_file, gpt2_tokens, print_table

RATIO = 0.1
PAGE_TOKENS = 64
ANCHOR_PAGES = FLOW_PAGES = 1  # more would take most of so small a budget


def transcript(history):
    return "\n\n".join(
        "\n".join([f"{at.day} {at:%B %Y}", *(f"{m['name']}: {m['content']}" for m in messages)])
        for at, messages in history.sessions
    )


def evidence_sessions(history):
    """The sessions that hold the evidence, as English prose with no speakers or dates."""
    [question] = history.questions
    texts = ("\n\n".join(m["content"] for m in messages) for _, messages in history.sessions)
    return "\n\n".join(t for t in texts if any(key in t for key in question.keys)), question


def data_sets(options):
    chats = [(transcript(h), h.questions) for h in yardstick.locomo(data_file(options, "locomo"))]
    histories = yardstick.longmemeval(data_file(options, "longmemeval"))

    def tenth(first):
        return [(text, question) for text, asked in chats for question in asked[first::10]]

    sets = {
        "Chinese documents": list(yardstick.documents(data_file(options, "documents_zh"))),
        "LoCoMo, questions 0, 10, …": tenth(0),
        "LoCoMo, questions 5, 15, … (not tuned on)": tenth(5),
        "LongMemEval's evidence sessions": [
            evidence_sessions(history) for history in histories if history.questions[0].keys
        ],
    }
    return {name: cases[:: 10 if options.quick else 1] for name, cases in sets.items()}


def ours(text, query, counter=gpt2_tokens):
    return compress_prompt(text, query, target_ratio=RATIO, token_counter=counter).compressed_text


def without(names):
    def method(text, query):
        with patch.dict(WEIGHTS, dict.fromkeys(names, 0.0)):
            return ours(text, query)

    return method


def fill(text, pieces, order, stop=False):
    """The first of `pieces` by `order` that fit the budget, in source order."""
    room, kept = int(RATIO * gpt2_tokens(text)), []
    for n in dict.fromkeys(order):
        if (cost := gpt2_tokens(f" {pieces[n]}")) <= room:
            room -= cost
            kept.append(n)
        elif stop:
            break
    return " ".join(pieces[n] for n in sorted(kept))


def beginning(text, _):
    sentences = yardstick.sentences(text)
    return fill(text, sentences, range(len(sentences)), stop=True)


@functools.lru_cache(maxsize=1)
def sentence_terms(text):
    return [Counter(search_terms(sentence)) for sentence in yardstick.sentences(text)]


def bm25_sentences(text, query):
    terms = sentence_terms(text)
    lengths, scores = np.array([found.total() for found in terms]), np.zeros(len(terms))
    for term in dict.fromkeys(search_terms(query)):
        repeats = np.array([found[term] for found in terms])
        rarity = bm25.rarity(len(terms), np.count_nonzero(repeats))
        scores += rarity * bm25.saturation(repeats, lengths / lengths.mean())
    return fill(text, yardstick.sentences(text), np.argsort(-scores, kind="stable"))


def token_ids(text):
    return load_table(DEFAULT_MODEL, "cpu").tokenize([text])[0].tolist()


@functools.lru_cache(maxsize=1)
def paginate(text):
    """Pages of whole sentences, each as its text and its token ids."""
    pages = []
    for sentence in yardstick.sentences(text):
        ids = token_ids(sentence)
        if pages and len(pages[-1][1]) + len(ids) <= PAGE_TOKENS:
            pages[-1] = (f"{pages[-1][0]} {sentence}", pages[-1][1] + ids)
        elif ids:
            pages.append((sentence, ids))
    return pages


def published_beaver(text, query):
    """The paper's scoring, with our default table, filling the budget with whole pages."""
    table = load_table(DEFAULT_MODEL, "cpu").weights.numpy()
    pages, asked = paginate(text), token_ids(query)
    counts = np.bincount([token for _, ids in pages for token in ids] + asked)
    weights = np.log1p(counts.sum() / (1 + counts))
    weights /= weights[counts > 0].max()

    def pool(ids):
        return 0.7 * weights[ids] @ table[ids] / weights[ids].sum() + 0.3 * table[ids].max(0)

    def unit(vectors):
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

    def scaled(scores):
        return (scores - np.min(scores)) / (np.ptp(scores) or 1)

    rarest = sorted(asked, key=lambda token: -weights[token])[:32]
    direction = unit(pool(asked)) if len(asked) < 4 else weights[rarest] @ unit(table[rarest])
    semantic = unit(np.array([pool(ids) for _, ids in pages])) @ direction
    lexical = np.array([sum(weights[t] for t in ids if t in asked) for _, ids in pages])
    flash = np.argsort(-0.7 * scaled(semantic) - 0.3 * scaled(lexical), kind="stable")
    numbers = range(len(pages))
    order = [*numbers[:ANCHOR_PAGES], *numbers[-FLOW_PAGES:], *flash]
    return fill(text, [page for page, _ in pages], order)


def report(title, methods, sets):
    def recall(method, cases):
        found = (yardstick.evidence_recall(method(text, q.text), q) for text, q in cases)
        return f"{100 * mean(found):.1f}"

    rows = [
        (name, *(recall(method, cases) for cases in sets.values()))
        for name, method in tqdm(methods.items(), unit="method", disable=None)
    ]
    print_table(title, ("method", *(f"{name}: {len(sets[name])}" for name in sets)), rows)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--ablate", action="store_true", help="also leave out each signal in turn")
    options = parser.parse_args()
    sets = data_sets(options)
    methods = {
        "the text's beginning": beginning,
        "BEAVER's published scoring": published_beaver,
        "BM25 over sentences": bm25_sentences,
        "TAOctx": ours,
        "TAOctx, ratio by the default counter": functools.partial(ours, counter=None),
    }
    report(f"Evidence recall in %, one document cut to {RATIO} of its GPT-2 tokens", methods, sets)
    if options.ablate:
        groups = {name: [name] for name in WEIGHTS}
        groups["the embedding table"] = ["similar words nearby", "meaning"]
        groups["anything nearby"] = ["words nearby", "similar words nearby"]
        methods = {f"without {name}": without(names) for name, names in groups.items()}
        report("What each signal buys", methods, sets)


if __name__ == "__main__":
    main()
