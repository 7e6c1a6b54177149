"""When a thread is compacted, and how the budget is then shared.

Compaction happens in large, rare steps. Replaying the token counts from the start tells where the
last one fell, so the plan is a function of the history alone: until the next one, each request
extends the one before, also after a restart, and providers' prompt caches keep hitting.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from langchain_taoctx.core.compaction.steps import Step

# Shares of the room that the system prompt and the task leave.
OLDER_SHARE = 0.4  # for older steps after a compaction; the rest is free to grow into
OLDER_MINIMUM = 0.25  # what a large newest step still leaves them
WHOLE_SHARE = 0.5  # of the older steps' part, for the latest of them to stay whole
# A task that cannot stay whole gets at least this share of what the system prompt leaves.
CUT_TASK_SHARE = 0.7
_NEWEST_MINIMUM = 0.1


@dataclass(frozen=True)
class Plan:
    end: int  # the steps before this one are compacted, and the rest pass unchanged
    task: int | None  # the latest user message among them
    system_tokens: int
    task_tokens: int
    newest_tokens: int  # 0 if the newest step is the task, or joins the older ones
    older_tokens: int

    @property
    def tokens(self) -> int:
        return self.system_tokens + self.task_tokens + self.newest_tokens + self.older_tokens


def plan_compaction(steps: Sequence[Step], budget: int) -> Plan | None:
    """The last compaction that this history went through, or `None` if it fits as it is."""
    plan, task = None, None
    size = system = total = 0
    for n, step in enumerate(steps):
        task = n if step.kind == "user" else task
        system += step.tokens if step.kind == "system" else 0
        total += step.tokens
        size += step.tokens
        if size > budget:
            plan = _share(steps, n, task, system, total, budget)
            size = plan.tokens
    return plan


def whole_from(steps: Sequence[Step], plan: Plan) -> int:
    """The first of the recent steps that stay messages. Older ones are folded into notes."""
    start = plan.end - bool(plan.newest_tokens)
    room = plan.older_tokens
    if (
        sum(s.tokens for n, s in enumerate(steps[:start]) if s.kind != "system" and n != plan.task)
        <= room
    ):
        return 0
    room = int(WHOLE_SHARE * room)
    for n in reversed(range(start)):
        if steps[n].kind != "system" and n != plan.task:
            room -= steps[n].tokens
        if room < 0:
            break
        # A turn before the task stays whole or not at all: providers want a user message first.
        if steps[n].kind == "user" or (plan.task is not None and n > plan.task):
            start = n
    return start


def _share(
    steps: Sequence[Step], last: int, task: int | None, system: int, total: int, budget: int
) -> Plan:
    room, others = budget - system, total - system
    newest = steps[last] if steps[last].kind == "agent" else None
    task_tokens = newest_tokens = 0
    if task is not None:
        others -= steps[task].tokens
        task_tokens = _task_tokens(steps[task], newest, room, others)
    room = max(0, room - task_tokens)
    if newest and newest.floor <= room:
        others -= newest.tokens
        most = room - min(others, int(OLDER_MINIMUM * room))
        newest_tokens = min(newest.tokens, max(newest.floor, most))
    older_tokens = min(others, int(OLDER_SHARE * room), room - newest_tokens)
    return Plan(last + 1, task, system, task_tokens, newest_tokens, older_tokens)


def _task_tokens(task: Step, newest: Step | None, room: int, others: int) -> int:
    """The task stays whole as long as that leaves a little for the newest step."""
    least = min(newest.tokens, max(newest.floor, int(_NEWEST_MINIMUM * room))) if newest else 0
    share = room - min(others, int((1 - CUT_TASK_SHARE) * room))
    if task.tokens <= max(room - least, share):
        return task.tokens
    return max(task.floor, min(share, room - least))
