"""Marking the phrases of remarks. A cheap gate keeps small talk away from the costly layers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from langchain_taoctx.core.cache import Cache
from langchain_taoctx.core.extraction.prose.features import Backbone
from langchain_taoctx.core.extraction.prose.network import load_network
from langchain_taoctx.core.extraction.prose.phrases import Phrase, phrases_of
from langchain_taoctx.core.extraction.prose.remarks import Remark
from langchain_taoctx.core.hashing import fingerprint
from langchain_taoctx.core.models.cores import on_one_core
from langchain_taoctx.core.text.spans import Span

T = TypeVar("T")
Passage = tuple[str, bool]  # its text, and whether the user wrote it

_MOST_PASSAGES = 48  # of one reading, which bounds its cost
_BATCH = 16
_ONE_CORE_CHARS = 300
# The gate's bar rises with a message's length, as do its cost and the odds that it is an essay.
_BAR_CHARS = (50, 250, 1_000)
_BARS = (-1.1, -0.3, 1.4)

# A turn is read again as the next one's past. Only hashes and numbers are kept, never text.
_weighed: Cache[str, tuple[float, int]] = Cache(2_048)
_marked: Cache[str, list[Phrase]] = Cache(8_192, lambda phrases: 1 + len(phrases))


def gate(remarks: Sequence[Remark], load: Callable[[], Backbone]) -> None:
    """Set each remark's `work`. A passage may pass on the strength of the talk around it."""
    places = [(remark, span) for remark in remarks for span in remark.passages]
    weights = _cached(_weighed, _weigh, places, load)
    tone = sum(own * size for own, size in weights) / max(1, sum(size for _, size in weights))
    for (remark, span), (own, _) in zip(places, weights, strict=True):
        # What a user writes beside a long paste is judged by its own length.
        size = span[1] - span[0] if remark.is_user else remark.size
        if max(own, (own + tone) / 2) > np.interp(size, _BAR_CHARS, _BARS):
            remark.work.append(span)


def mark(remarks: Sequence[Remark], load: Callable[[], Backbone]) -> None:
    """Set each remark's `phrases`, from its `work`."""
    places = [(remark, span) for remark in remarks for span in remark.work]
    if len(places) > _MOST_PASSAGES:
        places = places[: _MOST_PASSAGES // 3] + places[-2 * _MOST_PASSAGES // 3 :]
    marks = _cached(_marked, _tag, places, load)
    for (remark, (start, _)), found in zip(places, marks, strict=True):
        remark.phrases += (replace(p, start=start + p.start, end=start + p.end) for p in found)


def _cached(
    cache: Cache[str, T],
    run: Callable[[Backbone, list[Passage]], list[T]],
    places: Sequence[tuple[Remark, Span]],
    load: Callable[[], Backbone],
) -> list[T]:
    passages = [(remark.text[slice(*span)], remark.is_user) for remark, span in places]
    keys = {passage: fingerprint(*passage) for passage in passages}
    known = {p: value for p, key in keys.items() if (value := cache.get(key)) is not None}
    new = [passage for passage in keys if passage not in known]
    for at in range(0, len(new), _BATCH):
        batch = new[at : at + _BATCH]
        work = partial(run, load(), batch)
        is_small = sum(len(text) for text, _ in batch) <= _ONE_CORE_CHARS
        values = on_one_core(work) if is_small else torch.inference_mode()(work)()
        known |= {p: cache.put(keys[p], value) for p, value in zip(batch, values, strict=True)}
    return [known[passage] for passage in passages]


def _weigh(backbone: Backbone, passages: list[Passage]) -> list[tuple[float, int]]:
    gists, lengths = backbone.gist([text for text, _ in passages])
    return list(zip(load_network().gate(gists)[:, 0].tolist(), lengths.tolist(), strict=True))


def _tag(backbone: Backbone, passages: list[Passage]) -> list[list[Phrase]]:
    rows = [backbone.tokenize(*passage) for passage in passages]
    states = backbone.states(rows)
    scores = load_network()(
        pad_sequence(states, batch_first=True),
        pad_sequence([row.flags for row in rows], batch_first=True),
        torch.tensor([len(row.ids) for row in rows]),
    )
    return [
        phrases_of(text, row.spans, tags.numpy(), seen.numpy())
        for (text, _), row, tags, seen in zip(passages, rows, scores, states, strict=True)
    ]
