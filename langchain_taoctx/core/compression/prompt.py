"""`compress_prompt`: one text, no storage."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from langchain_taoctx.core.arguments import check_count, check_text, wrong
from langchain_taoctx.core.compression.beaver import Beaver
from langchain_taoctx.core.compression.document import cut_text
from langchain_taoctx.core.errors import UsageError
from langchain_taoctx.core.models.device import check_device
from langchain_taoctx.core.models.files import check_model
from langchain_taoctx.core.settings import Settings
from langchain_taoctx.core.text.counting import check_counter, default_counter
from langchain_taoctx.core.text.spans import Span
from langchain_taoctx.core.threads import async_twin

SHORT_TOKENS = 64


@dataclass(frozen=True)
class Compressed:
    compressed_text: str
    spans: list[Span]  # what was kept, as (start, end) offsets in the context
    original_tokens: int
    compressed_tokens: int
    token_counter: str

    @property
    def actual_ratio(self) -> float:
        return self.compressed_tokens / self.original_tokens if self.original_tokens else 1.0


def compress_prompt(
    context: str,
    query: str | None = None,
    *,
    target_ratio: float | None = None,
    max_tokens: int | None = None,
    compressor_model: str | Path | None = None,
    device: str | None = None,
    token_counter: Callable[[str], int] | None = None,
) -> Compressed:
    """Keep the sentences and lines of `context` that bear most on `query`, and mark the gaps.

    Give `target_ratio` or `max_tokens`. A ratio leaves a text of up to 64 tokens as it is.

        result = compress_prompt(report, "What were the costs?", target_ratio=0.3)
        model.invoke(f"{result.compressed_text}\\n\\nWhat were the costs?")
    """
    context, query = (
        check_text("context", context),
        check_text("query", "" if query is None else query),
    )
    if (target_ratio is None) == (max_tokens is None):
        raise UsageError("Give exactly one of `target_ratio` and `max_tokens`.")
    is_ratio = isinstance(target_ratio, Real) and not isinstance(target_ratio, bool)
    if target_ratio is not None and not (is_ratio and 0 < target_ratio <= 1):
        raise wrong("target_ratio", "above 0 and at most 1", target_ratio)
    budget = check_count("max_tokens", max_tokens, 1) if target_ratio is None else 0
    settings = Settings.load(compressor_model=compressor_model, device=device)
    model = check_model("compressor_model", settings.compressor_model)
    beaver = Beaver(model, check_device(settings.device))
    count = check_counter(token_counter) or default_counter()

    tokens = count(context)
    if target_ratio is not None:
        budget = tokens if tokens <= SHORT_TOKENS else int(tokens * target_ratio)
    if tokens <= budget:
        return Compressed(
            context, [(0, len(context))] if context else [], tokens, tokens, count.name
        )
    text, spans = cut_text(context, query, budget, beaver, count)
    if count(text) > budget:  # not even the mark of one gap fits
        text = ""
    return Compressed(text, spans, tokens, count(text), count.name)


acompress_prompt = async_twin(compress_prompt)
