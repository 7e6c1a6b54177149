"""A phrase as the linker reads it: of one kind, and tied to others."""

from dataclasses import dataclass, field
from functools import cached_property

from langchain_taoctx.core.extraction.prose import cues
from langchain_taoctx.core.extraction.prose.labels import label_of
from langchain_taoctx.core.extraction.prose.phrases import KINDS, TAGS, Phrase
from langchain_taoctx.core.extraction.prose.remarks import Remark
from langchain_taoctx.core.graph.matching import words_of

_ASSERTED = ("done", "use", "old", "fixed")  # never in a question, an "if" or hearsay


@dataclass(eq=False)
class Mention:
    remark: Remark
    turn: int
    phrase: Phrase
    kind: str
    confidence: float
    links: dict[str, "Mention"] = field(default_factory=dict)  # by relation

    @cached_property
    def words(self) -> str:
        """Empty if they only point."""
        return "" if self._share("ref") > 0.5 else label_of(self.remark.words(self.phrase))

    @property
    def is_swap(self) -> bool:
        """Whether it is said to take the place of something."""
        return self._share("swap") > 0.6

    @cached_property
    def sentence(self) -> str:
        return self.remark.around(self.phrase.start)

    @property
    def subject(self) -> str | None:
        """What it is a choice for, if its own sentence says so."""
        topic = self.links.get("for")
        is_near = topic and topic.sentence == self.sentence
        return cues.subject_of(self.words) or (topic.words if topic and is_near else None)

    def is_apart_from(self, other: "Mention") -> bool:
        """Whether they are choices for different things."""
        theirs = next((m.subject for m in other.chain() if m.subject), None)
        return bool(self.subject and theirs and not words_of(self.subject) & words_of(theirs))

    @property
    def first(self) -> "Mention":
        return self.chain()[0]

    def chain(self) -> list["Mention"]:
        """It and the earlier mentions of the same thing, oldest first."""
        earlier = self.links.get("same")
        return [*earlier.chain(), self] if earlier else [self]

    @property
    def counts(self) -> bool:
        if self.kind in ("wish", "goal", "ask") and not self.remark.is_user:
            return False
        if self.kind == "bug":
            return not cues.asks_back(self.sentence)
        if self.kind == "old" and not cues.drops(self.sentence):  # blame alone ends nothing
            return False
        is_open = cues.asks(self.sentence) or cues.supposes(self.sentence)
        is_open = is_open or cues.recounts(self.sentence)
        return not (is_open and self.kind in _ASSERTED)

    def _share(self, tag: str) -> float:
        scores = self.phrase.scores
        return float(scores[TAGS.index(tag)] / scores[: len(KINDS)].max())
