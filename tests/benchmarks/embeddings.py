"""The default embedder behind a cache on disk, so that a second run takes minutes."""

import sqlite3
from pathlib import Path

import numpy as np
from langchain_core.embeddings import Embeddings

from langchain_taoctx.core.hashing import fingerprint
from langchain_taoctx.core.models.encoder import load_encoder
from langchain_taoctx.core.models.files import DEFAULT_MODEL

CACHE = Path(".cache/embeddings.sqlite")


class CachedEmbeddings(Embeddings):
    """The default model has no query prompt, so a query is embedded like any other text."""

    def __init__(self):
        CACHE.parent.mkdir(exist_ok=True)
        self._cache = sqlite3.connect(CACHE, timeout=60, check_same_thread=False)
        self._cache.execute("create table if not exists vectors (key primary key, vector)")

    def embed_query(self, text):
        return self.embed_documents([text])[0]

    def embed_documents(self, texts):
        if missing := [text for text in dict.fromkeys(texts) if self._find(text) is None]:
            vectors = np.float32(load_encoder(DEFAULT_MODEL, "auto").embed_documents(missing))
            rows = zip(map(_key, missing), map(bytes, vectors), strict=True)
            with self._cache:
                self._cache.executemany("insert or ignore into vectors values (?, ?)", rows)
        return [np.frombuffer(self._find(text)[0], np.float32).tolist() for text in texts]

    def _find(self, text):
        query = "select vector from vectors where key = ?"
        return self._cache.execute(query, [_key(text)]).fetchone()


def _key(text):
    return fingerprint(DEFAULT_MODEL, text)
