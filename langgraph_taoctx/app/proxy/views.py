"""Reading a memory over HTTP: the JSON routes, and what only the dashboard asks for."""

from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from langchain_taoctx import Graph, Memory, UsageError
from langchain_taoctx.core.arguments import check_name, wrong
from langchain_taoctx.core.memory import archive_of
from langchain_taoctx.core.messages.content import speaker_of, text_of
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.storage.turn_log import TurnLog, all_owners
from langgraph_taoctx.app.pages.graph import graph_page
from langgraph_taoctx.app.proxy.access import Caller
from langgraph_taoctx.app.proxy.meter import Meter
from langgraph_taoctx.app.proxy.responses import JsonResponse
from langgraph_taoctx.app.summaries import graph_json, stats, steps_json

_SHOWN_TURNS, _SHOWN_CHARS = 20, 2_000


@dataclass(frozen=True)
class Views:
    """Each of them blocks."""

    memory: Memory
    meter: Meter

    def resume(self, request: Request, caller: Caller) -> Response:
        budget = request.query_params.get("max_tokens", "400")
        if not (budget.isdecimal() and len(budget) < 10):
            raise wrong("max_tokens", "a whole number", budget)
        return JsonResponse({"resume": self._graph(request, caller).resume(int(budget))})

    def why(self, request: Request, caller: Caller) -> Response:
        steps = self._graph(request, caller).why(_required(request, "query"))
        return JsonResponse({"steps": steps_json(steps)})

    def graph(self, request: Request, caller: Caller) -> Response:
        return JsonResponse(graph_json(self._graph(request, caller)))

    def stats(self, request: Request, caller: Caller) -> Response:
        user_id = _user(request, caller)
        stored = stats(self.memory, user_id, _project(request))
        return JsonResponse({**stored, "usage": self.meter.usage(Scope(user_id))})

    def preferences(self, request: Request, caller: Caller) -> Response:
        found = self.memory.preferences(user_id=_user(request, caller))
        listed = [{**vars(preference), "at": preference.at.isoformat()} for preference in found]
        return JsonResponse({"preferences": listed})

    def forget_preference(self, request: Request, caller: Caller) -> Response:
        self.memory.forget_preference(request.path_params["id"], user_id=_user(request, caller))
        return Response(status_code=204)

    def users(self, request: Request, caller: Caller) -> Response:
        """Owners are stored as hashes, so each name is read from one of its messages."""
        database = archive_of(self.memory).database
        logs = (TurnLog(database, owner) for owner in all_owners(database))
        stored = (body.user_id for log in logs for body in log.bodies(log.body_ids()[:1]).values())
        names = (caller.name_for(user_id) for user_id in stored if user_id)
        return JsonResponse({"users": sorted(filter(None, names))})

    def thread(self, request: Request, caller: Caller) -> Response:
        """The latest turns of a thread, with long messages cut."""
        user_id, thread_id = _user(request, caller), _required(request, "thread")
        turns = self.memory.turns(user_id=user_id, thread_id=thread_id)
        messages = [
            {"speaker": speaker_of(message), "text": _cut(text_of(message))}
            for turn in turns[-_SHOWN_TURNS:]
            for message in turn.messages
        ]
        return JsonResponse({"earlier": len(turns[:-_SHOWN_TURNS]), "messages": messages})

    def graph_page(self, request: Request, caller: Caller) -> Response:
        """As text, so that it runs only in the dashboard's sandbox and never as this origin."""
        page = graph_page(self._graph(request, caller), _required(request, "user"))
        return PlainTextResponse(page.encode(errors="replace"))

    def _graph(self, request: Request, caller: Caller) -> Graph:
        return self.memory.graph(user_id=_user(request, caller), project=_project(request))


def _user(request: Request, caller: Caller) -> str:
    user_id = caller.scope(Scope(_required(request, "user"))).user_id
    assert user_id is not None
    return user_id


def _project(request: Request) -> str | None:
    return check_name("project", request.query_params.get("project"))


def _required(request: Request, name: str) -> str:
    if not (value := request.query_params.get(name)):
        raise UsageError(f"Give `{name}` in the query string.")
    return value


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARS else f"{text[:_SHOWN_CHARS]} […]"
