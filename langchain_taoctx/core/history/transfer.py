"""Turns, tombstones and facts as plain records, for export and import."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from langchain_core.messages import BaseMessage
from pydantic import (
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    model_validator,
)

from langchain_taoctx.core.arguments import check_name, check_time
from langchain_taoctx.core.graph.facts import Fact
from langchain_taoctx.core.hashing import fingerprint
from langchain_taoctx.core.history.archive import Archive
from langchain_taoctx.core.history.graphs import facts_row
from langchain_taoctx.core.history.marks import Mark, mark_of
from langchain_taoctx.core.messages.codec import dump_message, load_message
from langchain_taoctx.core.messages.content import role_of
from langchain_taoctx.core.messages.inputs import read_messages
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.storage.turn_log import Body, Entry, new_id

_PAGE = 500


def _message(value: Any) -> BaseMessage:
    """As we write them, or in any form that `add` takes."""
    is_ours = isinstance(value, dict) and {"type", "content"} <= value.keys()
    (message,) = read_messages([load_message(value) if is_ours else value])
    if role_of(message) == "system":
        raise ValueError("a turn cannot hold a system message")
    return message


Id = Annotated[str | None, PlainValidator(lambda value: check_name("id", value))]
Message = Annotated[BaseMessage, PlainValidator(_message), PlainSerializer(dump_message)]


class TurnLine(BaseModel):
    model_config = ConfigDict(extra="forbid")

    type: Literal["turn"] = "turn"
    id: Id = None
    user_id: Id = None
    project: Id = None
    thread_id: Id = None
    at: datetime
    messages: list[Message] = Field(min_length=1)

    @model_validator(mode="after")
    def _has_an_owner(self) -> Self:
        if not self.scope.has_memory:
            raise ValueError("a turn needs a user_id or a thread_id")
        self.at = check_time("at", self.at)
        return self

    @property
    def scope(self) -> Scope:
        return Scope(self.user_id, self.thread_id, self.project)

    @property
    def owner(self) -> str:
        return self.scope.owner

    def change(self) -> Entry:
        marks, scope = [mark_of(message) for message in self.messages], self.scope
        place = (scope.project_key, scope.thread_key, self.at)
        turn_id = self.id or fingerprint(*map(str, place), *(m.digest for m in marks), size=8)
        return _change(turn_id, *place, marks)


class TombstoneLine(BaseModel):
    """A forgotten turn: hashes, and no text."""

    type: Literal["tombstone"] = "tombstone"
    id: str
    owner: str = Field(pattern="^[0-9a-f]{32}$")
    project: str
    thread: str
    at: datetime
    marks: list[Mark] = Field(min_length=1)

    def change(self) -> Entry:
        return _change(self.id, self.project, self.thread, check_time("at", self.at), self.marks)


class StoredFact(Fact):
    id: str
    role: str


class FactsLine(BaseModel):
    """A batch of facts. `read` and `uses` are as in the ledger."""

    type: Literal["facts"] = "facts"
    id: str = Field(pattern="^[0-9a-f]{16}$")
    owner: str = Field(pattern="^[0-9a-f]{32}$")
    project: str
    thread: str
    thread_id: str | None
    at: AwareDatetime
    turn: str | None
    read: tuple[NonNegativeInt, NonNegativeInt]
    uses: dict[str, int]
    facts: list[StoredFact]

    @model_validator(mode="after")
    def _has_its_messages(self) -> Self:
        messages = range(self.uses.get(self.turn or "", 0))
        if self.turn and not all(fact.message in messages for fact in self.facts):
            raise ValueError("a fact names a message that is not in `uses`")
        return self

    def batch(self) -> tuple[Entry, Entry]:
        heading = self.model_dump(mode="json", exclude={"type", "owner", "thread_id", "facts"})
        heading["has_preference"] = any(fact.type == "preference" for fact in self.facts)
        return heading, facts_row(self.thread_id, [(f.id, f.role, f) for f in self.facts])


Line = TurnLine | TombstoneLine | FactsLine


def export_turns(archive: Archive, owner: str) -> Iterator[Line]:
    """In the order that they were recorded, which alignment relies on."""
    with archive.history(owner) as history:
        with history.lock:
            history.catch_up()
            turns = list(history.ledger.turns.values())
            batches = list(history.ledger.batches.values())
        for start in range(0, len(turns), _PAGE):
            page = turns[start : start + _PAGE]
            records = {record.id: record for record in history.records(page)}
            for turn in page:
                if turn.forgotten:
                    yield TombstoneLine(
                        id=turn.id,
                        owner=owner,
                        at=turn.at,
                        marks=turn.marks,
                        project=turn.project,
                        thread=turn.thread,
                    )
                elif turn.id in records:
                    yield TurnLine.model_construct(**vars(records[turn.id]))
        rows = history.log.facts(batch.id for batch in batches)
        for batch in (batch for batch in batches if batch.id in rows):
            yield FactsLine(
                **{
                    name: getattr(batch, name) for name in ("id", "project", "thread", "at", "uses")
                },
                **rows[batch.id],
                owner=owner,
                turn=batch.turn.id if batch.turn else None,
                read=(batch.read.start, batch.read.stop),
            )


def import_turns(archive: Archive, owner: str, lines: Sequence[Line]) -> int:
    """Add the turns and replies that `owner` lacks, and forget the turns with a tombstone.

    Returns how many turns were added or continued.
    """
    added = 0
    with archive.history(owner) as history:
        history.catch_up()
        batches = [line for line in lines if isinstance(line, FactsLine)]
        whole = [line for line in lines if not isinstance(line, FactsLine)]
        for start in range(0, len(whole), _PAGE):
            changes = {
                (c := line.change())["id"]: (c, line) for line in whole[start : start + _PAGE]
            }
            turns = [
                (change, line)
                for change, line in changes.values()
                if isinstance(line, TurnLine) and history.lacking(change)
            ]
            keys = [key for change, _ in turns for key, *_ in change["messages"]]
            said = [(message, line.scope) for _, line in turns for message in line.messages]
            bodies: dict[str, Body] = (
                dict(zip(keys, archive.space.bodies(said), strict=True)) if said else {}
            )
            tombstones = {
                key for key, (_, line) in changes.items() if isinstance(line, TombstoneLine)
            }
            added += history.restore([change for change, _ in changes.values()], bodies, tombstones)
        for start in range(0, len(batches), _PAGE):
            page = batches[start : start + _PAGE]
            history.add_facts(
                [line.batch() for line in page if line.id not in history.ledger.dropped]
            )
    return added


def _change(turn_id: str, project: str, thread: str, at: datetime, marks: Sequence[Mark]) -> Entry:
    heading = {"id": turn_id, "project": project, "thread": thread, "at": at.isoformat()}
    return {**heading, "keep": 0, "messages": [[new_id(), *mark] for mark in marks]}
