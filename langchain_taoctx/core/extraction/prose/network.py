"""The fitted part of the extractor: a gate, a few small taggers that vote, and a linker."""

import functools
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from langchain_taoctx.core.extraction.prose.features import FLAGS, WIDTH
from langchain_taoctx.core.extraction.prose.pairs import BETWEEN, OWN, Sight
from langchain_taoctx.core.extraction.prose.phrases import KINDS, TAGS, VIEWS

WEIGHTS = Path(__file__).with_name("weights.npz")
VOTERS = 3
# What one phrase can be to another: about the same thing, or a choice's predecessor, reason, topic.
RELATIONS = ("same", "replaces", "why", "for")
_INNER, _STATE, _LINK = 192, 128, 48
_NEVER = -1e4


class Voter(nn.Module):
    """Reads the tokens' vectors in both directions, and scores each token for each tag."""

    def __init__(self) -> None:
        super().__init__()
        self.narrow = nn.Linear(2 * WIDTH, _INNER)
        self.flags = nn.Linear(FLAGS, _INNER)
        self.forwards = nn.LSTM(_INNER, _STATE, batch_first=True)
        self.backwards = nn.LSTM(_INNER, _STATE, batch_first=True)
        self.mix = nn.Linear(2 * _STATE, _STATE)
        self.tags = nn.Linear(_STATE, len(TAGS))
        self.dropout = nn.Dropout1d(0.15)

    def forward(self, states: Tensor, flags: Tensor, lengths: Tensor) -> Tensor:
        """[rows, tokens, ...] to logits. Each row is reversed in place, ahead of its padding."""
        x = self._thinned(gelu(self.narrow(states) + self.flags(flags)))
        rows = torch.arange(len(x))[:, None]
        mirrored = (lengths[:, None] - 1 - torch.arange(x.shape[1])) % x.shape[1]
        ahead, behind = self.forwards(x)[0], self.backwards(x[rows, mirrored])[0][rows, mirrored]
        logits: Tensor = self.tags(gelu(self.mix(self._thinned(torch.cat([ahead, behind], 2)))))
        return logits

    def _thinned(self, x: Tensor) -> Tensor:
        thinned: Tensor = self.dropout(x.mT).mT
        return thinned


class Round(nn.Module):
    """One look at every pair of phrases, from which each phrase learns of the others."""

    def __init__(self, between: int) -> None:
        super().__init__()
        self.ends = nn.Linear(_LINK, 4 * _LINK)
        self.between = nn.Linear(between, _LINK)
        self.links = nn.Linear(_LINK, len(RELATIONS) + 1)
        self.unlinked = nn.Linear(_LINK, len(RELATIONS))
        self.update = nn.Sequential(nn.Linear(4 * _LINK, _LINK), nn.GELU(), nn.Linear(_LINK, _LINK))

    def forward(self, x: Tensor, between: Tensor, sight: Sight) -> tuple[Tensor, Tensor]:
        """The new `x`, and logits [n, RELATIONS, 1 + n] whose first column is for no link."""
        row, column, left, right = self.ends(x).chunk(4, dim=1)
        pairs = gelu(row[:, None] + column + left[:, None] * right + self.between(between))
        allowed = torch.stack([sight.antecedent, *[sight.visible] * len(RELATIONS)], dim=1)
        links, heeded = self.links(pairs).mT.masked_fill(~allowed, _NEVER).split(len(RELATIONS), 1)
        links = torch.cat([self.unlinked(x)[:, :, None], links], dim=2)
        shares = torch.cat([links[:, :2].softmax(2)[:, :, 1:], heeded.sigmoid() / 4], dim=1)
        return x + self.update(torch.cat([x, (shares @ pairs).flatten(1)], dim=1)), links


class Linker(nn.Module):
    """Settles what each phrase is in its conversation, and which others it is linked to."""

    def __init__(self) -> None:
        super().__init__()
        self.own = nn.Sequential(nn.Linear(OWN, _LINK), nn.GELU(), nn.Linear(_LINK, _LINK))
        self.views = nn.Sequential(nn.Dropout(0.5), nn.Linear(VIEWS * WIDTH, _LINK, bias=False))
        self.first, self.second = Round(BETWEEN), Round(2 * BETWEEN + 1)
        self.kinds = nn.Linear(_LINK, 1 + len(KINDS))

    def forward(self, sight: Sight) -> tuple[Tensor, list[Tensor]]:
        """Logits [n, 1 + KINDS], whose first column is for no phrase, and each round's links."""
        x = self.own(sight.own) + 0.1 * self.views(sight.views.flatten(1))
        x, early = self.first(x, sight.between, sight)
        # "The second one" says little, so a phrase is now also judged by those that it restates.
        same, eye = early[:, 0].softmax(1)[:, 1:].detach(), torch.eye(len(x))
        chains = torch.linalg.solve_triangular(eye - same, eye, upper=False)
        shares = chains / chains.sum(1, keepdim=True)
        theirs = (shares @ sight.between.permute(2, 0, 1) @ shares.T).permute(1, 2, 0)
        together = (chains @ chains.T).clamp(max=1)[:, :, None]
        x, links = self.second(x, torch.cat([sight.between, theirs, together], dim=2), sight)
        tagged = 4 * sight.own[:, len(TAGS) : len(TAGS) + len(KINDS)]  # the tagger's logits
        tagged = tagged.masked_fill(~sight.kinds, _NEVER)
        return self.kinds(x) + nn.functional.pad(tagged / 2, (1, 0)), [early, links]


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate = nn.Linear(WIDTH, 1)  # from a text's gist: above 0 for talk about work
        self.voters = nn.ModuleList(Voter() for _ in range(VOTERS))
        self.linker = Linker()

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
