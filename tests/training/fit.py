"""Fit the prose extractor's weights: `python -m tests.training.fit`, about an hour on one core.

Each voter leaves out a third of the conversations. The linker learns from what the voters find in
those, so it knows their mistakes on new text.
"""

from dataclasses import replace
from random import Random

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from tqdm import trange

from langchain_taoctx.core.extraction.prose.features import load_backbone
from langchain_taoctx.core.extraction.prose.network import VOTERS, WEIGHTS, Network
from langchain_taoctx.core.extraction.prose.pairs import see
from langchain_taoctx.core.extraction.prose.phrases import phrases_of
from tests.training import corpus
from tests.training.examples import Conversation, encode

SEED = 0
VOTER_EPOCHS, LINKER_EPOCHS = 12, 8
RELATION_WEIGHTS = torch.tensor([1, 4, 0.5, 0.5])  # changes are few, and matter most
PASSAGES_A_STEP, CONVERSATIONS_A_STEP = 32, 8


def gather(backbone):
    random, talks = Random(SEED), corpus.written()
    for language in corpus.LANGUAGES:
        talks += corpus.from_frames(language, random)
    chat = corpus.small_talk()
    talks += (chat[at : at + 6] for at in range(0, len(chat), 6))
    conversations = [Conversation(backbone, talk) for talk in talks]
    encode(backbone, [passage for talk in conversations for passage in talk.passages])
    return conversations


def descend(module, epochs, batches, loss_of, rate):
    """`batches` makes those of one epoch."""
    optimizer = torch.optim.AdamW(module.parameters(), weight_decay=0.1, fused=True)
    steps = epochs * len(batches())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, steps, pct_start=0.1)
    module.train()
    for _ in trange(epochs, desc=type(module).__name__, leave=False):
        for batch in batches():
            optimizer.zero_grad()
            loss_of(module, batch).backward()
            torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0)
            optimizer.step()
            schedule.step()
    module.eval()


def batched(items, size):
    return [items[at : at + size] for at in range(0, len(items), size)]


def padded(passages):
    parts = ([p.states for p in passages], [p.tokens.flags for p in passages])
    states, flags = (pad_sequence(part, batch_first=True).float() for part in parts)
    return states, flags, torch.tensor([len(p.states) for p in passages])


def voter_loss(voter, batch):
    states, flags, lengths = padded(batch)
    # Hiding dimensions, and whole tokens, makes it read a phrase from its surroundings.
    states *= (torch.rand(len(states), 1, states.shape[2]) > 0.2) / 0.8
    states *= torch.rand(*states.shape[:2], 1) > 0.08
    logits = voter(states, flags, lengths)[torch.arange(states.shape[1]) < lengths[:, None]]
    tags = torch.cat([passage.tags for passage in batch])
    return functional.binary_cross_entropy_with_logits(logits, tags, reduction="sum") / 1_000


def fit_voter(voter, conversations, random):
    passages = [passage for talk in conversations for passage in talk.passages]

    def batches():
        alike = sorted(passages, key=lambda passage: len(passage.states) + 6 * random.random())
        return random.sample(groups := batched(alike, PASSAGES_A_STEP), len(groups))

    voter.tags.bias.data.fill_(-4)
    descend(voter, VOTER_EPOCHS, batches, voter_loss, 4e-3)


@torch.no_grad()
def linker_examples(voter, conversations):
    for talk in conversations:
        scores = voter(*padded(talk.passages)).sigmoid().numpy()
        placed = [
            (
                next(n for n, remark in enumerate(talk.remarks) if remark is p.remark),
                replace(found, start=p.start + found.start, end=p.start + found.end),
            )
            for p, row in zip(talk.passages, scores, strict=True)
            for found in phrases_of(p.text, p.tokens.spans, row, p.states.float().numpy())
        ]
        if placed:
            yield see(talk.remarks, placed), *talk.answers(placed)


def linker_loss(linker, batch):
    loss = 0
    for sight, kinds, links, known in batch:
        logits, rounds = linker(sight)
        loss += functional.cross_entropy(logits, kinds, reduction="sum")
        for found in rounds:  # any of the right columns will do
            right = found.log_softmax(2).masked_fill(~links, -1e4).logsumexp(2)
            loss -= (right * RELATION_WEIGHTS)[known].sum() / len(rounds)
    return loss / 200


def fit_linker(linker, examples, random):
    def batches():
        return batched(random.sample(examples, len(examples)), CONVERSATIONS_A_STEP)

    descend(linker, LINKER_EPOCHS, batches, linker_loss, 5e-3)


def fit_gate(gate, backbone, conversations):
    """Logistic regression, with work and small talk weighed alike."""
    work = {p.text for talk in conversations for p in talk.passages if p.tags.any()}
    sides = [backbone.gist(sorted(s))[0] for s in (work, {t for _, t in corpus.small_talk()})]
    for parameter in gate.parameters():
        parameter.data.zero_()
    optimizer = torch.optim.LBFGS(gate.parameters(), max_iter=200, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        wrong = (
            functional.softplus(-gate(sides[0])).mean() + functional.softplus(gate(sides[1])).mean()
        )
        total = wrong + 1e-4 * gate.weight.square().sum()
        total.backward()
        return total

    optimizer.step(loss)


def save(network):
    weights = {name: value.half().numpy() for name, value in network.state_dict().items()}
    np.savez_compressed(WEIGHTS, **weights)


def main():
    random, backbone = Random(SEED), load_backbone("cpu")
    torch.manual_seed(SEED)
    network, conversations, examples = Network(), gather(backbone), []
    fit_gate(network.gate, backbone, conversations)
    for fold, voter in enumerate(network.voters):
        fit_voter(voter, [t for n, t in enumerate(conversations) if n % VOTERS != fold], random)
        examples += linker_examples(voter, conversations[fold::VOTERS])
    fit_linker(network.linker, examples, random)
    save(network)


if __name__ == "__main__":
    main()
