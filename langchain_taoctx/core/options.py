"""The settings that a node, a Runnable or a single run may override."""

from dataclasses import dataclass, fields, replace
from typing import Any

from langchain_taoctx.core.arguments import check_count, wrong
from langchain_taoctx.core.settings import PROFILES, Settings


@dataclass(frozen=True)
class Options:
    """`None` leaves a value to the layer below, and in the end to the memory's settings."""

    memory_tokens: int | None = None
    max_prompt_tokens: int | None = None
    reserve_tokens: int | None = None
    memory_profile: str | None = None
    strict: bool | None = None
    tool_tokens: int | None = None  # what the tools' schemas cost

    def __post_init__(self) -> None:
        for name, least in (
            ("memory_tokens", 0),
            ("max_prompt_tokens", 1),
            ("reserve_tokens", 0),
            ("tool_tokens", 0),
        ):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, check_count(name, value, least))
        if self.memory_profile not in (None, *PROFILES):
            raise wrong("memory_profile", f"one of {', '.join(PROFILES)}", self.memory_profile)
        if self.strict is not None and not isinstance(self.strict, bool):
            raise wrong("strict", "True or False", self.strict)

    def given(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    def then(self, later: "Options") -> "Options":
        """These options, overridden by `later`."""
        return replace(self, **later.given())

    def apply(self, settings: Settings) -> Settings:
        changes = {k: v for k, v in self.given().items() if k in Settings.model_fields}
        return settings.with_profile(self.memory_profile).model_copy(update=changes)
