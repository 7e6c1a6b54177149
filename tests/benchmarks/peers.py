"""Simple ways to fill a budget with whole messages, to set beside ours."""

from collections import Counter

import numpy as np
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore

from langchain_taoctx.core.text import bm25
from langchain_taoctx.core.text.terms import search_terms
from tests.benchmarks.harness import gpt2_tokens


def most_recent(texts, embedder):
    return lambda question: range(len(texts))[::-1]


def okapi(texts, embedder):
    documents = [Counter(search_terms(text)) for text in texts]
    lengths = np.float32([document.total() for document in documents])

    def rank(question):
        scores = np.zeros(len(texts))
        for term in set(search_terms(question)):
            repeats = np.float32([document[term] for document in documents])
            rarity = bm25.rarity(len(texts), np.count_nonzero(repeats))
            scores += rarity * bm25.saturation(repeats, lengths / lengths.mean())
        return np.argsort(-scores)

    return rank


def vector_store(texts, embedder):
    store = InMemoryStore(index={"embed": embedder, "dims": 384, "fields": ["text"]})
    first = {text: n for n, text in reversed(list(enumerate(texts)))}  # it fails on equal texts
    store.batch([PutOp(("user",), str(n), {"text": text}) for text, n in first.items()])
    return lambda question: [int(i.key) for i in store.search(("user",), query=question, limit=200)]


def prompts(peer, history, budgets, embedder):
    """For each question, a prompt for each budget: the best messages that fit, with their dates."""
    said = [(at, message) for at, messages in history.sessions for message in messages]
    texts = [f"{m.get('name', m['role'])}: {m['content']}" for _, m in said]
    lines = [f"{at.date()} {text}\n" for (at, _), text in zip(said, texts, strict=True)]
    rank = peer(texts, embedder)
    for question in history.questions:
        order = rank(question.text)
        yield [_fill((lines[n] for n in order), budget) for budget in budgets]


def _fill(lines, budget):
    kept = []
    for line in lines:
        if gpt2_tokens(line) <= budget:
            kept.append(line)
            budget -= gpt2_tokens(line)
    return "".join(kept)
