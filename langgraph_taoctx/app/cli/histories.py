"""Finding conversations in JSON and JSON Lines, in the shapes that people have them."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from langchain_taoctx.core.arguments import check_name, check_time
from langchain_taoctx.core.errors import UsageError
from langchain_taoctx.core.hashing import fingerprint
from langchain_taoctx.core.messages.content import digest_of, role_of, text_of
from langchain_taoctx.core.messages.inputs import read_messages
from langchain_taoctx.core.scope import Scope
from langgraph_taoctx.app.cli.shapes import as_message, messages_in

_USER = ("user_id",)
_THREAD = ("thread_id", "session_id", "conversation_id")
_TIME = ("at", "timestamp", "created_at", "create_time", "created", "date")
_LABELS = frozenset((*_USER, *_THREAD, *_TIME, "project"))
# Files that were joined keep their byte-order marks, and text copied from a chat its fences.
_BETWEEN_VALUES = re.compile(r"(?:[\s\ufeff]|```\w*)*+")
_MILLISECONDS = 1e11  # as seconds, this would be after the year 5000


class Said(NamedTuple):
    message: BaseMessage
    at: datetime | None


Threads = dict[Scope, list[Said]]


@dataclass(frozen=True)
class _Labels:
    """What a record says of itself. It holds for the records inside, unless they differ."""

    user_id: str | None = None
    thread_id: str | None = None
    project: str | None = None
    at: datetime | None = None

    def within(self, record: object) -> "_Labels":
        if not isinstance(record, Mapping):
            return self
        metadata = record.get("metadata")
        fields = {**metadata, **record} if isinstance(metadata, Mapping) else record

        def first(*keys: str) -> Any:
            return next((fields[key] for key in keys if fields.get(key) not in (None, "")), None)

        return _Labels(
            check_name("user_id", first(*_USER)) or self.user_id,
            check_name("thread_id", first(*_THREAD)) or self.thread_id,
            check_name("project", first("project")) or self.project,
            _time(first(*_TIME)) or self.at,
        )

    @property
    def scope(self) -> Scope:
        return Scope(self.user_id, self.thread_id, self.project)


def json_values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each value with the line it starts on: one document, JSON Lines, or documents in a row."""
    decoder, line, position, end = json.JSONDecoder(strict=False), 1, 0, 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        line, position = line + text.count("\n", position, gap.end()), gap.end()
        try:
            value, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            place = f"{name}, line {error.lineno}, column {error.colno}"
            raise UsageError(f"{place}: this is not JSON ({error.msg}).") from None
        except (RecursionError, ValueError):
            raise UsageError(f"{name}, line {line}: a value is too deep or too long.") from None
        yield line, value


def read_conversations(text: str, name: str) -> list[tuple[Scope, list[Said]]]:
    """The conversations of a file, in its order. System messages are left out."""
    conversations: list[Threads] = [{}]  # the first holds the messages that stand alone

    def walk(record: Any, outer: _Labels, into: Threads, place: str) -> None:
        try:
            labels, inner = outer.within(record), messages_in(record)
            message = _message(record) if inner is None else None
        except UsageError as error:
            raise UsageError(f"{place}: {error}") from None
        if message is not None and role_of(message) != "system":
            into.setdefault(labels.scope, []).append(Said(message, labels.at))
        if inner:
            conversations.append(own := Threads())
            for number, item in enumerate(inner, 1):
                walk(item, labels, own, f"{place}, item {number}")

    for line, value in json_values(text, name):
        walk(value, _Labels(), conversations[0], f"{name}, line {line}")
    found = [
        (replace(scope, thread_id=scope.thread_id or _thread_name(said)), said)
        for threads in conversations
        for scope, said in threads.items()
    ]
    if not found:
        raise UsageError(f"{name} holds no messages.")
    return found


def continued(thread: list[Said], more: list[Said]) -> list[Said]:
    """What `more` adds to `thread`. A log of requests repeats the history in each."""
    old, new = (
        [(said.message.type, digest_of(said.message)) for said in part]
        for part in (thread[-len(more) :], more)
    )
    overlap = next((n for n in range(len(old), 0, -1) if old[-n:] == new[:n]), 0)
    is_said_again = overlap == len(more) and more[-1].at != thread[-1].at
    return more if is_said_again else more[overlap:]


def _message(record: Any) -> BaseMessage | None:
    if isinstance(record, Mapping):
        record = {key: value for key, value in record.items() if key not in _LABELS}
    if (message := as_message(record)) is None:
        return None
    try:
        return read_messages([message])[0]
    except UsageError as error:
        raise UsageError(str(error).replace("`messages[0]`", "this")) from None


def _thread_name(said: list[Said]) -> str:
    """From the opening, so that it stays the same when the file grows, is renamed or is piped."""
    words = "-".join(re.findall(r"\w+", text_of(said[0].message)[:200].lower())[:4])[:30]
    opening = fingerprint(*(digest_of(first.message) for first in said[:2]), size=4)
    return f"{words or 'thread'}-{opening}"


def _time(value: object) -> datetime | None:
    if value is None:
        return None
    with suppress(ValueError, OverflowError, OSError):
        if re.fullmatch(r"\d{9,13}(\.\d+)?", text := str(value).strip()):
            stamp = float(text)
            return datetime.fromtimestamp(stamp / 1000 if stamp > _MILLISECONDS else stamp, UTC)
        return check_time("at", datetime.fromisoformat(text.replace("/", "-").removesuffix(" UTC")))
    raise UsageError(
        f"the date {str(value)[:40]!r} is not like 2024-03-10, 2024-03-10T09:30:00Z or 1710063000."
    )
