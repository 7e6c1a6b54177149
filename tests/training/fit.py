"""Fit the prose extractor's weights: `python -m tests.training.fit`. It takes minutes on a CPU.

`--hold-out` leaves a fifth of the conversations and frames out, scores on them and saves nothing.
"""

import argparse
from collections import Counter
from random import Random

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from langchain_taoctx.core.extraction.prose.features import load_backbone
from langchain_taoctx.core.extraction.prose.network import WEIGHTS, Network
from langchain_taoctx.core.extraction.prose.phrases import KINDS, phrases_of
from tests.benchmarks.yardstick import label_f1
from tests.training import corpus

SEED = 0
EPOCHS = 6
BATCH = 32
SCORED = ("done", "todo", "use", "bug")


def split(items, hold_out):
    """Those to fit on, and those to score on."""
    return [item for n, item in enumerate(items) if n % 5 or not hold_out], items[::5] * hold_out


def gather(hold_out, random):
    messages, held = list(corpus.small_talk(random)), {}
    for language in corpus.LANGUAGES:
        conversations, unseen = split(corpus.blocks(f"work_{language}"), hold_out)
        frames, unseen_frames = split(corpus.blocks(f"frames_{language}")[0], hold_out)
        messages += corpus.examples(language, conversations, frames, random)
        held[f"conversations, {language}"] = [message for talk in unseen for message in talk]
        held[f"frames, {language}"] = corpus.filled(language, unseen_frames * 2, random)
    return messages, held


@torch.no_grad()
def encode(backbone, messages):
    """For each message its text, tokens, their states and their kinds."""
    rows = []
    for at in range(0, len(messages), BATCH):
        batch = [(who, *corpus.unmarked(marked)) for who, marked in messages[at : at + BATCH]]
        tokens = [backbone.tokenize(text, who == "u") for who, text, _ in batch]
        for (_, text, phrases), row, states in zip(
            batch, tokens, backbone.states(tokens), strict=True
        ):
            starts, ends = torch.tensor(row.spans).T
            kinds = torch.zeros(len(row.ids), len(KINDS))
            for kind, start, end in phrases:
                kinds[(starts < end) & (ends > start), KINDS.index(kind)] = 1
            rows.append((text, row, states.half(), kinds))
    return rows


def padded(rows):
    _, tokens, states, kinds = zip(*rows, strict=True)
    states, flags, kinds = (
        pad_sequence(list(parts), batch_first=True).float()
        for parts in (states, [row.flags for row in tokens], kinds)
    )
    return states, flags, torch.tensor([len(row.ids) for row in tokens]), kinds


def fit_voter(voter, rows, random):
    steps = EPOCHS * -(-len(rows) // BATCH)
    optimizer = torch.optim.AdamW(voter.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 5e-3, total_steps=steps, pct_start=0.1
    )
    voter.kinds.bias.data.fill_(-4)
    voter.train()
    for _ in range(EPOCHS):
        rows = sorted(rows, key=lambda row: len(row[2]) + 6 * random.random())
        batches = [rows[at : at + BATCH] for at in range(0, len(rows), BATCH)]
        random.shuffle(batches)
        for batch in batches:
            states, flags, lengths, kinds = padded(batch)
            # Hiding dimensions, and whole tokens, makes it read a phrase from its surroundings.
            states *= (torch.rand(len(states), 1, states.shape[2]) > 0.2) / 0.8
            states *= torch.rand(*states.shape[:2], 1) > 0.08
            filled = torch.arange(states.shape[1]) < lengths[:, None]
            loss = functional.binary_cross_entropy_with_logits(
                voter(states, flags, lengths)[filled], kinds[filled], reduction="sum"
            )
            optimizer.zero_grad()
            (loss / 500).backward()
            torch.nn.utils.clip_grad_norm_(voter.parameters(), 1.0)
            optimizer.step()
            schedule.step()
    voter.eval()


def fit_gate(gate, backbone, messages):
    """Logistic regression, with work and small talk weighed alike."""
    chat = {text for _, text in corpus.blocks("chat")[0]}
    work = {corpus.unmarked(text)[0] for _, text in messages if corpus.MARK.search(text)}
    sides = [backbone.gist(sorted(texts))[0] for texts in (work, chat)]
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


@torch.no_grad()
def score(network, messages, rows):
    """The F1 of each kind's phrases, matched as the benchmark matches labels."""
    hits, sizes = Counter(), Counter()
    scores = network(*padded(rows)[:3]).numpy()
    for (_, marked), (text, tokens, *_), row in zip(messages, rows, scores, strict=True):
        phrases = phrases_of(text, tokens.spans, row[: len(tokens.ids)])
        for kind in SCORED:
            found = [text[p.start : p.end] for p in phrases if p.kind == kind]
            wanted = [text[start:end] for k, start, end in corpus.unmarked(marked)[1] if k == kind]
            hits[kind] += label_f1(found, wanted) * (len(found) + len(wanted))
            sizes[kind] += len(found) + len(wanted)
    return {kind: round(100 * hits[kind] / max(1, sizes[kind])) for kind in SCORED}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hold-out", action="store_true")
    options, random = parser.parse_args(), Random(SEED)
    torch.manual_seed(SEED)
    backbone, network = load_backbone("cpu"), Network()
    messages, held = gather(options.hold_out, random)
    fit_gate(network.gate, backbone, messages)
    rows = encode(backbone, messages)
    # Messages as they were written are worth more than those put together, so they come twice.
    written = {
        m for name in corpus.LANGUAGES for talk in corpus.blocks(f"work_{name}") for m in talk
    }
    rows += [row for message, row in zip(messages, rows, strict=True) if message in written]
    for voter in network.voters:
        fit_voter(voter, rows, random)
    if options.hold_out:
        for name, unseen in held.items():
            print(name, score(network, unseen, encode(backbone, unseen)))
    else:
        weights = {name: value.half().numpy() for name, value in network.state_dict().items()}
        np.savez_compressed(WEIGHTS, **weights)


if __name__ == "__main__":
    main()
