"""What a digest has to say, and writing as much of it as the budget holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from langchain_taoctx.core.compression.document import Count
from langchain_taoctx.core.errors import UsageError
from langchain_taoctx.core.text.packing import pack
from langchain_taoctx.core.text.spans import GAP

FACT_SHARE = 0.6  # of the budget, unless the excerpt leaves more
MAX_FACTS = 500
_BARE_LABEL = "[Digest, not the file]"


@dataclass(frozen=True)
class Outline:
    summary: str
    facts: Sequence[str]  # one line each, the most important first
    excerpt: Callable[[int], str]  # pieces of the source, in so many tokens
    unlisted: int = 0  # further facts that no budget would reach


def write(outline: Outline, name: str, budget: int, count: Count) -> str:
    labels = [f"[Digest of {name}, not the file itself: {outline.summary}]", _BARE_LABEL]
    label = next((label for label in labels if count(label) <= budget), None)
    if label is None:
        raise UsageError(f"`max_tokens` must be at least {count(_BARE_LABEL)} to label a digest.")

    def page(facts: Sequence[str], excerpt: str) -> str:
        left_out = len(outline.facts) + outline.unlisted - len(facts)
        gap = f"[… {plural(left_out, 'more line')} of description]" if left_out else ""
        return "\n".join(filter(None, [label, *facts, gap, excerpt]))

    def fill(limit: int, excerpt: str) -> list[str]:
        return fitting(outline.facts, limit, count, lambda facts: page(facts, excerpt))

    facts = fill(int(FACT_SHARE * budget), "")
    room = budget - count(page(facts, "")) - 1
    while room > 0:
        excerpt = outline.excerpt(room)
        if (excess := count(page(facts, excerpt)) - budget) <= 0:
            return page(max(facts, fill(budget, excerpt), key=len), excerpt)
        room -= max(excess, room // 10)
    return next(text for text in (page(facts, ""), label) if count(text) <= budget)


def fitting(
    lines: Sequence[str], budget: int, count: Count, page: Callable[[Sequence[str]], str]
) -> list[str]:
    """The first of `lines` whose `page` is within `budget`."""
    chosen = pack(
        range(len(lines)),
        budget,
        lambda n: count(lines[n]) + 1,
        lambda _: None,
        lambda chosen: count(page([lines[n] for n in sorted(chosen)])),
    )
    return [lines[n] for n in sorted(chosen)]


def clip(value: str, limit: int = 48) -> str:
    """`value` on one short line."""
    shown = value[:limit].replace("\n", "\\n")
    return shown + GAP if len(value) > limit else shown


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
