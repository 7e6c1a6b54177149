"""What a message says, who says it, and what it costs in a prompt."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    FunctionMessage,
    InvalidToolCall,
    ToolCall,
    ToolMessage,
)
from langchain_core.utils.function_calling import convert_to_openai_tool

from langchain_taoctx.core.arguments import wrong
from langchain_taoctx.core.errors import UsageError, describe
from langchain_taoctx.core.hashing import fingerprint
from langchain_taoctx.core.text.gaps import REFERENCE_CHARS

Count = Callable[[str], int]
Block = str | dict[str, Any]

# In the `response_metadata` of a shortened copy, so that saving it cannot replace the original.
SOURCE_DIGEST = "taoctx_source"

MESSAGE_TOKENS = 4  # the role and the delimiters of a chat template
CALL_TOKENS = 8
REPLY_TOKENS = 3  # the opening of the reply, once a prompt
MEDIA_TOKENS = 800  # an image, a sound or a file: its bytes say little about its cost
_MEDIA = frozenset(
    {"image", "image_url", "input_image", "audio", "input_audio", "video", "media"}
    | {"file", "input_file", "document"}
)
_OPAQUE_KEYS = frozenset({"signature", "encrypted_content", "data", "extras", "cache_control"})
_NOT_A_NAME = re.compile(r"[^\w.@'-]+")
_CALL_BLOCKS = frozenset({"tool_use", "tool_call", "function_call"})  # copies of `tool_calls`


def role_of(message: BaseMessage) -> str:
    """`user`, `assistant`, `tool` or `system`."""
    if isinstance(message, ToolMessage | FunctionMessage):
        return "tool"
    return {"ai": "assistant", "system": "system"}.get(message.type, "user")


def speaker_of(message: BaseMessage) -> str:
    """The role, or the name where there is one, safe to stand before a colon."""
    role = role_of(message)
    name = _NOT_A_NAME.sub(" ", (message.name or "")[:40]).strip()
    if role == "tool":
        return f"tool {name}".strip()
    if name.lower() in ("", "user", "assistant", "tool", "system"):
        return role
    return name


def blocks_of(message: BaseMessage) -> Sequence[Block]:
    return [message.content] if isinstance(message.content, str) else message.content


def block_text(block: Block) -> str | None:
    """The text of a plain text block, and `None` for every other kind."""
    if isinstance(block, str):
        return block
    text = block.get("text") if block.get("type") in ("text", "input_text", "output_text") else None
    return text if isinstance(text, str) else None


def is_call_block(block: Block) -> bool:
    return isinstance(block, dict) and block.get("type") in _CALL_BLOCKS


def calls_of(message: BaseMessage) -> list[ToolCall | InvalidToolCall]:
    """Invalid calls are sent to providers too, and need a result like any other."""
    if not isinstance(message, AIMessage):
        return []
    return [*message.tool_calls, *message.invalid_tool_calls]


def call_text(call: ToolCall | InvalidToolCall) -> str:
    arguments = call["args"]
    if isinstance(arguments, dict):
        pairs = sorted(arguments.items(), key=lambda pair: str(pair[0]))
        arguments = ", ".join(f"{k}={v if isinstance(v, str) else _json(v)}" for k, v in pairs)
    return f"{call['name']}({arguments or ''})"


def text_of(message: BaseMessage) -> str:
    """The text that is indexed and quoted: text blocks, then one line for each tool call.

    Stored passages and fingerprints point into it, so it is part of the storage format.
    """
    texts = [text for block in blocks_of(message) if (text := block_text(block))]
    return "\n".join([*texts, *map(call_text, calls_of(message))])


def digest_of(message: BaseMessage) -> str:
    """A hash of what a message says, blind to what clients drop when they send a history back."""
    role, details = role_of(message), [call["id"] for call in calls_of(message)]
    if isinstance(message, ToolMessage):
        details = [message.tool_call_id]
    elif role == "user":
        details = [message.name, *(_json(b) for b in blocks_of(message) if block_text(b) is None)]
    return fingerprint(role, text_of(message).strip(), *details, size=8)


def reference_of(message: BaseMessage) -> str:
    """The short name by which `expand` finds a message, stored or still in the thread."""
    return (message.response_metadata.get(SOURCE_DIGEST) or digest_of(message))[:REFERENCE_CHARS]


def message_tokens(message: BaseMessage, count: Count) -> int:
    tokens = MESSAGE_TOKENS + count(message.name or "")
    tokens += sum(_block_tokens(block, count) for block in blocks_of(message))
    for call in calls_of(message):
        tokens += CALL_TOKENS + count(call["name"] or "") + count(_json(call["args"]))
    return tokens


def prompt_tokens(messages: Iterable[BaseMessage], count: Count) -> int:
    return REPLY_TOKENS + sum(message_tokens(message, count) for message in messages)


def tool_schemas(tools: Sequence[Any] | None) -> list[str]:
    """`tools` as the JSON that they add to a prompt."""
    if tools is not None and not isinstance(tools, list | tuple):
        raise wrong("tools", "a list of tools or schemas", tools)
    try:
        schemas = [
            tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in tools or ()
        ]
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"`tools` must be a list of tools or schemas: {describe(error)}"
        ) from error
    return [_json(schema) for schema in schemas]


def _block_tokens(block: Block, count: Count) -> int:
    if isinstance(block, str):
        return count(block)
    if (text := block_text(block)) is not None:
        return count(text) + 1
    if block.get("type") in _MEDIA:
        source = block.get("source")
        is_text = isinstance(source, dict) and source.get("type") in ("text", "content")
        return count(_json(source)) if is_text else MEDIA_TOKENS
    if is_call_block(block):
        return 0
    return count(_json({key: value for key, value in block.items() if key not in _OPAQUE_KEYS}))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
