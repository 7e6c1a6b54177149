"""The facts that mentions state. A thing keeps one name, so that the graph merges its facts."""

from collections import ChainMap, defaultdict
from collections.abc import Iterator, Sequence

from langchain_taoctx.core.extraction.prose import cues
from langchain_taoctx.core.extraction.prose.labels import error_in, label_of
from langchain_taoctx.core.extraction.prose.mentions import Mention
from langchain_taoctx.core.extraction.prose.remarks import Remark
from langchain_taoctx.core.graph.facts import Fact
from langchain_taoctx.core.graph.matching import words_of
from langchain_taoctx.core.graph.nodes import NodeType, Status

# Causes come before their effects, so that each can be linked to what is already there.
_STATES: dict[str, tuple[NodeType, Status]] = {
    "goal": ("goal", "active"),
    "bug": ("error", "open"),
    "cause": ("error", "open"),
    "not": ("decision", "rejected"),
    "use": ("decision", "active"),
    "old": ("decision", "rejected"),
    "done": ("task", "completed"),
    "doing": ("task", "in_progress"),
    "todo": ("task", "pending"),
    "ask": ("task", "pending"),
    "fixed": ("error", "resolved"),
    "dep": ("dependency", "active"),
    "fact": ("concept", "active"),
    "wish": ("preference", "active"),
}
_NAME_WORDS = 16


class Statements:
    """Tell it of each remark in turn, the earlier ones too."""

    def __init__(self) -> None:
        self._names: dict[Mention, str] = {}  # by a thing's first mention
        self._named_in: defaultdict[Mention, set[int]] = defaultdict(set)  # the turns
        self._replaced: set[Mention] = set()
        self._successors: dict[tuple[int, Mention], Mention] = {}  # by turn and predecessor
        self._pasted = ""  # the error in this turn's log

    def of(self, remark: Remark, mentions: Sequence[Mention], is_answered: bool) -> Iterator[Fact]:
        if remark.is_user or remark.listings:
            line = next(filter(None, (error_in(t, remark.is_user) for t in remark.listings)), "")
            self._pasted = label_of(line)
            if self._pasted and not any(m.kind == "bug" and m.words for m in mentions):
                yield Fact(
                    type="error",
                    label=self._pasted,
                    evidence=line[:500],
                    status="open",
                    confidence=0.7,
                )
        for kind in _STATES:
            # A request that has its answer is reported as done, or was no more than a question.
            if kind != "ask" or not is_answered:
                yield from filter(None, (self._fact(m) for m in mentions if m.kind == kind))

        for done in (m for m in mentions if m.kind == "done"):
            if name := cues.installed_in(done.words):
                yield Fact(
                    type="dependency", label=name[:500], evidence=done.sentence, status="active"
                )

    def _fact(self, mention: Mention) -> Fact | None:
        self._join_its_twin(mention)
        first = mention.first
        if mention.kind == "old" and first in self._replaced:
            return None
        label = self._fault(mention) if mention.phrase.family == "fault" else self._name(mention)
        is_vague = not label and mention.kind == "fixed"
        if not (label or is_vague):
            return None
        type, status = _STATES[mention.kind]
        fact = Fact(
            type=type,
            label=label or mention.sentence[:100],
            evidence=mention.sentence,
            status=status,
            confidence=mention.confidence,
            subject=cues.matter_of(label) if type == "preference" else None,
            is_vague=is_vague,
        )
        if type == "decision":
            self._explain(fact, mention)
        return fact

    def _join_its_twin(self, mention: Mention) -> None:
        """What takes one choice's place twice in a turn is one thing, in other words."""
        if mention.kind == "use" and (old := mention.links.get("replaces")):
            twin = self._successors.setdefault((mention.turn, old.first), mention)
            if twin is not mention and "same" not in mention.links:
                mention.links["same"] = twin

    def _explain(self, fact: Fact, mention: Mention) -> None:
        # A choice that a user only points to may get its name, or its reason, from the reply.
        links = ChainMap(*(m.links for m in reversed(mention.chain()) if m.turn == mention.turn))
        reason, old = links.get("why"), links.get("replaces")
        fact.reason = (reason and reason.words) or None
        fact.subject = cues.subject_of(fact.label)
        if mention.kind != "use":
            return
        if old and (first := old.first) is not mention.first:
            fact.replaces = self._names.get(first) or self._name(old) or None
            self._replaced.add(first)
        elif mention.is_swap and mention.first not in self._replaced:
            fact.replaces = ""
        self._replaced.discard(mention.first)

    def _name(self, mention: Mention) -> str:
        """The words that first named it, and fuller ones from the turn that took it up."""
        chain = mention.chain()
        first, turns = chain[0], self._named_in[chain[0]]
        name = self._names.get(first) or next((m.words for m in chain if m.words), "")
        turns.add(mention.turn)
        if turns == {mention.turn}:
            name = _fuller(name, mention.words)
            topics = [topic.words for m in chain if (topic := m.links.get("for"))]
            if name and topics and mention.phrase.family == "choice":
                name = _with_topic(name, topics[-1])
        self._names[first] = name
        return name

    def _fault(self, mention: Mention) -> str:
        """A complaint, the log pasted with it and their explanation are one error."""
        first = mention.first
        name = self._names.get(first) or cues.unasked(first.words, first.sentence)
        if first not in self._names and first.kind != "fixed" and self._pasted:
            name = _joined(name, self._pasted) if first.kind == "bug" else self._pasted
        if mention.kind == "cause" and len(words_of(f"{name} {mention.words}")) <= _NAME_WORDS:
            name = _joined(name, mention.words)
        self._names[first] = name
        return name


def _fuller(name: str, words: str) -> str:
    known, said = words_of(name), words_of(words)
    if not (name and words) or said <= known:
        return name or words
    if known <= said:
        return words
    return label_of(f"{name} ({words})") if "(" not in name else name


def _with_topic(name: str, topic: str) -> str:
    if not topic or words_of(name) & words_of(topic):
        return name
    return label_of(
        f"{name} for {topic}" if topic.isascii() else f"{topic}用{' ' * name[0].isascii()}{name}"
    )


def _joined(one: str, other: str) -> str:
    return label_of(": ".join(dict.fromkeys(filter(None, (one, other)))))
