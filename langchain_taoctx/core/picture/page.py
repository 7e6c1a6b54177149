"""The whole picture: the totals, the stages and the source turns."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from importlib.resources import files
from typing import TYPE_CHECKING

from langchain_taoctx.core.picture.markup import bar, clipped, tag
from langchain_taoctx.core.picture.source import source_turns

if TYPE_CHECKING:
    from langchain_taoctx.core.report import Considered, Report

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>How this prompt was prepared</title>
<body style="max-width: 960px; margin: 24px auto; padding: 0 16px">
"""
_NO_MATH = "tex2jax_ignore mathjax_ignore"  # notebooks would typeset what stands between two $


def document(report: Report, considered: Sequence[Considered]) -> str:
    return f"{_HEAD}{fragment(report, considered)}\n</body>\n</html>\n"


def fragment(report: Report, considered: Sequence[Considered]) -> str:
    """One element, for a page that is not ours."""
    style = files(__package__).joinpath("picture.css").read_text(encoding="utf-8")
    parts = [_totals(report), _stages(report), source_turns(report.candidates, considered)]
    html = tag(f"taoctx-picture {_NO_MATH}", f"<style>{style}</style>", *parts)
    return html.encode(errors="replace").decode()  # a lone surrogate could not be saved


def _totals(report: Report) -> str:
    limit = "" if report.max_prompt_tokens is None else f", of {report.max_prompt_tokens:,}"
    totals = [
        (f"{report.input_tokens:,}", "tokens given"),
        (f"{report.recalled_tokens:,}", f"recalled, of {report.memory_tokens:,}"),
        (f"{report.prompt_tokens:,}", f"sent{limit}"),
        (f"{report.ms:,.0f} ms", f"{escape(report.profile)} profile"),
    ]
    return tag("tx-totals", *(tag("", tag("tx-figure", n), tag("tx-dim", s)) for n, s in totals))


def _stages(report: Report) -> str:
    tokens = {
        "retrieve": (report.input_tokens, "given"),
        "score": (sum(turn.tokens for turn in report.candidates), "found"),
        "compress": (sum(turn.kept_tokens for turn in report.candidates), "kept"),
        "assemble": (report.recalled_tokens, "recalled"),
        "compact": (report.prompt_tokens, "sent"),
    }
    most = max(n for n, _ in tokens.values())
    cells = [tag("tx-title", name) for name in ("Stage", "Tokens", "Time", "Outcome")]
    for stage in report.stages:
        n, noun = tokens.get(stage.name, (0, ""))
        status = "" if stage.status == "ran" else f"{stage.status}: "
        cells += [
            tag("tx-name", escape(stage.name)),
            bar("tx-tokens", n, most, f"{n:,} {noun}" if noun else ""),
            bar("tx-time", stage.ms, report.ms, f"{stage.ms:,.1f} ms"),
            tag(f"tx-{stage.status}", status, clipped(stage.detail, 300)),
        ]
    return tag("tx-stages", *cells)
