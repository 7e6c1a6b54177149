"""Filling a token budget from a ranked list, whatever the token counter."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")

_ROUNDS = 3
_MISSES = 40  # how many items in a row may not fit before the budget counts as full


def pack(
    ranked: Iterable[T],
    budget: int,
    guess: Callable[[T], int | None],
    keep: Callable[[T], None],
    measure: Callable[[Sequence[T]], int],
) -> list[T]:
    """The best of `ranked` whose `measure` is within `budget`, or nothing.

    Token counts do not add up exactly, so items are taken on a `guess` of what each would add
    (`None` to pass it over), and the whole is then measured. `keep` hears of each item taken.
    """
    chosen: list[T] = []
    waiting = list(ranked)
    spent = measure(chosen)
    for _ in range(_ROUNDS):
        before, misses, passed = len(chosen), 0, []
        for position, item in enumerate(waiting):
            if (cost := guess(item)) is None:
                continue
            if spent + cost <= budget:
                chosen.append(item)
                keep(item)
                spent, misses = spent + cost, 0
                continue
            passed.append(item)
            if (misses := misses + 1) == _MISSES:
                passed += waiting[position + 1 :]
                break
        if len(chosen) == before:
            break
        waiting, spent = passed, measure(chosen)
        if spent > 0.98 * budget:
            break
    while chosen and spent > budget:
        del chosen[-max(1, len(chosen) * (spent - budget) // spent) :]
        spent = measure(chosen)
    return chosen
