"""A sentence-transformers model, run through `transformers`, which imports much faster."""

import threading

import numpy as np
from langchain_core.embeddings import Embeddings

from langchain_taoctx.core.models.cores import on_one_core
from langchain_taoctx.core.models.device import choose_device
from langchain_taoctx.core.models.files import (
    encodable,
    find_file,
    load_tokenizer,
    loaded_once,
    read_json,
)

_MAX_WINDOW = 512
_BATCH_TOKENS = 1_024
_ONE_CORE_TOKENS = 64
_LEAST_WIDTH = 16  # MKL multiplies a matrix of fewer rows more slowly


class SentenceEncoder(Embeddings):
    """Embeds text with the pooling, window and prompts that the model's own files state."""

    def __init__(self, model: str, device: str) -> None:
        from transformers import AutoModel

        self._tokenizer = load_tokenizer(model)
        self._pooling = read_json(model, "1_Pooling/config.json")
        self._prompts = read_json(model, "config_sentence_transformers.json").get("prompts") or {}
        self._device = choose_device(device)
        # With the files at hand, loading from their folder asks the hub nothing.
        weights = find_file(model, "config.json") and find_file(model, "model.safetensors")
        network = AutoModel.from_pretrained(weights.parent if weights else model, dtype="float32")
        self._network = network.to(self._device).eval()
        positions = getattr(network.config, "max_position_embeddings", _MAX_WINDOW) - 2
        window = read_json(model, "sentence_bert_config.json").get("max_seq_length") or positions
        self._window = min(window, _MAX_WINDOW)
        # One large batch at a time: PyTorch already uses every core for it.
        self._running = threading.Lock()

    def embed_query(self, text: str) -> list[float]:
        return self._embed([self._prompts.get("query", "") + text])[0]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        prompt = self._prompts.get("document") or self._prompts.get("passage", "")
        return self._embed([prompt + text for text in texts])

    def _embed(self, texts: list[str]) -> list[list[float]]:
        encodings = self._tokenizer.encode_batch_fast([encodable(text) for text in texts])
        rows = [self._clipped(encoding.ids) for encoding in encodings]
        waiting = sorted(range(len(rows)), key=lambda i: -len(rows[i]))  # like lengths pad little
        vectors: dict[int, list[float]] = {}
        while waiting:
            size = max(1, _BATCH_TOKENS // len(rows[waiting[0]]))
            batch, waiting = waiting[:size], waiting[size:]
            vectors.update(zip(batch, self._run([rows[i] for i in batch]), strict=True))
        return [vectors[i] for i in range(len(rows))]

    def _clipped(self, ids: list[int]) -> list[int]:
        """Within the window, and still ending in the closing token."""
        return [*ids[: self._window - 1], ids[-1]] if len(ids) > self._window else ids or [0]

    def _run(self, rows: list[list[int]]) -> list[list[float]]:
        import torch

        if self._device == "cpu" and sum(map(len, rows)) <= _ONE_CORE_TOKENS:
            return on_one_core(lambda: self._pooled(rows))
        with self._running, torch.inference_mode():
            return self._pooled(rows)

    def _pooled(self, rows: list[list[int]]) -> list[list[float]]:
        import torch

        lengths = np.array([len(row) for row in rows])
        filled = np.arange(max(lengths.max(), _LEAST_WIDTH)) < lengths[:, None]
        ids = np.full(filled.shape, self._network.config.pad_token_id or 0, np.int64)
        ids[filled] = np.concatenate(rows)
        mask = torch.from_numpy(filled).to(self._device).long()
        tokens = torch.from_numpy(ids).to(self._device)
        states = self._network(input_ids=tokens, attention_mask=mask).last_hidden_state
        if self._pools("cls", "cls_token"):
            pooled = states[:, 0]
        elif self._pools("lasttoken", "lasttoken"):
            pooled = states[torch.arange(len(rows)), mask.sum(1) - 1]
        else:
            pooled = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        vectors: list[list[float]] = pooled.tolist()
        return vectors

    def _pools(self, mode: str, flag: str) -> bool:
        config = self._pooling
        return config.get("pooling_mode") == mode or bool(config.get(f"pooling_mode_{flag}"))


@loaded_once
def load_encoder(model: str, device: str) -> SentenceEncoder:
    from transformers.utils import logging

    shows_progress = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        return SentenceEncoder(model, device)
    finally:
        if shows_progress:
            logging.enable_progress_bar()
