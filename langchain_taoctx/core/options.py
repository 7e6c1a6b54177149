"""The settings that a node, a Runnable or a single run may override."""

from dataclasses import dataclass, fields, replace
from typing import Any

from langchain_taoctx.core.arguments import check_count, wrong
from langchain_taoctx.core.settings import PROFILES, Settings

_WINDOW_MARGIN = 0.9  # the model's tokenizer is not the one that we count with


@dataclass(frozen=True)
class Options:
    """`None` leaves a value to the layer below, and in the end to the memory's settings."""

    memory_tokens: int | None = None
    max_prompt_tokens: int | None = None
    reserve_tokens: int | None = None
    memory_profile: str | None = None
    strict: bool | None = None
    tool_tokens: int | None = None  # what the tools' schemas cost
    window_tokens: int | None = None  # the model's own limit, for when no budget is set

    def __post_init__(self) -> None:
        for name, least in (
            ("memory_tokens", 0),
            ("max_prompt_tokens", 1),
            ("reserve_tokens", 0),
            ("tool_tokens", 0),
            ("window_tokens", 1),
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
        if settings.max_prompt_tokens is None:
            changes.setdefault("max_prompt_tokens", self.window_tokens)
        return settings.with_profile(self.memory_profile).model_copy(update=changes)


def window_of(model: object) -> int | None:
    """A prompt budget from a chat model's profile, with room left for its reply."""
    while not hasattr(model, "profile") and (
        inner := getattr(model, "first", None) or getattr(model, "bound", None)
    ):
        model = inner
    profile = getattr(model, "profile", None)
    if not isinstance(profile, dict) or not (window := profile.get("max_input_tokens")):
        return None
    reply = getattr(model, "max_tokens", None) or min(
        profile.get("max_output_tokens") or window, window // 8
    )
    return max(1, int(_WINDOW_MARGIN * (window - min(reply, window // 2))))
