"""Settings: keyword, then `TAOCTX_*` variable, then `taoctx.toml`, then profile."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from pydantic import BeforeValidator, Field, InstanceOf, SecretStr, ValidationError
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from langchain_taoctx.core.errors import UsageError
from langchain_taoctx.core.graph.facts import Extractor
from langchain_taoctx.core.graph.wording import Domain
from langchain_taoctx.core.models.files import DEFAULT_MODEL
from langchain_taoctx.core.text.decoding import read_text

FILE = "taoctx.toml"
PREFIX = "TAOCTX_"
ProfileName = Literal["baseline", "balanced", "low"]

_ALIASES = {
    "TAOMEM_MBP": "profile",
    "TAOMEM_RETRIEVE_MIN_TOKENS": "retrieve_min_tokens",
    "TAOMEM_COMPRESS_MIN_TOKENS": "compress_min_tokens",
    "TAOMEM_PREPARE_BUDGET_MS": "prepare_budget_ms",
    "TAOMEM_BEAVER_DEVICE": "device",
    "TAOMEM_BEAVER_MODEL_PATH": "compressor_model",
    "TAOMEM_MAIN_BASE_URL": "base_url",
    "TAOMEM_MAIN_MODEL": "model",
}
_KUBERNETES = re.compile(r"_(?:SERVICE_HOST|SERVICE_PORT|PORT)(?:_|$)")  # set for each service


@dataclass(frozen=True)
class Profile:
    memory_tokens: int
    compress_min_tokens: int
    cutoff: float  # a passage is dropped if its bearing is below this share of the best
    least_kept: float  # the share kept of the weakest passage; 1 turns compression off


PROFILES: Mapping[str, Profile] = {
    "baseline": Profile(memory_tokens=2_000, compress_min_tokens=0, cutoff=0.3, least_kept=1),
    "balanced": Profile(memory_tokens=2_000, compress_min_tokens=300, cutoff=0.25, least_kept=0.5),
    "low": Profile(memory_tokens=800, compress_min_tokens=0, cutoff=0.5, least_kept=0.3),
}


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


def _from_profile(name: str) -> Any:
    return Field(default_factory=lambda given: getattr(PROFILES[given["profile"]], name))


Tokens = Annotated[int, Field(ge=0), BeforeValidator(_not_a_flag)]


class Settings(BaseSettings):
    """Every setting. docs/settings.md says what each means."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        arbitrary_types_allowed=True,
    )

    location: str | Path = ".taoctx"
    profile: ProfileName = "balanced"
    memory_tokens: Tokens = _from_profile("memory_tokens")
    max_prompt_tokens: Annotated[Tokens, Field(gt=0)] | None = None
    retrieve_min_tokens: Tokens = 0
    compress_min_tokens: Tokens = _from_profile("compress_min_tokens")
    prepare_budget_ms: Annotated[float, Field(ge=0)] | None = None
    strict: bool = False
    device: str = "auto"
    compressor_model: str | Path = DEFAULT_MODEL
    embedder: str | Path | Embeddings | None = None
    extractor: Literal["local", "none"] | InstanceOf[BaseChatModel] | InstanceOf[Extractor] = (
        "local"
    )
    extract_in_background: bool = False
    domain: Domain = "coding"
    preferences: bool = False
    brief_answers: bool = False
    cache_mb: Annotated[int, Field(gt=0)] = 512
    base_url: str | None = None
    model: str | None = None
    upstream_key: SecretStr | None = None
    api_keys: SecretStr | None = None

    @classmethod
    def load(cls, **keywords: Any) -> Self:
        """Settings from all sources. A keyword that is `None` counts as not given."""
        for name in keywords:
            _check_known(name, f"`{name}`")
        try:
            return cls(**{name: value for name, value in keywords.items() if value is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            label = f"`{name}`{_origin(name, keywords)}"
            raise UsageError(f"{label} cannot be {problem['input']!r}: {problem['msg']}.") from None

    def with_profile(self, profile: str | None) -> Self:
        """These settings under another profile, which supplies only what was not set."""
        if profile is None or profile == self.profile:
            return self
        following = {"memory_tokens", "compress_min_tokens"} - self.model_fields_set
        changes = {name: getattr(PROFILES[profile], name) for name in following}
        return self.model_copy(update={**changes, "profile": profile})

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        for variable in os.environ:
            if variable.startswith(PREFIX) and not _KUBERNETES.search(variable):
                _check_known(variable.removeprefix(PREFIX).lower(), f"The variable {variable}")
        aliased = {name: os.environ[key] for key, name in _ALIASES.items() if os.environ.get(key)}
        others = (InitSettingsSource(settings_cls, values) for values in (aliased, _read_file()))
        return (init_settings, env_settings, *others)


def _read_file() -> dict[str, Any]:
    path = Path(FILE)
    try:
        values = tomllib.loads(read_text(path)) if path.exists() else {}
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path.resolve()} cannot be read: {error}.") from None
    for name in values:
        _check_known(name, f"`{name}` in {FILE}")
    return values


def _check_known(name: str, label: str) -> None:
    if name not in Settings.model_fields:
        close = difflib.get_close_matches(name, Settings.model_fields, n=1)
        hint = (
            f"Did you mean `{close[0]}`?"
            if close
            else f"They are: {', '.join(Settings.model_fields)}."
        )
        raise UsageError(f"{label} is not a setting. {hint}")


def _origin(name: str, keywords: Mapping[str, Any]) -> str:
    if keywords.get(name) is not None:
        return ""
    variables = [PREFIX + name.upper(), *(key for key, value in _ALIASES.items() if value == name)]
    return f" (from {next((key for key in variables if os.environ.get(key)), FILE)})"
