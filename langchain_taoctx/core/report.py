"""What one `prepare` did. It holds numbers and ids, and never recalled text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from langchain_core.messages import BaseMessage
from pydantic import BaseModel, computed_field

from langchain_taoctx.core.picture.page import document, fragment


class StageReport(BaseModel):
    name: str
    status: Literal["ran", "skipped", "failed"]
    detail: str  # what it did, why it was skipped, or how it failed
    ms: float = 0.0


class CandidateReport(BaseModel):
    """A stored turn that was considered."""

    turn_id: str
    score: float
    keep_ratio: float  # the share of it that scoring allowed
    tokens: int  # of the whole turn
    kept_tokens: int  # of it in the prompt


class Report(BaseModel):
    profile: str
    token_counter: str
    input_tokens: int  # the messages as they were given
    recalled_tokens: int  # the injected block
    prompt_tokens: int  # the messages as they are sent
    memory_tokens: int  # the budgets that applied
    max_prompt_tokens: int | None
    stages: list[StageReport]
    candidates: list[CandidateReport]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ms(self) -> float:
        return round(sum(stage.ms for stage in self.stages), 2)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def degraded(self) -> bool:
        """Whether a stage failed and the request went ahead without it."""
        return any(stage.status == "failed" for stage in self.stages)

    def stage(self, name: str) -> StageReport:
        return {stage.name: stage for stage in self.stages}[name]

    def with_stage(self, stage: StageReport) -> "Report":
        others = [other for other in self.stages if other.name != stage.name]
        return self.model_copy(update={"stages": [*others, stage]})

    def __str__(self) -> str:
        lines = [f"{s.name:<9} {s.status:<8}{s.ms:8.1f} ms  {s.detail}" for s in self.stages]
        tokens = f"{self.input_tokens:,} tokens in, {self.recalled_tokens:,} recalled"
        return "\n".join([*lines, f"{tokens}, {self.prompt_tokens:,} sent ({self.token_counter})"])


@dataclass(frozen=True)
class Considered:
    """A stored message that could have been quoted, for the picture of a `prepare`."""

    turn_id: str
    at: datetime
    speaker: str
    text: str
    kept: list[tuple[int, int, float]]  # the spans in the prompt, each with its score


@dataclass(frozen=True)
class Prepared:
    """The messages to send to the model, and how they came about."""

    messages: list[BaseMessage]
    report: Report
    _considered: Sequence[Considered] = field(default=(), repr=False, compare=False)

    def to_html(self) -> str:
        """A page that shows the stages, and what was kept and dropped. It holds recalled text."""
        return document(self.report, self._considered)

    def _repr_html_(self) -> str:
        return fragment(self.report, self._considered)
