"""What the tagger sees of a text: each token's vector, alone and after the model's first layers.

The layers are run straight from the default model's weights. That takes a few lines, shares the
embedding table with the compressor, and spares the layers that a tagger has no use for.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn import functional

from langchain_taoctx.core.models.files import DEFAULT_MODEL, encodable, find_file, loaded_once
from langchain_taoctx.core.models.table import EmbeddingTable, load_table
from langchain_taoctx.core.text.spans import Span

LAYERS = 8
WIDTH = 384
FLAGS = 6
_HEADS = 12
_WINDOW = 256
_TABLE = "embeddings.word_embeddings.weight"
_TABLE_SHAPE = [250_037, WIDTH]
_TABLE_DIGEST = "82aa2801d3b17c1c"  # of every 10,000th row
_QUESTION = re.compile(r"[^.!?。！？\n]*+[?？]")


@dataclass(frozen=True)
class Tokens:
    ids: list[int]  # with the opening and the closing token
    spans: list[Span]
    flags: Tensor  # [tokens, FLAGS]: what the tokenizer drops, and who speaks


@dataclass(frozen=True)
class Backbone:
    table: EmbeddingTable
    weights: dict[str, Tensor]

    def tokenize(self, text: str, is_user: bool) -> Tokens:
        encoding = self.table.tokenizer.encode(encodable(text))
        ids, spans = encoding.ids[:_WINDOW], encoding.offsets[:_WINDOW]
        questions = [match.span() for match in _QUESTION.finditer(text)]
        flags = [
            (
                is_user,
                start == 0 or text[start - 1] == "\n",
                end == len(text) or text[end] == "\n",
                text[start:end] != text[start:end].lower(),
                text.count("`", 0, start) % 2,
                any(first <= start < last for first, last in questions),
            )
            for start, end in spans
        ]
        return Tokens(ids, spans, torch.tensor(flags, dtype=torch.float32))

    def gist(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """The mean of each text's unit token vectors, and how many tokens it has. No layer runs."""
        ids, lengths = map(torch.from_numpy, self.table.tokenize(texts))
        vectors = functional.normalize(self.table.weights[ids].float().cpu())
        sums = torch.zeros(len(texts), WIDTH).index_add(
            0, torch.repeat_interleave(lengths), vectors
        )
        return sums / lengths.clamp(min=1)[:, None], lengths

    def states(self, rows: Sequence[Tokens]) -> list[Tensor]:
        """For each row [tokens, 2 * WIDTH]. The rows run end to end, so nothing is padded."""
        lengths = [len(row.ids) for row in rows]
        places = torch.cat([torch.arange(length) for length in lengths])
        words = self.table.weights[[token for row in rows for token in row.ids]].float()
        x = words + self.weights["embeddings.position_embeddings.weight"][places]
        x = self._norm(x + self.weights["embeddings.token_type_embeddings.weight"][0], "embeddings")
        for layer in range(LAYERS):
            x = self._layer(x, f"encoder.layer.{layer}", lengths)
        both = torch.cat([functional.layer_norm(words, (WIDTH,)), x], dim=1)
        return list(both.cpu().split_with_sizes(lengths))

    def _layer(self, x: Tensor, name: str, lengths: list[int]) -> Tensor:
        parts = (
            self._linear(x, f"{name}.attention.self.{part}")
            .view(1, len(x), _HEADS, -1)
            .transpose(1, 2)
            .split_with_sizes(lengths, dim=2)
            for part in ("query", "key", "value")
        )
        seen = torch.cat(list(map(functional.scaled_dot_product_attention, *parts)), dim=2)
        seen = self._linear(seen.transpose(1, 2).reshape_as(x), f"{name}.attention.output.dense")
        x = self._norm(x + seen, f"{name}.attention.output")
        inner = functional.gelu(self._linear(x, f"{name}.intermediate.dense"))
        return self._norm(x + self._linear(inner, f"{name}.output.dense"), f"{name}.output")

    def _linear(self, x: Tensor, name: str) -> Tensor:
        return functional.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def _norm(self, x: Tensor, name: str) -> Tensor:
        scale, shift = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return functional.layer_norm(x, (WIDTH,), scale, shift, 1e-12)


def load_backbone(device: str, copy: str | Path = DEFAULT_MODEL) -> Backbone:
    """Always the default model, to which the tagger was fitted: from `copy`, if that holds it."""
    folder = Path(copy).expanduser()
    is_copy = (folder / "model.safetensors").is_file() and _is_default(str(folder.resolve()))
    return _load(str(folder.resolve()) if is_copy else DEFAULT_MODEL, device)


@loaded_once
def _is_default(folder: str) -> bool:
    try:
        with safe_open(Path(folder, "model.safetensors"), framework="pt") as file:
            table = file.get_slice(_TABLE)
            if table.get_shape() != _TABLE_SHAPE:
                return False
            rows = torch.cat([table[n : n + 1] for n in range(0, _TABLE_SHAPE[0], 10_000)])
    except SafetensorError:
        return False
    return hashlib.sha256(rows.float().numpy().tobytes()).hexdigest().startswith(_TABLE_DIGEST)


@loaded_once
def _load(model: str, device: str) -> Backbone:
    table = load_table(model, device)
    layers = (f"encoder.layer.{layer}." for layer in range(LAYERS))
    wanted = ("embeddings.position_emb", "embeddings.token", "embeddings.LayerNorm", *layers)
    with safe_open(find_file(model, "model.safetensors"), framework="pt") as file:
        names = [name for name in list(file.keys()) if name.startswith(wanted)]
        weights = {name: file.get_tensor(name).to(table.weights.device) for name in names}
    return Backbone(table, weights)
