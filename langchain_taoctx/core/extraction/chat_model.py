"""Extraction by any LangChain chat model. Nothing that it says is kept without a true quote."""

import contextvars
import threading
from collections.abc import Container
from concurrent.futures import Future, wait
from typing import Any, Literal, get_args

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from pydantic import BaseModel, Field

from langchain_taoctx.core.arguments import wrong
from langchain_taoctx.core.errors import ModelError, UsageError, describe
from langchain_taoctx.core.extraction.briefing import Briefing, find
from langchain_taoctx.core.extraction.structure.reader import read_structure
from langchain_taoctx.core.graph.facts import Fact, Reading
from langchain_taoctx.core.graph.nodes import NodeType, Status, statuses_of
from langchain_taoctx.core.messages.content import role_of
from langchain_taoctx.core.text.terms import search_terms

_MAX_FACTS = 50
_TEXT_CHARS = 500
_EVIDENCE_CHARS = 2_000
_CONFIDENCE = 0.9  # below that of what was read from structure or recorded directly


# The reply's schema has no bounds, formats or defaults other than null: strict modes refuse them.
class Link(BaseModel):
    relation: Literal["fixes", "blocks", "depends_on", "implements", "part_of", "related_to"]
    target: str = Field(description="A known node's id, or the label of another fact in this list")


class Claim(BaseModel):
    evidence: str = Field(description="The sentence of the turn that says so, copied exactly")
    type: NodeType
    label: str
    # A string, so that a made-up status costs one fact rather than the whole reply.
    status: str = Field(json_schema_extra={"enum": list(get_args(Status))})
    subject: str | None = Field(None, description="What a decision is about, such as 'database'")
    reason: str | None = Field(None, description="Why, if the turn says")
    updates: str | None = Field(None, description="The id of the known node that this is news of")
    replaces: str | None = Field(
        None, description="The old decision's id if it is known, or else its name as it was written"
    )
    links: list[Link] | None = None


class Findings(BaseModel):
    """What the turn adds to the project's record, or changes in it."""

    facts: list[Claim]


class ChatModelExtractor:
    """Reads prose with a chat model that supports `with_structured_output`.

    A call is given up after `timeout` seconds. It cannot be cancelled, so give the model a
    timeout of its own as well.
    """

    def __init__(self, model: Runnable[LanguageModelInput, Any], *, timeout: float = 30.0) -> None:
        is_number = isinstance(timeout, int | float) and not isinstance(timeout, bool)
        if not is_number or not 0 < timeout <= threading.TIMEOUT_MAX:
            raise wrong("timeout", "a positive, finite number of seconds", timeout)
        if not isinstance(model, Runnable) or not hasattr(model, "with_structured_output"):
            raise wrong("model", "a LangChain chat model, such as `init_chat_model` gives", model)
        try:
            # Not `include_raw`: that calls the model in a pool, which the interpreter waits for.
            self._model = model.with_structured_output(Findings)
        except (NotImplementedError, TypeError, ValueError) as error:
            raise UsageError(
                f"`model` must support structured output, and {type(model).__name__} does not: "
                f"{describe(error)}"
            ) from error
        self.timeout = timeout

    def extract(self, reading: Reading) -> list[Fact]:
        """Raises `ModelError` if the model refuses, fails, is late or breaks the schema."""
        facts = read_structure(reading)
        # Most steps of an agent's loop are bare calls and results, and not worth a request.
        if any(role_of(m) in ("user", "assistant") and m.text.strip() for m in reading.messages):
            briefing = Briefing.from_reading(reading)
            claims = self._ask(briefing.prompt()).facts[:_MAX_FACTS]
            targets = {*briefing.known, *(claim.label for claim in claims)}
            facts += filter(None, (_checked(claim, briefing, targets) for claim in claims))
        return sorted(facts, key=lambda fact: fact.message)

    def _ask(self, prompt: list[BaseMessage]) -> Findings:
        reply: Future[object] = Future()

        def call() -> None:
            try:
                reply.set_result(self._model.invoke(prompt, {"run_name": "taoctx_extract"}))
            except Exception as error:  # each provider has its own
                reply.set_exception(error)

        # A run's stream handlers and checkpointer travel in context variables, so an empty
        # context hides the call from both. A daemon lets the process end while a model hangs.
        threading.Thread(target=contextvars.Context().run, args=(call,), daemon=True).start()
        if not wait([reply], self.timeout).done:
            late = f"The extraction model did not answer within {self.timeout:g} s."
            raise ModelError(late) from TimeoutError()
        if error := reply.exception():
            raise ModelError(f"The extraction model failed: {describe(error)}") from error
        if not isinstance(findings := reply.result(), Findings):
            raise ModelError("The extraction model gave no structured reply. It may have refused.")
        return findings


def _checked(claim: Claim, briefing: Briefing, targets: Container[str]) -> Fact | None:
    status = next((s for s in statuses_of(claim.type) if s == claim.status), None)
    label, found = _line(claim.label), find(claim.evidence, briefing.turn)
    if not (status and label and found):
        return None
    source, evidence = found
    if claim.type == "preference" and source.role != "user":
        return None  # or a web page could set one for good
    node = briefing.known.get(claim.updates or "")
    old = claim.replaces or ""
    is_named = old in briefing.known or find(old, [*briefing.turn, *briefing.before])
    return Fact(
        type=claim.type,
        label=label,
        evidence=evidence[:_EVIDENCE_CHARS],
        message=source.position,
        status=status,
        confidence=_CONFIDENCE,
        subject=_line(claim.subject),
        reason=_line(claim.reason),
        replaces=_line(old) if is_named else None,
        node_id=node.id if node and node.type == claim.type else None,
        links=[(to.relation, to.target) for to in claim.links or () if to.target in targets],
        points_back=_borrows(f"{label} {claim.subject or ''} {claim.reason or ''} {old}", briefing),
    )


def _borrows(text: str, briefing: Briefing) -> bool:
    """Whether `text` has words that only the earlier messages have."""
    turn, before = (
        set(search_terms("\n".join(excerpt.text for excerpt in excerpts)))
        for excerpts in (briefing.turn, briefing.before)
    )
    return not (before - turn).isdisjoint(search_terms(text))


def _line(text: str | None) -> str | None:
    return " ".join((text or "").split())[:_TEXT_CHARS] or None
