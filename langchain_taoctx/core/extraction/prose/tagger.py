"""Marking the phrases of remarks. A cheap gate keeps small talk away from the costly layers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from langchain_taoctx.core.cache import Cache
from langchain_taoctx.core.extraction.prose.features import Backbone, load_backbone
from langchain_taoctx.core.extraction.prose.network import load_network
from langchain_taoctx.core.extraction.prose.phrases import Phrase, phrases_of
from langchain_taoctx.core.extraction.prose.remarks import Remark
from langchain_taoctx.core.hashing import fingerprint
from langchain_taoctx.core.text.spans import Span

_MOST_PASSAGES = 48  # of one reading, which bounds its cost
_BATCH = 8
# The gate's bar rises with a message's length, as do its cost and the odds that it is an essay.
_BAR_CHARS = (50, 250, 1_000)
_BARS = (-0.5, 0.1, 0.7)

# A turn is read again as the next one's past. Only hashes and offsets are kept, never text.
_marked: Cache[str, list[Phrase]] = Cache(2_048)


@torch.inference_mode()
def gate(remarks: Sequence[Remark], device: str) -> None:
    """Set each remark's `work`. A passage may pass on the strength of the talk around it."""
    places = [(remark, span) for remark in remarks for span in remark.passages]
    if not places:
        return
    gists, lengths = load_backbone(device).gist([r.text[slice(*span)] for r, span in places])
    own = load_network().gate(gists)[:, 0]
    tone = (own * lengths).sum() / lengths.sum().clamp(min=1)
    for (remark, span), score in zip(places, own.maximum((own + tone) / 2).tolist(), strict=True):
        if score > np.interp(remark.size, _BAR_CHARS, _BARS):
            remark.work.append(span)


@torch.inference_mode()
def mark(remarks: Sequence[Remark], device: str) -> None:
    """Set each remark's `phrases`, from its `work`."""
    places = [(remark, span) for remark in remarks for span in remark.work]
    if len(places) > _MOST_PASSAGES:
        places = places[: _MOST_PASSAGES // 3] + places[-2 * _MOST_PASSAGES // 3 :]
    for at in range(0, len(places), _BATCH):
        batch = places[at : at + _BATCH]
        for (remark, (start, _)), found in zip(batch, _phrases(batch, device), strict=True):
            remark.phrases += (replace(p, start=start + p.start, end=start + p.end) for p in found)


def _phrases(places: Sequence[tuple[Remark, Span]], device: str) -> list[list[Phrase]]:
    passages = [(remark.text[slice(*span)], remark.is_user) for remark, span in places]
    keys = [fingerprint(*passage) for passage in passages]
    known = {key: found for key in keys if (found := _marked.get(key)) is not None}
    if new := {key: each for key, each in zip(keys, passages, strict=True) if key not in known}:
        for key, found in zip(new, _run(load_backbone(device), list(new.values())), strict=True):
            known[key] = _marked.put(key, found)
    return [known[key] for key in keys]


def _run(backbone: Backbone, passages: list[tuple[str, bool]]) -> list[list[Phrase]]:
    rows = [backbone.tokenize(*passage) for passage in passages]
    scores = load_network()(
        pad_sequence(backbone.states(rows), batch_first=True),
        pad_sequence([row.flags for row in rows], batch_first=True),
        torch.tensor([len(row.ids) for row in rows]),
    )
    return [
        phrases_of(text, row.spans, row_scores[: len(row.ids)].numpy())
        for (text, _), row, row_scores in zip(passages, rows, scores, strict=True)
    ]
