"""Gap marks that say what is missing, and where to get it."""

from langchain_taoctx.core.text.spans import GAP, Span

REFERENCE_CHARS = 6
LARGE_GAP_CHARS = 400
_SMALL_GAP_CHARS = 80  # describing it would cost about as much as keeping it


class Marks:
    """The marks for one rendering of `text`, in order. The first full one carries `reference`."""

    def __init__(self, text: str, reference: str | None = None) -> None:
        self._text, self._reference = text, reference
        self._position, self._line = 0, 1

    def __call__(self, gap: Span) -> str:
        missing = self._text[slice(*gap)]
        content = missing.strip()
        if len(content) < _SMALL_GAP_CHARS:
            return GAP
        start = gap[0] + missing.index(content[0])
        self._line += self._text.count("\n", self._position, start)
        self._position, last = start, self._line + content.count("\n")
        what = f"lines {self._line}-{last}" if last > self._line else f"{len(content)} chars"
        reference, self._reference = self._reference, None
        return f"[… {what}, ref {reference}]" if reference else f"[… {what}]"


class SparseMarks(Marks):
    """For short excerpts of many messages: only one large gap in each is worth describing."""

    def __call__(self, gap: Span) -> str:
        return (
            super().__call__(gap) if self._reference and gap[1] - gap[0] > LARGE_GAP_CHARS else GAP
        )
