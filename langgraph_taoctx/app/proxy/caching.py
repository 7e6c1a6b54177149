"""Which requests and replies the proxy's cache takes."""

import json

from langchain_taoctx import Memory, Report
from langchain_taoctx.core.hashing import fingerprint
from langchain_taoctx.core.memory import archive_of
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.text.gist import gist
from langchain_taoctx.reply_cache import Question
from langgraph_taoctx.app.proxy.responses import Json

_TRANSPORT = ("stream", "stream_options")
_BEYOND_TEXT = ("logprobs", "audio", "web_search_options")  # only a reply's text is kept


def question_of(
    memory: Memory, scope: Scope, body: Json, report: Report, erasures: int
) -> Question | None:
    """What `body` asks, if a cache may answer it.

    With `erasures` in its context, a reply to a recall that a `forget` overtook is never found.
    """
    *earlier, last = body["messages"]
    if (
        report.degraded
        or last["role"] != "user"
        or not isinstance(last.get("content"), str)
        or body.get("n") not in (None, 1)
        or any(body.get(option) not in (None, False) for option in _BEYOND_TEXT)
        or any(message["role"] in ("tool", "function") for message in earlier)
    ):
        return None
    rest = {key: value for key, value in body.items() if key not in _TRANSPORT}
    rest["messages"] = [*earlier, {**last, "content": None}]
    known = _known(memory, scope, last["content"], report)
    context = fingerprint(json.dumps(rest, sort_keys=True), erasures, *known)
    return Question(scope, last["content"], context)


def answer_of(choice: Json) -> str | None:
    """The text of a choice that is a whole answer, with no tool call."""
    message = choice["message"]
    is_whole = choice.get("finish_reason") == "stop" and not message.get("tool_calls")
    return text if is_whole and isinstance(text := message.get("content"), str) else None


def _known(memory: Memory, scope: Scope, question: str, report: Report) -> list[str]:
    """The ids of the recalled messages and of all facts, less those of this very question.

    Asking stores a turn, which asking again recalls. If that counted, nothing would ever hit.
    """
    recalled = [candidate.turn_id for candidate in report.candidates if candidate.kept_tokens]
    with archive_of(memory).history(scope.owner) as history, history.lock:
        history.catch_up()
        ledger, asked = history.ledger, gist(question)
        records = history.records([ledger.turns[key] for key in recalled])
        echoes = {turn.id for turn in records if gist(turn.messages[0].text) == asked}
        said = [m for key in recalled if key not in echoes for m in ledger.turns[key].message_ids]
        facts = [b.id for b in ledger.batches.values() if not (b.turn and b.turn.id in echoes)]
    return sorted([*said, *facts])
