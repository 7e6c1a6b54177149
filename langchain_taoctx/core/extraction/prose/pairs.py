"""What the linker sees of a conversation's phrases: of each one, and of each two."""

import re
from collections.abc import Sequence
from itertools import accumulate
from operator import or_
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from langchain_taoctx.core.extraction.prose.cues import place_in
from langchain_taoctx.core.extraction.prose.labels import files_in
from langchain_taoctx.core.extraction.prose.phrases import FAMILIES, KINDS, TAGS, Phrase
from langchain_taoctx.core.extraction.prose.remarks import Remark
from langchain_taoctx.core.graph.matching import words_of

OWN = 2 * len(TAGS) + len(FAMILIES) + 8
BETWEEN = 40
_FAMILY_OF = torch.tensor([n for n, kinds in enumerate(FAMILIES.values()) for _ in kinds])
_NAME = re.compile(r"(?<=.)\b[A-Z]|[a-z][A-Z]|\d|`|[^\x00-\x7f] ?[A-Za-z]")
_IDEA = KINDS.index("idea")


class Sight(NamedTuple):
    """Of n phrases. In a pair, the row is the one that is asked about."""

    own: Tensor  # [n, OWN]
    views: Tensor  # [n, VIEWS, width]
    between: Tensor  # [n, n, BETWEEN]
    kinds: Tensor  # [n, KINDS]: those of its family
    visible: Tensor  # [n, n]: not itself, nor what a later message says
    antecedent: Tensor  # [n, n]: earlier, and of the same family


def see(remarks: Sequence[Remark], placed: Sequence[tuple[int, Phrase]]) -> Sight:
    """`placed` is phrases in their order, each with the place of its remark."""
    message = torch.tensor([at for at, _ in placed])
    family = torch.tensor([[*FAMILIES].index(phrase.family) for _, phrase in placed])
    start, end = torch.tensor([(phrase.start, phrase.end) for _, phrase in placed]).T
    scores = torch.from_numpy(np.stack([phrase.scores for _, phrase in placed]))
    views = torch.from_numpy(np.stack([phrase.views for _, phrase in placed])).float()
    words = [remarks[at].words(phrase) for at, phrase in placed]
    is_user = torch.tensor([remarks[at].is_user for at, _ in placed])
    sentence = torch.tensor([remarks[at].sentence(phrase.start)[0] for at, phrase in placed])

    gap, order = message[:, None] - message, torch.arange(len(placed))
    beside, earlier, akin = gap == 0, order < order[:, None], family[:, None] == family
    is_idea = (scores[:, _IDEA] > 0.3) & (family == _FAMILY_OF[_IDEA])
    ideas_before, ideas = ((beside & mask & is_idea).sum(1) for mask in (earlier, True))
    pointed = torch.tensor([-9 if (n := place_in(text)) is None else n for text in words])[:, None]
    apart = torch.maximum(start[:, None] - end, start - end[:, None])
    # How many likely phrases of the column's family stand between the two.
    passed = (akin & earlier).float() @ (scores[:, : len(KINDS)].amax(1) > 0.4).float()
    rivals = ((earlier & (scores[:, : len(KINDS)].amax(1) > 0.4)).float() @ akin.float()) - passed

    own = [
        is_user,
        (end - start).log1p() / 4,
        torch.tensor([bool(_NAME.search(text)) for text in words]),
        pointed[:, 0] > -9,
        ideas_before.clamp(max=3) / 3,
        ideas.clamp(max=3) / 3,
        *_novelty(remarks, placed),
    ]
    between = [
        *_shared_words(remarks, placed, words),
        *_cosines(views, message),
        *(gap == n for n in range(4)),
        gap.clamp(0, 10) / 10,
        rivals.clamp(0, 20).log1p() / 2,
        earlier,
        akin,
        beside & (sentence[:, None] == sentence),
        beside & (apart < 0),
        beside / (1 + apart.clamp(min=0) / 20),
        is_user[:, None] == is_user,
        is_idea & ((pointed == ideas_before) | (pointed == ideas_before - ideas)),
    ]
    tags = [scores, scores.logit(0.01) / 4, functional.one_hot(family, len(FAMILIES))]
    return Sight(
        torch.cat([*tags, torch.stack([x.float() for x in own], dim=1)], dim=1),
        views,
        torch.stack([x.float() for x in between], dim=2),
        family[:, None] == _FAMILY_OF,
        (gap >= 0) & (order != order[:, None]),
        earlier & akin,
    )


def _novelty(remarks: Sequence[Remark], placed: Sequence[tuple[int, Phrase]]) -> Tensor:
    """[2, n]: the share of its words that no earlier message has, and whether it names a file."""
    known = [*accumulate((words_of(r.prose) for r in remarks), or_, initial=frozenset[str]())]
    rows = []
    for at, phrase in placed:
        words = words_of(text := remarks[at].words(phrase))
        rows.append((len(words - known[at]) / len(words), any(files_in(text))))
    return torch.tensor(rows).T


def _shared_words(
    remarks: Sequence[Remark], placed: Sequence[tuple[int, Phrase]], words: Sequence[str]
) -> list[Tensor]:
    """Between phrases, their sentences and the row's last two messages. Rare words count most."""
    texts = [remark.prose for remark in remarks]
    layers = [
        words,
        [remarks[at].around(phrase.start) for at, phrase in placed],
        [texts[at] for at, _ in placed],
        [texts[at - 1] if at else "" for at, _ in placed],
    ]
    terms = {term: n for n, term in enumerate(sorted(set().union(*map(words_of, layers[1]))))}
    holds = np.zeros((len(layers), len(placed), len(terms)), np.float32)
    for layer, rows in zip(layers, holds, strict=True):
        for text, row in zip(layer, rows, strict=True):
            row[[terms[term] for term in words_of(text) if term in terms]] = 1
    phrase, sentence, message, before = torch.from_numpy(holds)
    # Only by what has been said so far, so that a later message changes nothing.
    rarity = 1 / sentence.cumsum(0).clamp(min=1).sqrt()
    size, is_number = phrase.sum(1).clamp(min=1), torch.tensor([*map(str.isdigit, terms)])
    numbers = phrase * is_number
    shared = phrase @ phrase.T
    return [
        shared > 0,
        shared / size,
        shared / size[:, None],
        (numbers @ (1 - phrase).T > 0) & ((1 - phrase) @ numbers.T > 0),
        *(
            ((row * rarity) @ column.T).log1p()
            for row in (phrase, sentence - phrase * sentence, message, before)
            for column in (phrase, sentence - phrase * sentence)
        ),
    ]


def _cosines(views: Tensor, message: Tensor) -> list[Tensor]:
    """Between the views of two phrases, and the column's best with the row's last two messages."""
    alone, placed, sentence, passage = functional.normalize(views, dim=2).unbind(1)
    own = [alone @ alone.T, placed @ placed.T, sentence @ sentence.T, placed @ sentence.T]
    cosines = [*own, sentence @ placed.T, passage @ placed.T, passage @ passage.T]
    for gap in (0, 1):
        there = (message[:, None] - message == gap)[:, :, None]
        cosines += ((there * cosine).amax(1) for cosine in own)
    return cosines
