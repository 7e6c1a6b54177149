"""Small pieces of HTML. Only `div` and `span` are used, because notebooks restyle the rest."""

from collections.abc import Callable, Sequence
from html import escape
from typing import TypeVar

T = TypeVar("T")


def tag(classes: str, *html: str, name: str = "div") -> str:
    return f'<{name} class="{classes}">{"".join(html)}</{name}>'


def bar(classes: str, value: float, whole: float, label: str) -> str:
    fill = f'<div style="width: {value / (whole or 1):.1%}"></div>'
    return tag(f"tx-bar {classes}", tag("tx-track", fill), tag("", label))


def omitted(count: int, noun: str) -> str:
    """What the picture leaves out, which is not the same as what the prompt does."""
    return tag("tx-omitted", f"{count:,} more {noun}{'s' * (count != 1)}", name="span")


def clipped(text: str, length: int) -> str:
    """Escaped text. Of a long one, about `length` characters from its two ends."""
    if len(text) <= length * 1.25:
        return escape(text)
    half = length // 2
    return escape(text[:half]) + omitted(len(text) - 2 * half, "character") + escape(text[-half:])


def bounded(items: Sequence[T], draw: Callable[[T], str], length: int, noun: str) -> str:
    """The first items, until their HTML passes `length` characters, and a count of the rest."""
    html = ""
    for n, item in enumerate(items):
        if len(html) > length:
            return html + omitted(len(items) - n, noun)
        html += draw(item)
    return html
