"""Splitting messages into turns, and the hashes by which a message is recognised again."""

from collections.abc import Iterable
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from langchain_taoctx.core.hashing import fingerprint
from langchain_taoctx.core.messages.content import (
    SOURCE_DIGEST,
    calls_of,
    digest_of,
    role_of,
    text_of,
)
from langchain_taoctx.core.messages.injected import MEMORY, strip_injected
from langchain_taoctx.core.messages.pairing import NO_RESULT
from langchain_taoctx.core.text.spans import GAP


class Mark(NamedTuple):
    kind: str  # user, call, tool or reply
    key: str | None  # the hash of the message's id, after a `~` if LangChain made the id up
    digest: str  # the hash of what it says

    def conflicts(self, other: "Mark") -> bool:
        """Whether their ids say that these are two messages."""
        return self.is_named and other.is_named and self.key != other.key

    @property
    def is_named(self) -> bool:
        """Every `HumanMessage("hi")` gets a fresh id, which can tell only that it is the same."""
        return self.key is not None and not self.key.startswith("~")


def mark_of(message: BaseMessage) -> Mark:
    kind = role_of(message)
    if kind == "assistant":
        kind = "call" if calls_of(message) else "reply"
    key = fingerprint(message.id, size=8) if message.id else None
    if message.id and message.id.startswith("lc_") and not message.id.startswith("lc_run-"):
        key = f"~{key}"
    return Mark(kind, key, message.response_metadata.get(SOURCE_DIGEST) or digest_of(message))


def split_turns(messages: Iterable[BaseMessage]) -> list[list[BaseMessage]]:
    """Each user message opens a turn. Only the first turn can lack one."""
    turns: list[list[BaseMessage]] = []
    for message in filter(_was_said, strip_injected(messages)):
        if not turns or role_of(message) == "user":
            turns.append([])
        turns[-1].append(_without_recalled(message))
    return turns


def _without_recalled(message: BaseMessage) -> BaseMessage:
    """A copy in the result of a memory tool would be found twice, and outlive a `forget`."""
    if role_of(message) == "tool" and text_of(message).startswith(MEMORY.opening):
        return message.model_copy(update={"content": GAP, "response_metadata": {}})
    return message


def _was_said(message: BaseMessage) -> bool:
    """System prompts, LangChain's summaries and our placeholders are not part of a conversation."""
    role = role_of(message)
    is_summary = message.additional_kwargs.get("lc_source") == "summarization"
    return not (
        role == "system" or is_summary or (role == "tool" and text_of(message) == NO_RESULT)
    )
