"""Which requests the proxy's cache may answer, and when an answer has gone stale."""

import json
from dataclasses import dataclass

from langchain_taoctx import Memory, Report
from langchain_taoctx.core.hashing import fingerprint
from langchain_taoctx.core.memory import archive_of
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.text.gist import gist
from langchain_taoctx.reply_cache import Question, Replies
from langgraph_taoctx.app.proxy.responses import Json

_TRANSPORT = ("stream", "stream_options")
_BEYOND_TEXT = ("logprobs", "audio", "web_search_options")  # only a reply's text is kept


@dataclass(frozen=True)
class Answer:
    text: str
    as_of: int  # the length of its owner's log before the recall that it rests on


def is_cacheable(body: Json) -> bool:
    *earlier, last = body["messages"]
    return (
        last["role"] == "user"
        and isinstance(last.get("content"), str)
        and body.get("n") in (None, 1)
        and all(body.get(option) in (None, False) for option in _BEYOND_TEXT)
        and not any(message["role"] in ("tool", "function") for message in earlier)
    )


class Slot:
    """One request's place in the cache. Make it before the recall, which a `forget` may overtake.

    The recalled block cannot be part of the key: asking stores a turn, which asking again recalls.
    """

    def __init__(self, memory: Memory, cache: Replies[Answer], scope: Scope, body: Json) -> None:
        self._archive, self._cache = archive_of(memory), cache
        *earlier, last = body["messages"]
        rest = {key: value for key, value in body.items() if key not in _TRANSPORT}
        rest["messages"] = [*earlier, {**last, "content": None}]
        context = fingerprint(json.dumps(rest, sort_keys=True), cache.erasures(scope))
        self._question = Question(scope, last["content"], context)
        with self._archive.history(scope.owner) as history:
            self._as_of = history.ledger.length

    def get(self, report: Report) -> str | None:
        answer = self._cache.get(self._question)
        return answer.text if answer and not self._has_learnt(answer.as_of, report) else None

    def put(self, choice: Json) -> None:
        """Only a whole answer is kept, and none with a tool call."""
        text, calls = choice["message"].get("content"), choice["message"].get("tool_calls")
        if choice.get("finish_reason") == "stop" and text and isinstance(text, str) and not calls:
            self._cache.put(self._question, Answer(text, self._as_of))

    def _has_learnt(self, since: int, report: Report) -> bool:
        """Whether a fact, or a turn that is now recalled, is new and not this very question's."""
        recalled = {candidate.turn_id for candidate in report.candidates if candidate.kept_tokens}
        with self._archive.history(self._question.scope.owner) as history, history.lock:
            ledger = history.ledger
            stated = {batch.turn for batch in ledger.batches.values() if batch.entry >= since}
            if None in stated:  # a decision that was recorded directly
                return True
            changed = (ledger.live.get(key) for entry, key in ledger.changes if entry >= since)
            turns = stated | {turn for turn in changed if turn and turn.id in recalled}
            records = history.records([*filter(None, turns)])
        asked = gist(self._question.text)
        return any(gist(record.messages[0].text) != asked for record in records)
