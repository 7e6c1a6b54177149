"""Answering a repeated question without calling the model."""

import copy
import json
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from cachetools import LRUCache, TTLCache
from langchain_core.caches import BaseCache
from langchain_core.outputs import ChatGeneration, Generation
from langchain_core.runnables import ensure_config

from langchain_taoctx.core.arguments import Name, check_count, check_name, wrong
from langchain_taoctx.core.errors import TaoctxError, describe, warn
from langchain_taoctx.core.hashing import fingerprint
from langchain_taoctx.core.memory import Memory, pipeline_of
from langchain_taoctx.core.messages.content import calls_of
from langchain_taoctx.core.runs import Run
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.text.gist import gist

MIN_COSINE = 0.8
R = TypeVar("R")


@dataclass(frozen=True)
class Question:
    scope: Scope
    text: str
    context: str  # all else that the reply depends on: the model, its options, the other messages

    @property
    def key(self) -> tuple[str, str]:
        return self.scope.owner, fingerprint(self.scope.project, self.context, gist(self.text))


@dataclass(frozen=True)
class _Entry(Generic[R]):
    question: str
    reply: R
    erasures: int


class Replies(Generic[R]):
    """Replies of any kind, held in this process. It is behind `SemanticCache` and the proxy.

    Two questions match if they have one gist and their embeddings agree. An entry holds only
    while its owner's memory has forgotten nothing more, in this process or in another.
    """

    def __init__(
        self,
        memory: Memory,
        ttl: float,
        max_entries: int = 1_000,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if isinstance(ttl, bool) or not isinstance(ttl, int | float) or not ttl > 0:
            raise wrong("ttl", "a number of seconds above 0", ttl)
        size = check_count("max_entries", max_entries, 1)
        self._archive = pipeline_of(memory).archive
        self._entries: TTLCache[tuple[str, str], _Entry[R]] = TTLCache(size, ttl, clock)
        self._missed: LRUCache[tuple[str, str], int] = LRUCache(max(size, 1_000))
        self._lock = threading.Lock()

    def get(self, question: Question) -> R | None:
        key = question.key
        try:
            erasures = self.erasures(question.scope)
            with self._lock:
                entry = self._entries.get(key)
            if entry and entry.erasures != erasures:
                self.clear(question.scope)
            elif entry and self._agree(entry.question, question.text):
                return copy.deepcopy(entry.reply)
        except TaoctxError as error:
            warn(f"The reply cache failed, and the model is asked. {describe(error)}")
            return None
        with self._lock:
            self._missed.setdefault(key, erasures)
        return None

    def put(self, question: Question, reply: R) -> None:
        key = question.key
        try:
            erasures = self.erasures(question.scope)
        except TaoctxError as error:
            return warn(f"The reply was not cached. {describe(error)}")
        with self._lock:
            if self._missed.pop(key, erasures) == erasures:  # no `forget` while the model wrote
                self._entries[key] = _Entry(question.text, copy.deepcopy(reply), erasures)

    def clear(self, scope: Scope | None = None) -> None:
        with self._lock:
            for key in list(self._entries):
                if scope is None or key[0] == scope.owner:
                    self._entries.pop(key, None)

    def erasures(self, scope: Scope) -> int:
        """A count that grows whenever the owner's memory forgets."""
        with self._archive.history(scope.owner) as history, history.lock:
            history.catch_up()
            ledger = history.ledger
            return sum(turn.forgotten for turn in ledger.turns.values()) + len(ledger.dropped)

    def _agree(self, one: str, other: str) -> bool:
        if one == other:
            return True
        vectors = self._archive.space.embedder.documents([one, other])
        return float(vectors[0] @ vectors[1]) >= MIN_COSINE


class SemanticCache(BaseCache):
    """Gives a user the model's earlier reply when they ask the same again, in other words too.

        model = ChatOpenAI(model=name, cache=SemanticCache(memory, ttl=600))
        ContextRunnable(memory).wrap(model).invoke(question, {"configurable": {"user_id": "ada"}})

    The model, its options and the rest of the prompt must be identical. Tool calls are never
    cached, and forgetting any of a user's turns discards all of that user's replies.

    Args:
        memory: Its embedder compares questions, and its `forget` reaches the cache.
        ttl: For how many seconds a reply is given again.
        max_entries: How many replies are held, for all users together.
        user_id: The user of calls whose chain or graph names none. LangChain shows a cache no
            config of a bare `model.invoke`. With no user and no thread, nothing is cached.
    """

    def __init__(
        self,
        memory: Memory,
        *,
        ttl: float = 3_600,
        max_entries: int = 1_000,
        user_id: Name | None = None,
    ) -> None:
        self._replies: Replies[list[Generation]] = Replies(memory, ttl, max_entries)
        self._user_id = check_name("user_id", user_id)

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        question = self._question(prompt, llm_string)
        return self._replies.get(question) if question else None

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        question = self._question(prompt, llm_string)
        if question and return_val and all(map(_is_plain_answer, return_val)):
            self._replies.put(question, [*map(_without_id, return_val)])

    def clear(self, *, user_id: Name | None = None, **kwargs: Any) -> None:
        """Discard the replies of one user, or of all."""
        self._replies.clear(None if user_id is None else Scope.of(user_id))

    def _question(self, prompt: str, llm_string: str) -> Question | None:
        scope = Run.of(ensure_config()).scope
        scope = Scope(scope.user_id or self._user_id, scope.thread_id, scope.project)
        if not scope.has_memory:
            return None
        try:  # a chat model's prompt is its messages as JSON
            messages = json.loads(prompt)
            kinds = [message["kwargs"]["type"] for message in messages]
            text = messages[-1]["kwargs"].pop("content")
        except (ValueError, LookupError, TypeError, RecursionError):
            return Question(scope, prompt, llm_string)
        if kinds[-1] != "human" or {"tool", "function"} & set(kinds) or not isinstance(text, str):
            return None
        return Question(scope, text, fingerprint(llm_string, json.dumps(messages)))


def _is_plain_answer(generation: Generation) -> bool:
    if isinstance(generation, ChatGeneration):
        message = generation.message
        if calls_of(message) or {"tool_calls", "function_call"} & message.additional_kwargs.keys():
            return False
    return bool(generation.text)


def _without_id(generation: Generation) -> Generation:
    """In a graph's state, a message whose id is known would replace the earlier one."""
    if not isinstance(generation, ChatGeneration):
        return generation
    message = generation.message.model_copy(update={"id": None})
    return generation.model_copy(update={"message": message})
