"""Making tool calls and results pair up as providers require."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from langchain_taoctx.core.hashing import fingerprint
from langchain_taoctx.core.messages.content import calls_of, is_call_block, speaker_of, text_of
from langchain_taoctx.core.messages.injected import EARLIER

NO_RESULT = "No result: this call was interrupted."


def pair_tool_calls(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Each call has an id of its own and is followed by one result. Valid input is unchanged.

    A call without a result gets one that says so, and a result without a call becomes a note.
    """
    groups: list[list[BaseMessage]] = []
    unanswered: dict[str | None, deque[tuple[list[BaseMessage], str]]] = defaultdict(deque)
    used: set[str] = set()
    for message in messages:
        if isinstance(message, ToolMessage):
            if waiting := unanswered[message.tool_call_id]:
                group, answers = waiting.popleft()
                same = answers == message.tool_call_id
                group.append(
                    message if same else message.model_copy(update={"tool_call_id": answers})
                )
            else:
                groups.append([EARLIER.message(f"{speaker_of(message)}: {text_of(message)}")])
            continue
        given = [call["id"] for call in calls_of(message)]
        unique = [_unused(call_id, used) for call_id in given]
        changed = isinstance(message, AIMessage) and unique != given
        groups.append([_renamed(message, unique) if changed else message])
        for call_id in given:
            unanswered[call_id].clear()  # a result answers the latest call with its id
        for call_id, new_id in zip(given, unique, strict=True):
            unanswered[call_id].append((groups[-1], new_id))
    return [message for group in groups for message in [*group, *_missing_results(group)]]


def _unused(call_id: str | None, used: set[str]) -> str:
    while not call_id or call_id in used:
        call_id = fingerprint(call_id, len(used))[:9]  # nine letters or digits suit every provider
    used.add(call_id)
    return call_id


def _renamed(message: Any, ids: Sequence[str]) -> AIMessage:
    calls = [{**call, "id": new} for call, new in zip(calls_of(message), ids, strict=True)]
    renames: dict[str | None, deque[str]] = defaultdict(deque)
    for call, new in zip(calls_of(message), ids, strict=True):
        renames[call["id"]].append(new)

    def rename(block: Mapping[str, Any]) -> dict[str, Any]:
        key = "call_id" if "call_id" in block else "id"
        waiting = renames[block.get(key)]
        return {**block, key: waiting.popleft()} if waiting else dict(block)

    content = message.content
    if isinstance(content, list):
        content = [rename(block) if is_call_block(block) else block for block in content]
    valid = len(message.tool_calls)
    renamed: AIMessage = message.model_copy(
        update={
            "content": content,
            "tool_calls": calls[:valid],
            "invalid_tool_calls": calls[valid:],
        }
    )
    return renamed


def _missing_results(group: Sequence[BaseMessage]) -> list[ToolMessage]:
    answered = {message.tool_call_id for message in group if isinstance(message, ToolMessage)}
    return [
        ToolMessage(NO_RESULT, tool_call_id=call["id"], status="error")
        for call in calls_of(group[0])
        if call["id"] not in answered
    ]
