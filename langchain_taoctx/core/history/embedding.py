"""Which embedder a database was written with, and the vectors made with it."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property

import numpy as np
from langchain_core.embeddings import Embeddings
from langchain_core.messages import BaseMessage

from langchain_taoctx.core.errors import EmbedderMismatchError
from langchain_taoctx.core.history.passages import passages_to_embed, split_passages
from langchain_taoctx.core.messages.codec import dump_message, load_message
from langchain_taoctx.core.messages.content import role_of, text_of
from langchain_taoctx.core.models.embedder import Embedder, Signature
from langchain_taoctx.core.models.files import DEFAULT_MODEL
from langchain_taoctx.core.scope import DEFAULT_THREAD, Scope
from langchain_taoctx.core.storage.database import META, Database
from langchain_taoctx.core.storage.table import Row, from_json, to_json
from langchain_taoctx.core.storage.turn_log import Body, TurnLog, all_owners, new_id

_ROW = "embedder"
_REEMBED_BATCH = 500


class VectorSpace:
    """An embedder that has been checked against the one that the database names."""

    def __init__(self, database: Database, source: str | Embeddings | None, device: str) -> None:
        self._database = database
        self._meta = database.table(META)
        self._source = source
        self._device = device

    @cached_property
    def embedder(self) -> Embedder:
        """The one that was asked for, else the database's own, else the default."""
        if self._source is not None:
            return Embedder(self._source, self._device)
        stored = self._stored()
        if stored is None:
            return Embedder(DEFAULT_MODEL, self._device)
        if not stored[1].loadable:
            raise EmbedderMismatchError(
                f"{self._database.name} was written with the embedder {stored[1].name}, which "
                "cannot be loaded by name. Pass it as `embedder=`, or pass another one with "
                "`reembed=True` to compute the vectors again from the stored turns."
            )
        return Embedder(stored[1].name, self._device)

    @cached_property
    def id(self) -> str:
        """The id that this embedder's vectors carry. An empty database adopts the embedder."""
        if self._stored() is None:
            self._meta.insert([self._row(new_id(), complete=True)])
        return self.check()

    def check_early(self) -> None:
        """Refuse a different embedder on opening. One of the same name need not be loaded yet."""
        stored = self._stored()
        if stored and self._source is not None and self._source != stored[1].name:
            self.check()

    def check(self) -> str:
        """The id of the database's embedder, which must be this one."""
        space, signature, complete = self._stored() or ("", self.embedder.signature, True)
        if not signature.matches(self.embedder.signature):
            raise EmbedderMismatchError(
                f"{self._database.name} holds vectors of the embedder {signature.name}, and "
                f"{self.embedder.name} computes different ones. Use the former, or open it with "
                "`reembed=True` to compute the vectors again from the stored turns."
            )
        if not complete:
            raise EmbedderMismatchError(
                f"Re-embedding {self._database.name} has not finished. "
                "Open it with `reembed=True` to carry on."
            )
        return space

    def bodies(self, messages: Sequence[tuple[BaseMessage, Scope]]) -> list[Body]:
        """Messages, each with whose it is, made ready to store."""
        none = np.empty((0, 0), np.float32)
        bare = [
            Body(
                s.user_id,
                s.project,
                s.thread_id or DEFAULT_THREAD,
                dump_message(m),
                [],
                [],
                "",
                none,
            )
            for m, s in messages
        ]
        if self.id != self.check():
            raise EmbedderMismatchError(f"{self._database.name} was re-embedded. Open it again.")
        return self._embedded(bare, self.id)

    def reembed(self) -> None:
        """Give every stored message this embedder's vectors. It resumes after an interruption."""
        stored = self._stored()
        space = stored[0] if stored and stored[1].matches(self.embedder.signature) else new_id()
        self._meta.upsert([self._row(space, complete=False)])
        for owner in all_owners(self._database):
            log = TurnLog(self._database, owner)
            ids = log.body_ids()
            for start in range(0, len(ids), _REEMBED_BATCH):
                bodies = log.bodies(ids[start : start + _REEMBED_BATCH])
                stale = {key: body for key, body in bodies.items() if body.embedder != space}
                log.rewrite(dict(zip(stale, self._embedded([*stale.values()], space), strict=True)))
        self._meta.upsert([self._row(space, complete=True)])

    def _embedded(self, bodies: Sequence[Body], space: str) -> list[Body]:
        rows: dict[str, int] = {}  # equal passages are embedded once
        planned = []
        for body in bodies:
            message = load_message(body.message)
            text = text_of(message)
            passages = split_passages(text)
            chosen = passages_to_embed(role_of(message), len(passages))
            places = [rows.setdefault(text[slice(*passages[n])], len(rows)) for n in chosen]
            planned.append(
                (replace(body, passages=passages, embedded=chosen, embedder=space), places)
            )
        vectors = self.embedder.documents([*rows]) if rows else np.empty((0, 0), np.float32)
        return [replace(body, vectors=vectors[places]) for body, places in planned]

    def _stored(self) -> tuple[str, Signature, bool] | None:
        row = self._meta.get([_ROW]).get(_ROW)
        if row is None:
            return None
        fields = from_json(row.data)
        return fields["id"], Signature(**fields["signature"]), fields["complete"]

    def _row(self, space: str, *, complete: bool) -> Row:
        signature = asdict(self.embedder.signature)
        return Row(_ROW, to_json({"id": space, "signature": signature, "complete": complete}))
