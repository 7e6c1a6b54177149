"""When a thread is compacted, and how the budget is then shared.

Compaction happens in large, rare steps. Replaying the token counts from the start tells where the
last one fell, so the plan is a function of the history alone: until the next one, each request
extends the one before, also after a restart, and providers' prompt caches keep hitting.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from langchain_taoctx.core.compaction.steps import Step
from langchain_taoctx.core.messages.content import calls_of

# Shares of the room that the system prompt and the task leave.
OLDER_SHARE = 0.4  # for older steps after a compaction; the rest is free to grow into
OLDER_TOKENS, OLDER_MOST = (
    1_500,
    0.75,
)  # in a tight budget they get up to this, and it recurs sooner
OLDER_MINIMUM = 0.35  # what a large newest step still leaves them
WHOLE_SHARE = 0.3  # of the older steps' part, for the latest of them to stay whole
# Shares of the room that the system prompt leaves.
CUT_TASK_SHARE = 0.7  # the least for a user message that cannot stay whole
_NEWEST_MINIMUM = 0.1
_SMALL_GOAL = 0.1


@dataclass(frozen=True)
class Plan:
    end: int  # the steps before this one are compacted, and the rest pass unchanged
    task: int | None  # the latest user message among them
    goal: int | None  # the first one, if it stays too
    system_tokens: int
    goal_tokens: int
    task_tokens: int
    newest_tokens: int  # 0 if the newest step is the task, or joins the older ones
    older_tokens: int

    @property
    def tokens(self) -> int:
        return (
            self.system_tokens
            + self.goal_tokens
            + self.task_tokens
            + self.newest_tokens
            + self.older_tokens
        )


@dataclass
class _Tally:
    """What a plan needs to know of the steps so far."""

    system: int = 0
    others: int = 0
    first: int | None = None  # user message
    latest: int | None = None
    longest_later: int = 0  # the tokens of the longest user message after the first
    uses_tools: bool = False

    def add(self, n: int, step: Step) -> None:
        self.system += step.tokens * (step.kind == "system")
        self.others += step.tokens * (step.kind != "system")
        self.uses_tools |= bool(calls_of(step.messages[0]))
        if step.kind == "user":
            self.latest = n
            if self.first is None:
                self.first = n
            else:
                self.longest_later = max(self.longest_later, step.tokens)


def plan_compaction(steps: Sequence[Step], budget: int) -> Plan | None:
    """The last compaction that this history went through, or `None` if it fits as it is."""
    plan, tally, size = None, _Tally(), 0
    for n, step in enumerate(steps):
        tally.add(n, step)
        size += step.tokens
        if size > budget:
            plan = _share(steps, n, tally, budget)
            size = plan.tokens
    return plan


def whole_from(steps: Sequence[Step], plan: Plan) -> int:
    """The first of the recent steps that stay messages. Older ones are folded into notes."""
    start = plan.end - bool(plan.newest_tokens)
    sizes = [
        0 if s.kind == "system" or n in (plan.task, plan.goal) else s.tokens
        for n, s in enumerate(steps[:start])
    ]
    if sum(sizes) <= plan.older_tokens:
        return 0
    room = int(WHOLE_SHARE * plan.older_tokens)
    for n in reversed(range(start)):
        if (room := room - sizes[n]) < 0:
            break
        # A turn before the task stays whole or not at all: providers want a user message first.
        if steps[n].kind == "user" or (plan.task is not None and n > plan.task):
            start = n
    return start


def _share(steps: Sequence[Step], last: int, tally: _Tally, budget: int) -> Plan:
    room, others = budget - tally.system, tally.others
    newest = steps[last] if steps[last].kind == "agent" else None
    least = min(newest.tokens, max(newest.floor, int(_NEWEST_MINIMUM * room))) if newest else 0
    task_tokens = goal_tokens = newest_tokens = 0
    if tally.latest is not None:
        others -= steps[tally.latest].tokens
        task_tokens = _task_tokens(steps[tally.latest], room, least, others)
    if tally.first is not None and tally.first != tally.latest and tally.uses_tools:
        # An agent's goal outlives a "go on" or a correction, but not a new task of its own size.
        size = steps[tally.first].tokens
        is_current = size <= _SMALL_GOAL * room or size > 2 * tally.longest_later
        share = _task_tokens(steps[tally.first], room - task_tokens, least, others - size)
        goal_tokens = share if is_current and share <= room - task_tokens - least else 0
        others -= size * bool(goal_tokens)
    room = max(0, room - task_tokens - goal_tokens)
    if newest and newest.floor <= room:
        others -= newest.tokens
        most = room - min(others, int(OLDER_MINIMUM * room))
        newest_tokens = min(newest.tokens, max(newest.floor, most))
    wanted = int(max(OLDER_SHARE * room, min(OLDER_TOKENS, OLDER_MOST * room)))
    older_tokens = min(others, wanted, room - newest_tokens)
    goal = tally.first if goal_tokens else None
    return Plan(
        last + 1,
        tally.latest,
        goal,
        tally.system,
        goal_tokens,
        task_tokens,
        newest_tokens,
        older_tokens,
    )


def _task_tokens(task: Step, room: int, least: int, others: int) -> int:
    """The task stays whole as long as that leaves the `least` that the newest step needs."""
    share = room - min(others, int((1 - CUT_TASK_SHARE) * room))
    if task.tokens <= max(room - least, share):
        return task.tokens
    return max(task.floor, min(share, room - least))
