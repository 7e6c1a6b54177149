"""One request to a model: its messages, whose they are, and how its budget divides."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from langchain_core.messages import BaseMessage

from langchain_taoctx.core.compaction.plan import Plan, plan_compaction, whole_from
from langchain_taoctx.core.compaction.steps import Step, split_steps
from langchain_taoctx.core.errors import BudgetError
from langchain_taoctx.core.evidence import Query
from langchain_taoctx.core.hashing import fingerprint
from langchain_taoctx.core.history.marks import Mark, mark_of, split_turns
from langchain_taoctx.core.messages.content import REPLY_TOKENS, calls_of, prompt_tokens, text_of
from langchain_taoctx.core.messages.injected import (
    MEMORY,
    ask_for_brevity,
    is_users,
    strip_injected,
)
from langchain_taoctx.core.messages.pairing import pair_tool_calls
from langchain_taoctx.core.report import Report
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.settings import Settings
from langchain_taoctx.core.text.counting import TokenCounter
from langchain_taoctx.core.text.question import question_of
from langchain_taoctx.core.text.terms import names_a_subject

MEMORY_SHARE = 0.4  # of what the system prompt and the question leave, when the prompt is full
_QUERY_CHARS = 1_500


class Request:
    """All that concerns recall is worked out as of the turn's start, the latest user message, so
    that it stays the same through the turn's tool calls."""

    def __init__(
        self,
        messages: Sequence[BaseMessage],
        scope: Scope,
        settings: Settings,
        now: datetime,
        reserved: int,
        count: TokenCounter,
    ) -> None:
        self.given = strip_injected(messages, (MEMORY,))
        self.scope, self.settings, self.now, self.count = scope, settings, now, count
        sent = ask_for_brevity(self.given) if settings.brief_answers else self.given
        self.steps = split_steps(pair_tool_calls(sent), count)
        asked = [n for n, step in enumerate(self.steps) if step.kind == "user"]
        self.opening = self.steps[: asked[-1] + 1] if asked else []
        self.reserved = reserved
        self.has_read = False  # whether a stage has looked for other workers' writes
        most = settings.max_prompt_tokens
        self.limit = None if most is None else most - reserved - REPLY_TOKENS  # for the messages

    @property
    def continues_turn(self) -> bool:
        return any(step.kind == "agent" for step in self.steps[len(self.opening) :])

    @cached_property
    def key(self) -> str:
        """Equal for all requests that may share a recall."""
        scope, settings = self.scope, self.settings
        choices = (settings.profile, settings.memory_tokens, settings.max_prompt_tokens)
        return fingerprint(
            _turn_key(self.given, scope.thread_id), scope.user_id, scope.project, *choices, size=8
        )

    @cached_property
    def memory_budget(self) -> int:
        wanted = self.settings.memory_tokens if self.scope.has_memory and self.opening else 0
        if self.limit is None or not wanted:
            return wanted
        room = self.limit - _tokens(self.opening, "system") - self.opening[-1].tokens
        if self._is_at_work:  # its goal stays, and its notes hold much that recall would repeat
            room = (room - next(s.tokens for s in self.opening if s.kind == "user")) // 2
        return max(0, min(wanted, int(MEMORY_SHARE * room)))

    @cached_property
    def query(self) -> Query:
        asked = [text_of(step.messages[0]) for step in self.opening[-8:] if step.kind == "user"]
        text = question_of(asked[-1])
        if text != asked[-1]:
            text = f"{text}\n{asked[-1]}"
        elif len(asked) > 1 and not names_a_subject(text):  # a follow-up: "and the other one?"
            text = f"{text}\n{question_of(asked[-2])}"
        present = (text_of(m) for step in self.opening[self._window :] for m in step.messages)
        return Query(text[:_QUERY_CHARS], self.now, frozenset(present))

    @cached_property
    def turns(self) -> list[list[Mark]]:
        """The marks of each turn so far. The last is the current one."""
        return [[mark_of(message) for message in turn] for turn in split_turns(self.given)]

    @property
    def turns_in_prompt(self) -> int:
        """How many of the last `turns` stay in the prompt. The others may be recalled."""
        if not self._window:
            return len(self.turns)
        return sum(step.kind == "user" for step in self.opening[self._window :])

    def plan(self, recalled_tokens: int) -> Plan | None:
        """How to compact the thread beside a block of `recalled_tokens`, if it must be."""
        if self.limit is None:
            return None
        # Once turns have left a chat's window, the block's room is set aside whatever its size, so
        # that the window does not move from one turn to the next. A tool loop needs that room.
        sets_aside = self._window and not self._is_at_work
        budget = self.limit - (self.memory_budget if sets_aside else recalled_tokens)
        plan = plan_compaction(self.steps, budget)
        if budget < 0 or (plan and (plan.tokens > budget or not plan.tokens)):
            raise self._too_small()
        return plan

    def blank_report(self) -> Report:
        """The report before any stage has run."""
        tokens = prompt_tokens(self.given, self.count)
        return Report(
            profile=self.settings.profile,
            token_counter=self.count.name,
            input_tokens=tokens,
            recalled_tokens=0,
            prompt_tokens=tokens,
            memory_tokens=self.memory_budget,
            max_prompt_tokens=self.settings.max_prompt_tokens,
            stages=[],
            candidates=[],
        )

    @cached_property
    def _is_at_work(self) -> bool:
        """Whether earlier turns are a tool loop that outgrew the budget."""
        is_over = self.limit is not None and _tokens(self.opening) > self.limit
        return is_over and any(calls_of(step.messages[0]) for step in self.opening)

    @cached_property
    def _window(self) -> int:
        """The first step from which all stay whole at the turn's start."""
        if self.limit is None or not self.opening or _tokens(self.opening) <= self.limit:
            return 0
        plan = plan_compaction(self.opening, self.limit - self.memory_budget)
        return min(whole_from(self.opening, plan), len(self.opening) - 1) if plan else 0

    def _too_small(self) -> BudgetError:
        needs = {
            "the system prompt": _tokens(self.steps, "system"),
            "the least of the latest user message": self.opening[-1].floor if self.opening else 0,
            "`tools` and `reserve_tokens`": self.reserved,
            "the opening of the reply": REPLY_TOKENS,
        }
        listed = ", ".join(
            f"{what} ({tokens:,} tokens)" for what, tokens in needs.items() if tokens
        )
        return BudgetError(
            f"`max_prompt_tokens` ({self.settings.max_prompt_tokens:,}) cannot hold {listed}."
        )


def _turn_key(messages: Sequence[BaseMessage], thread_id: str | None) -> str:
    """Equal for all requests of one turn."""
    asked = [message for message in messages if is_users(message)]
    if not asked:
        return ""
    mark = mark_of(asked[-1])
    return fingerprint(thread_id, mark.key if mark.is_named else len(asked), mark.digest, size=8)


def _tokens(steps: Sequence[Step], kind: str | None = None) -> int:
    return sum(step.tokens for step in steps if kind in (None, step.kind))
