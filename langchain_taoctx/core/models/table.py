"""A model's tokenizer and input embedding table: all of it that BEAVER needs."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from langchain_taoctx.core.errors import ModelError
from langchain_taoctx.core.models.device import choose_device
from langchain_taoctx.core.models.files import (
    encodable,
    find_file,
    load_tokenizer,
    loaded_once,
    read_json,
)

if TYPE_CHECKING:
    from tokenizers import Tokenizer
    from torch import Tensor

Ints = NDArray[np.int64]

# Best first. A model that ties its input and output tables may ship only the last.
_TABLE_NAMES = (
    "embed_tokens.weight",
    "word_embeddings.weight",
    "wte.weight",
    "tok_embeddings.weight",
    "embed_in.weight",
    "shared.weight",
    "lm_head.weight",
)
_BATCH = 4_096


@dataclass(frozen=True)
class EmbeddingTable:
    tokenizer: Tokenizer
    weights: Tensor  # [vocabulary, dimensions], in the type that the file holds

    def tokenize(self, texts: Sequence[str]) -> tuple[Ints, Ints]:
        """The token ids of all `texts`, end to end, and how many each has."""
        ids, lengths = array("q"), array("q")
        for start in range(0, len(texts), _BATCH):
            batch = [encodable(text) for text in texts[start : start + _BATCH]]
            # A list for each text, all alive at once, would set off full garbage collections.
            for encoding in self.tokenizer.encode_batch_fast(batch, add_special_tokens=False):
                ids.fromlist(row := encoding.ids)
                lengths.append(len(row))
        return np.array(ids, np.int64), np.array(lengths, np.int64)


@loaded_once
def load_table(model: str, device: str) -> EmbeddingTable:
    """Read the one tensor. Of a sharded model, only the shard that holds it is downloaded."""
    from safetensors import safe_open

    path = find_file(model, "model.safetensors")
    if path is None:
        shards = read_json(model, "model.safetensors.index.json").get("weight_map")
        path = find_file(model, shards[_table_name(model, shards)]) if shards else None
    if path is None:
        raise ModelError(f"The model {model!r} has no safetensors file with its embedding table.")
    with safe_open(path, framework="pt") as tensors:
        weights = tensors.get_tensor(_table_name(model, tensors.keys()))
    tokenizer = load_tokenizer(model)
    if tokenizer.get_vocab_size() > len(weights):
        raise ModelError(f"The tokenizer of {model!r} has more tokens than its table has rows.")
    return EmbeddingTable(tokenizer, weights.to(choose_device(device)))


def _table_name(model: str, tensors: Iterable[str]) -> str:
    names = sorted(tensors, key=len)
    for ending in _TABLE_NAMES:
        for name in names:
            if f".{name}".endswith(f".{ending}"):
                return name
    raise ModelError(f"The model {model!r} has no tensor named like {', '.join(_TABLE_NAMES)}.")
