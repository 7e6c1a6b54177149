"""`Memory`: the facade over storage and the stages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime
from enum import Enum
from pathlib import Path
from typing import Any, get_args

from langchain_taoctx.core.arguments import (
    Name,
    check_count,
    check_name,
    check_text,
    check_time,
    wrong,
)
from langchain_taoctx.core.briefing import preference_line
from langchain_taoctx.core.closing import Closing
from langchain_taoctx.core.compression.beaver import Beaver
from langchain_taoctx.core.evidence import Query
from langchain_taoctx.core.graph.wording import Domain
from langchain_taoctx.core.history.archive import Archive
from langchain_taoctx.core.history.embedding import VectorSpace
from langchain_taoctx.core.history.ledger import Batch, Turn
from langchain_taoctx.core.messages.content import tool_schemas
from langchain_taoctx.core.messages.inputs import Messages, read_messages
from langchain_taoctx.core.models.device import check_device
from langchain_taoctx.core.models.files import check_model
from langchain_taoctx.core.options import Options
from langchain_taoctx.core.pipeline import Pipeline
from langchain_taoctx.core.records import Hit, Preference, TurnRecord
from langchain_taoctx.core.report import Prepared
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.search import search_turns
from langchain_taoctx.core.settings import Settings
from langchain_taoctx.core.storage.connection import Location
from langchain_taoctx.core.storage.database import Database
from langchain_taoctx.core.text.counting import check_counter
from langchain_taoctx.core.threads import async_twin
from langchain_taoctx.core.user_graph import Graph


class _Any(Enum):
    ANY = "any"


ANY = _Any.ANY


class Memory(Closing):
    """What an agent remembers, across threads. One instance serves all users and threads.

        with Memory("./memory") as memory:
            memory.add(monday, user_id="ada", thread_id="monday")
            prepared = memory.prepare("Which database?", user_id="ada", thread_id="friday")
            model.invoke(prepared.messages)

    Args:
        location: A folder, a Chroma server's URL or a Chroma client. The default is `.taoctx`.
        token_counter: A `str -> int` function to count tokens with, in place of tiktoken.
        reembed: Compute all stored vectors again with this memory's `embedder`.
        **settings: Any setting, such as `profile`, `memory_tokens`, `device` or `embedder`.
    """

    def __init__(
        self,
        location: Location | None = None,
        *,
        token_counter: Callable[[str], int] | None = None,
        reembed: bool = False,
        **settings: Any,
    ) -> None:
        self.settings = Settings.load(**settings)
        counter, device = check_counter(token_counter), check_device(self.settings.device)
        beaver = Beaver(check_model("compressor_model", self.settings.compressor_model), device)
        embedder = self.settings.embedder
        if isinstance(embedder, str | Path):
            embedder = check_model("embedder", embedder)
        database = Database(self.settings.location if location is None else location)
        try:
            space = VectorSpace(database, embedder, device)
            if reembed:
                space.reembed()
            space.check_early()
        except BaseException:
            database.close()
            raise
        self._archive = Archive(database, space, self.settings.cache_mb * 2**20)
        self._pipeline = Pipeline(self._archive, self.settings, beaver, counter)

    def add(
        self,
        messages: Messages,
        *,
        user_id: Name | None = None,
        thread_id: Name | None = None,
        project: Name | None = None,
        at: datetime | None = None,
        append: bool = False,
    ) -> list[str]:
        """Record what is new in `messages`, and return the ids of the turns that changed.

        A retry, a longer history and a trimmed window add only what the thread lacks, unless
        `append` forces new turns. System messages and our own injected text are not stored.
        The graph is updated too; if that fails, it warns and the turns are kept.
        """
        scope, when = Scope.of(user_id, thread_id, project), check_time("at", at)
        if not isinstance(append, bool):
            raise wrong("append", "True or False", append)
        with self._archive.history(scope.owner) as history:
            changed = history.add(read_messages(messages), scope, when, append=append)
        self._pipeline.extract(scope, strict=self.settings.strict, live=at is None)
        return changed

    def prepare(
        self,
        messages: Messages,
        *,
        user_id: Name | None = None,
        thread_id: Name | None = None,
        project: Name | None = None,
        memory_tokens: int | None = None,
        max_prompt_tokens: int | None = None,
        tools: Sequence[Any] | None = None,
        reserve_tokens: int | None = None,
        profile: str | None = None,
        now: datetime | None = None,
        strict: bool | None = None,
    ) -> Prepared:
        """The messages to send: `messages` with what they call for recalled, within the budgets.

        It only reads. `tools` and `reserve_tokens` come off `max_prompt_tokens`, and `now`
        anchors words like "last week". If recall fails, it warns and goes on, unless `strict`.
        """
        options = Options(memory_tokens, max_prompt_tokens, reserve_tokens, profile, strict)
        scope = Scope.of(user_id, thread_id, project)
        options = self._pipeline.with_tools(options, tool_schemas(tools))
        request = self._pipeline.request(read_messages(messages), scope, options, now)
        return self._pipeline.prepare(request)

    def search(
        self,
        query: str,
        *,
        user_id: Name | None = None,
        thread_id: Name | None = None,
        project: Name | None = None,
        k: int = 5,
        now: datetime | None = None,
    ) -> list[Hit]:
        """The `k` turns that bear most on `query`, best first. `thread_id` narrows the search."""
        asked = Query(check_text("query", query), check_time("now", now))
        scope = Scope.of(user_id, thread_id, project)
        return search_turns(self._archive, scope, asked, check_count("k", k, 1))

    def turns(
        self,
        *,
        user_id: Name | None = None,
        thread_id: Name | None = None,
        project: Name | None = None,
    ) -> list[TurnRecord]:
        """The stored turns of a user, or of one thread, oldest first."""
        scope = Scope.of(user_id, thread_id, project)
        with self._archive.history(scope.owner) as history:
            return history.records(history.turns(scope))

    def graph(
        self,
        *,
        user_id: Name | None = None,
        thread_id: Name | None = None,
        project: Name | None = None,
        as_of: datetime | None = None,
        domain: Domain | None = None,
    ) -> Graph:
        """A user's decisions, tasks, errors and files, now or `as_of` a time. It does not block.

        `thread_id` narrows it to what one thread spoke of, and `domain` words the resume.
        """
        if domain not in (None, *get_args(Domain)):
            raise wrong("domain", f"one of {', '.join(get_args(Domain))}", domain)
        scope, pipeline = Scope.of(user_id, thread_id, project), self._pipeline
        when = None if as_of is None else check_time("as_of", as_of)
        wording = domain or self.settings.domain
        return Graph(
            self._archive, scope, when, wording, pipeline.beaver, lambda t: pipeline.count(t)
        )

    def preferences(self, *, user_id: Name) -> list[Preference]:
        """A user's standing wishes. They are learnt and injected only with `preferences=True`."""
        nodes = self.graph(user_id=user_id).nodes("preference", "active")
        return [Preference(n.id, preference_line(n), n.updated_at, n.turn_id) for n in nodes]

    def forget_preference(self, preference_id: str, *, user_id: Name) -> None:
        """Stop injecting one preference. The turn that stated it stays."""
        if all(known.id != preference_id for known in self.preferences(user_id=user_id)):
            raise wrong("preference_id", "the id of one of this user's preferences", preference_id)
        self.graph(user_id=user_id).invalidate(preference_id)

    def forget(
        self,
        *,
        user_id: Name | _Any = ANY,
        thread_id: Name | _Any = ANY,
        turn_id: str | _Any = ANY,
        project: Name | _Any = ANY,
    ) -> int:
        """Forget a user's turns, or those of one project, thread or turn, and say how many.

        Without `user_id`, it forgets a thread that had no user. Sending the same history again
        does not bring a forgotten turn back.
        """
        given = {"user_id": user_id, "thread_id": thread_id, "turn_id": turn_id, "project": project}
        names = {key: check_name(key, value) for key, value in given.items() if value is not ANY}
        for key, name in names.items():
            if name is None:  # more likely a missing value than a wish to forget everything
                raise wrong(key, "an id, or left out", given[key])
        scope = Scope(names.get("user_id"), names.get("thread_id"), names.get("project"))

        def chosen(turn: Turn | Batch) -> bool:
            return (
                (thread_id is ANY or turn.thread == scope.thread_key)
                and (project is ANY or turn.project == scope.project_key)
                and (turn_id is ANY or turn.id == names["turn_id"])
            )

        with self._archive.history(scope.owner) as history:
            forgotten = history.forget(chosen)
            is_unread = any(list(history.ledger.unread.values()))
        if forgotten and is_unread:  # a turn that took words from a forgotten one is read again
            self._pipeline.extraction.run(scope.owner)
        return forgotten

    def close(self) -> None:
        """Finish extracting, and let go of the database. It also happens when Python exits."""
        self._pipeline.extraction.close()
        self._archive.close()

    aadd = async_twin(add)
    aprepare = async_twin(prepare)
    asearch = async_twin(search)
    aturns = async_twin(turns)
    aforget = async_twin(forget)
    agraph = async_twin(graph)
    apreferences = async_twin(preferences)
    aforget_preference = async_twin(forget_preference)

    def __repr__(self) -> str:
        return f"Memory({self._archive.database.name!r})"


def archive_of(memory: Memory) -> Archive:
    """The database and histories, for our own store and checkpointer. Not a public interface."""
    return memory._archive


def pipeline_of(memory: Memory) -> Pipeline:
    """The stages one by one, for our own nodes and wrappers. Not a public interface."""
    if not isinstance(memory, Memory):
        raise wrong("memory", "a Memory", memory)
    return memory._pipeline
