"""The fitted part of the extractor: a gate, and a few small taggers that vote."""

import functools
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from langchain_taoctx.core.extraction.prose.features import FLAGS, WIDTH
from langchain_taoctx.core.extraction.prose.phrases import KINDS

WEIGHTS = Path(__file__).with_name("weights.npz")
VOTERS = 2
_INNER = 128
_STATE = 80


class Voter(nn.Module):
    """Reads the tokens' vectors in both directions, and scores each token for each kind."""

    def __init__(self) -> None:
        super().__init__()
        self.narrow = nn.Linear(2 * WIDTH, _INNER)
        self.flags = nn.Linear(FLAGS, _INNER)
        self.forwards = nn.GRU(_INNER, _STATE, batch_first=True)
        self.backwards = nn.GRU(_INNER, _STATE, batch_first=True)
        self.kinds = nn.Linear(2 * _STATE, len(KINDS))
        self.dropout = nn.Dropout(0.25)

    def forward(self, states: Tensor, flags: Tensor, lengths: Tensor) -> Tensor:
        """[rows, tokens, ...] to logits. Each row is reversed in place, ahead of its padding."""
        x = self.dropout(nn.functional.gelu(self.narrow(states) + self.flags(flags)))
        rows = torch.arange(len(x))[:, None]
        mirrored = (lengths[:, None] - 1 - torch.arange(x.shape[1])) % x.shape[1]
        ahead, behind = self.forwards(x)[0], self.backwards(x[rows, mirrored])[0][rows, mirrored]
        logits: Tensor = self.kinds(self.dropout(torch.cat([ahead, behind], dim=2)))
        return logits


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate = nn.Linear(WIDTH, 1)  # from a text's gist: above 0 for talk about work
        self.voters = nn.ModuleList(Voter() for _ in range(VOTERS))

    def forward(self, states: Tensor, flags: Tensor, lengths: Tensor) -> Tensor:
        votes = [voter(states, flags, lengths).sigmoid() for voter in self.voters]
        return torch.stack(votes).mean(dim=0)


@functools.cache
def load_network() -> Network:
    with torch.device("meta"):  # random first weights would draw on the application's generator
        network = Network()
    with np.load(WEIGHTS) as file:
        weights = {name: torch.from_numpy(file[name]).float() for name in file}
    network.load_state_dict(weights, assign=True)
    return network.eval()
