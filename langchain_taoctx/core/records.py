"""What memory hands back."""

from dataclasses import dataclass
from datetime import datetime

from langchain_core.messages import BaseMessage

from langchain_taoctx.core.messages.content import speaker_of, text_of


@dataclass(frozen=True)
class TurnRecord:
    """A user message and all that followed it: tool calls, their results and the reply."""

    id: str
    thread_id: str
    at: datetime
    messages: list[BaseMessage]
    user_id: str | None = None
    project: str | None = None

    @property
    def text(self) -> str:
        """The whole turn, each message after its speaker."""
        return "\n".join(f"{speaker_of(m)}: {text_of(m)}" for m in self.messages)


@dataclass(frozen=True)
class Hit:
    """A turn that a search found. Scores lie in 0..1, and higher is better."""

    turn: TurnRecord
    score: float


@dataclass(frozen=True)
class Preference:
    """A user's standing wish. `text` is exactly what is injected."""

    id: str
    text: str
    at: datetime
    turn_id: str | None
