"""Which memory a command means, and whose."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from langchain_taoctx import Memory, UsageError
from langchain_taoctx.core.memory import archive_of
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.settings import Settings
from langchain_taoctx.core.storage.connection import Embedded, connection_to
from langchain_taoctx.core.storage.turn_log import all_owners
from langgraph_taoctx.app.cli.terminal import note

_USERS_NAMED = 5


def location_of(arguments: Namespace) -> str:
    return str(Settings.load(location=arguments.memory).location)


def exists(location: str) -> bool:
    """Opening would create a folder. A server is taken to exist."""
    if isinstance(connection := connection_to(location), Embedded):
        try:
            connection.folder.require_database()
        except UsageError:
            return False
    return True


def existing_location(arguments: Namespace) -> str:
    if not exists(location := location_of(arguments)):
        raise UsageError(
            f"There is no memory in {connection_to(location).name}. "
            "Name one with --memory, or start one with `taoctx import`."
        )
    return location


@contextmanager
def reading(arguments: Namespace) -> Iterator[tuple[Memory, Scope]]:
    """The memory, and the part of it that the flags name. A lone user need not be named."""
    with Memory(existing_location(arguments)) as memory:
        thread = getattr(arguments, "thread", None)
        scope = Scope.of(arguments.user or _only_user(memory), thread, arguments.project)
        with archive_of(memory).history(scope.owner) as history:
            is_empty = not history.turns(scope)
        if is_empty:
            note(f"There are no turns of {describe_scope(scope)}. {_hint(memory, scope)}")
        yield memory, scope


def describe_scope(scope: Scope) -> str:
    names = {"user": scope.user_id, "project": scope.project, "thread": scope.thread_id}
    return ", ".join(f"{kind} {name!r}" for kind, name in names.items() if name)


def _hint(memory: Memory, scope: Scope) -> str:
    if projects := _projects(memory, scope):
        named = ", ".join(repr(project) if project else "(none)" for project in projects)
        is_wrong = scope.project not in projects
        return f"This user's projects: {named}." if is_wrong else "`taoctx stats` lists threads."
    return _list(_users(memory))


def _only_user(memory: Memory) -> str:
    if len(users := _users(memory)) != 1:
        raise UsageError(f"Give --user. {_list(users)}")
    return users[0]


def _list(users: list[str]) -> str:
    named = ", ".join(map(repr, sorted(users[:_USERS_NAMED])))
    more = " and more" if users[_USERS_NAMED:] else ""
    return f"This memory's users: {named}{more}." if users else "This memory has no users."


def _users(memory: Memory) -> list[str]:
    """The first few. Their ids are stored only with their messages."""
    owners = all_owners(archive_of(memory).database)
    users = (next((s.user_id for s in _scopes(memory, owner)), None) for owner in owners)
    return list(islice(filter(None, users), _USERS_NAMED + 1))


def _projects(memory: Memory, scope: Scope) -> list[str | None]:
    return [found.project for found in _scopes(memory, scope.owner)]


def _scopes(memory: Memory, owner: str) -> list[Scope]:
    """One for each project in which `owner` has turns."""
    with archive_of(memory).history(owner) as history, history.lock:
        history.catch_up()
        turns = {turn.project: turn for turn in history.ledger.turns.values() if not turn.forgotten}
        return [Scope(r.user_id, None, r.project) for r in history.records([*turns.values()])]
