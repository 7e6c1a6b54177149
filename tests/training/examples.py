"""Marked conversations as the tagger and the linker see them, with the answers to learn."""

import shelve
from pathlib import Path

import torch
from langchain_core.messages import AIMessage, HumanMessage
from tqdm import tqdm

from langchain_taoctx.core.extraction.prose.network import RELATIONS
from langchain_taoctx.core.extraction.prose.phrases import FAMILIES, KINDS, TAGS
from langchain_taoctx.core.extraction.prose.remarks import remark_of
from langchain_taoctx.core.hashing import fingerprint
from tests.training import corpus

CACHE = Path(".cache/states")


class Passage:
    def __init__(self, backbone, remark, span, marks):
        self.remark, self.start, self.text = remark, span[0], remark.text[slice(*span)]
        self.tokens, self.states = backbone.tokenize(self.text, remark.is_user), None
        starts, ends = torch.tensor(self.tokens.spans).T + self.start
        self.tags = torch.zeros(len(starts), len(TAGS))
        for mark in marks:
            inside = (starts < mark.end) & (ends > mark.start) & (starts < ends)
            for tag in [*mark.kinds, *["swap"] * bool(mark.replaces)]:
                self.tags[inside, TAGS.index(tag)] = 1


class Conversation:
    def __init__(self, backbone, lines):
        texts, self.marks = zip(*(corpus.unmarked(marked) for _, marked in lines), strict=True)
        self.remarks = [
            remark_of((HumanMessage if who == "u" else AIMessage)(text))
            for (who, _), text in zip(lines, texts, strict=True)
        ]
        self.passages = [
            Passage(backbone, remark, span, marks)
            for remark, marks in zip(self.remarks, self.marks, strict=True)
            for span in remark.passages
        ]

    def answers(self, placed):
        """For the phrases that a tagger found: each one's kind, 0 for none; the right columns of
        each of its relations; and which of those rows the marks settle."""
        found = [(at, phrase.family, *_marked(phrase, self.marks[at])) for at, phrase in placed]
        links = torch.zeros(len(found), len(RELATIONS), 1 + len(found), dtype=torch.bool)
        known = torch.ones(len(found), len(RELATIONS), dtype=torch.bool)
        for row, (at, family, kind, mark) in enumerate(found):
            for column, (there, their_family, their_kind, theirs) in enumerate(found):
                if not (mark and theirs) or there > at or row == column:
                    continue
                is_same = bool(mark.name) and mark.name == theirs.name
                is_before = their_family == family and column < row
                is_old = kind == "use" and their_kind in ("use", "old")
                links[row, :, 1 + column] = torch.tensor(
                    [
                        is_before and (is_same or mark is theirs),
                        is_old and bool(mark.replaces) and mark.replaces == theirs.name,
                        *(
                            family == "choice" and is_same and their_kind == k
                            for k in RELATIONS[2:]
                        ),
                    ]
                )
                if their_kind in RELATIONS and there == at and not theirs.name:
                    known[row, RELATIONS.index(their_kind)] = False
            known[row] &= mark is not None
        links[:, :, 0] = ~links.any(dim=2)
        kinds = torch.tensor([1 + KINDS.index(kind) if kind else 0 for _, _, kind, _ in found])
        return kinds, links, known


def encode(backbone, passages):
    """Give each its states. They are kept on disk, as the layers take most of a fit's time."""
    CACHE.parent.mkdir(exist_ok=True)
    with shelve.open(str(CACHE)) as cache, torch.no_grad():
        keys = [fingerprint(*passage.tokens.ids) for passage in passages]
        new = [
            *{k: p.tokens for k, p in zip(keys, passages, strict=True) if k not in cache}.items()
        ]
        for at in tqdm(range(0, len(new), 16), "encoding", leave=False):
            batch, rows = zip(*new[at : at + 16], strict=True)
            cache.update(zip(batch, (s.half().numpy() for s in backbone.states(rows)), strict=True))
        for key, passage in zip(keys, passages, strict=True):
            passage.states = torch.from_numpy(cache[key])


def _marked(phrase, marks):
    """The kind and the mark that a found phrase stands for, if any."""
    best, most = (None, None), 0.25
    for mark in marks:
        shared = min(mark.end, phrase.end) - max(mark.start, phrase.start)
        share = shared / (max(mark.end, phrase.end) - min(mark.start, phrase.start))
        kinds = [kind for kind in mark.kinds if kind in FAMILIES[phrase.family]]
        if kinds and share > most:
            best, most = (kinds[0], mark), share
    return best
