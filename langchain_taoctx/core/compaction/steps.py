"""A thread as steps that stay or go together, and the texts in them that may be shortened."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from langchain_taoctx.core.messages.content import (
    Block,
    Count,
    block_text,
    message_tokens,
    role_of,
)
from langchain_taoctx.core.messages.injected import is_users
from langchain_taoctx.core.text.spans import GAP

_WHOLE_ARGUMENT_CHARS = 120  # paths, ids and short commands are never cut


@dataclass(frozen=True)
class Step:
    """A system message, a user message, or what the agent said with the results of its calls."""

    kind: str  # system, user or agent
    messages: list[BaseMessage]
    count: Count

    @cached_property
    def tokens(self) -> int:
        return sum(message_tokens(message, self.count) for message in self.messages)

    @cached_property
    def floor(self) -> int:
        """Its cost with all its text cut: images, reasoning and the calls themselves remain."""
        bare = (
            map_texts(message, lambda text: min(text, GAP, key=self.count))
            for message in self.messages
        )
        return sum(message_tokens(message, self.count) for message in bare)


def split_steps(messages: Sequence[BaseMessage], count: Count) -> list[Step]:
    """`messages` must already pair each call with its result."""
    steps: list[Step] = []
    for message in messages:
        role = role_of(message)
        if role == "tool" and steps:
            steps[-1].messages.append(message)
        else:
            is_own = role == "system" or is_users(message)
            steps.append(Step(role if is_own else "agent", [message], count))
    return steps


def map_texts(message: BaseMessage, change: Callable[[str], str]) -> BaseMessage:
    """A copy with `change` applied to each text block and each long string argument of a call."""

    def of_block(block: Block) -> Block:
        if isinstance(block, str):
            return change(block)
        return block if (text := block_text(block)) is None else {**block, "text": change(text)}

    def of_argument(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: of_argument(item) for key, item in value.items()}
        if isinstance(value, list):
            return [of_argument(item) for item in value]
        return (
            change(value)
            if isinstance(value, str) and len(value) > _WHOLE_ARGUMENT_CHARS
            else value
        )

    content = message.content
    update: dict[str, Any] = {
        "content": change(content) if isinstance(content, str) else [*map(of_block, content)]
    }
    if isinstance(message, AIMessage):
        update["tool_calls"] = [{**c, "args": of_argument(c["args"])} for c in message.tool_calls]
    return message.model_copy(update=update)


def texts_of(messages: Sequence[BaseMessage]) -> list[str]:
    """The texts that `map_texts` visits."""
    texts: list[str] = []

    def collect(text: str) -> str:
        texts.append(text)
        return text

    for message in messages:
        map_texts(message, collect)
    return texts
