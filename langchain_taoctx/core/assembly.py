"""The assemble stage: the graph's lines, then dated excerpts, in one block within budget."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate, chain, groupby

from langchain_taoctx.core.evidence import Briefing, Candidate, Excerpt, Piece
from langchain_taoctx.core.history.index import Said
from langchain_taoctx.core.history.view import View
from langchain_taoctx.core.messages.content import MESSAGE_TOKENS, Count
from langchain_taoctx.core.messages.injected import MEMORY, quote
from langchain_taoctx.core.report import Considered
from langchain_taoctx.core.text.gaps import LARGE_GAP_CHARS, SparseMarks
from langchain_taoctx.core.text.packing import pack
from langchain_taoctx.core.text.spans import GAP, Span, render


@dataclass(frozen=True)
class Block:
    text: str = ""
    tokens: int = 0  # as a message
    excerpts: list[Excerpt] = field(default_factory=list)
    kept: Counter[str] = field(default_factory=Counter)  # tokens, by turn id
    considered: Sequence[Considered] = ()


def assemble(
    view: View, briefing: Briefing, excerpts: Sequence[Excerpt], budget: int, count: Count
) -> Block:
    """As many of `excerpts` as fit, taken in the order given."""
    messages, write, count = view.index.messages, cache(_Writer(view, briefing).write), cache(count)
    distinct: dict[object, Excerpt] = {}  # what a speaker said twice in a day is quoted once
    for excerpt in excerpts:
        if excerpt and all(view.message(piece.message_id) for piece in excerpt):
            said, texts = messages[excerpt[0].message_id], [_text(view, piece) for piece in excerpt]
            distinct.setdefault((said.turn.at.date(), said.speaker, *texts), excerpt)
    written: set[object] = set()  # the days, messages and speakers whose headings are paid for

    def guess(excerpt: Excerpt) -> int:
        first = messages[excerpt[0].message_id]
        tokens = 0 if first.turn.at.date() in written else count(_heading(first)) + 1
        for piece in excerpt:
            tokens += count(_text(view, piece))
            if (said := messages[piece.message_id]).id not in written:
                name = "" if _voice(said) in written else f"\n{said.speaker}: {GAP}"
                tokens += count(f"{name} {GAP}")
        return tokens

    def keep(excerpt: Excerpt) -> None:
        day = messages[excerpt[0].message_id].turn.at.date()
        for said in (messages[piece.message_id] for piece in excerpt):
            written.update([day, said.id, _voice(said)])

    def measure(chosen: Sequence[Excerpt]) -> int:
        return MESSAGE_TOKENS + count(write(tuple(chain.from_iterable(chosen))))

    # What an earlier call chose comes through whole, so assembling again gives the same block.
    chosen = list(distinct.values())
    sizes = accumulate(count(_text(view, piece)) for piece in chain.from_iterable(chosen))
    if any(size > budget for size in sizes) or measure(chosen) > budget:
        chosen = pack(chosen, budget, guess, keep, measure)
    if not (chosen or briefing.text) or (tokens := measure(chosen)) > budget:
        return Block()
    kept: Counter[str] = Counter()
    for piece in chain.from_iterable(chosen):
        kept[messages[piece.message_id].turn.id] += count(_text(view, piece))
    return Block(write(tuple(chain.from_iterable(chosen))), tokens, chosen, kept)


def considered(view: View, candidates: Sequence[Candidate], block: Block) -> list[Considered]:
    """The messages of the candidate turns, each with the spans of it that `block` quotes."""
    kept: defaultdict[str, list[tuple[int, int, float]]] = defaultdict(list)
    for piece in chain.from_iterable(block.excerpts):
        kept[piece.message_id].append(piece[1:])
    return [
        Considered(turn.id, turn.at, said.speaker, said.text, sorted(kept.get(said.id, ())))
        for turn in filter(None, (view.turn(candidate.turn_id) for candidate in candidates))
        for said in view.index.of_turn(turn)
    ]


class _Writer:
    """A block is written several times while it is filled, and most of its lines stay the same."""

    def __init__(self, view: View, briefing: Briefing) -> None:
        self._view, self._briefing = view, briefing
        self._rendered = cache(self._render)

    def write(self, pieces: Sequence[Piece]) -> str:
        spans: defaultdict[str, list[Span]] = defaultdict(list)
        for piece in pieces:
            spans[piece.message_id].append((piece.start, piece.end))
        quoted = sorted((self._view.index.messages[key] for key in spans), key=_time_order)
        speakers = frozenset(said.speaker for said in quoted)
        lines = [self._briefing.text] if self._briefing.text else []
        for _, of_day in groupby(quoted, lambda said: said.turn.at.date()):
            saids = list(of_day)
            lines.append(_heading(saids[0]))
            runs: list[tuple[Said, str]] = []  # what stands after each speaker's name
            for said in saids:
                turn = [other.id for other in self._view.messages(said.turn)]
                place = turn.index(said.id)
                gap_before = place > 0 and spans.keys().isdisjoint(turn[:place])
                gap_after = place + 1 < len(turn) and turn[place + 1] not in spans
                text = self._rendered(said.id, tuple(sorted(spans[said.id])), gap_before, gap_after)
                if runs and self._goes_on(runs[-1][0], said):
                    text = _joined(runs.pop()[1], text)
                runs.append((said, text))
            lines += (quote(said.speaker, text, speakers) for said, text in runs)
        return MEMORY.wrap("\n".join(lines))

    def _goes_on(self, last: Said, said: Said) -> bool:
        """Short messages of one speaker share a name, where what came between is left out."""
        return _voice(last) == _voice(said) and self._view.following(last.id) != said.id

    def _render(self, key: str, spans: Sequence[Span], gap_before: bool, gap_after: bool) -> str:
        said = self._view.index.messages[key]
        text = render(said.text, spans, SparseMarks(said.text, said.reference))
        space = "\n" if "\n" in text else " "
        if gap_before and spans[0][0] == 0:
            text = GAP + space + text
        if gap_after and not said.text[spans[-1][1] :].strip():
            text = text + space + GAP
        for (first, last), mark in self._briefing.marks.get(key, ()):
            if any(first < end and start < last for start, end in spans):
                text += space + mark
        return text


def _voice(said: Said) -> object:
    """Equal for messages that may stand under one name. A long one has gap marks of its own."""
    is_long = len(said.text) > LARGE_GAP_CHARS
    return said.id if is_long else (said.speaker, said.turn.thread, said.turn.at.date())


def _joined(one: str, other: str) -> str:
    """With one gap mark between them."""
    before, after = ("\n" if "\n" in text else " " for text in (one, other))
    one = one if one.endswith(GAP) else one + before + GAP
    return one + (other.removeprefix(GAP) if other.startswith(GAP) else after + other)


def _time_order(said: Said) -> tuple[object, ...]:
    turn = said.turn
    return (turn.at.date(), turn.at, turn.entry, turn.position, said.position)


def _heading(said: Said) -> str:
    return said.turn.at.date().isoformat()


def _text(view: View, piece: Piece) -> str:
    return view.index.messages[piece.message_id].text[piece.start : piece.end]
