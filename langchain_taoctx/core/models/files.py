"""The files of a model, in a folder or on the Hugging Face hub, fetched one at a time."""

from __future__ import annotations

import functools
import json
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from cachetools import TTLCache

from langchain_taoctx.core.errors import ModelError, TaoctxError, UsageError, describe

if TYPE_CHECKING:
    from tokenizers import Tokenizer

DEFAULT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

P = ParamSpec("P")
T = TypeVar("T")
_HUB_NAME = re.compile(r"\w[\w.-]*(?:/\w[\w.-]*)?")
_SURROGATE = re.compile("[\ud800-\udfff]")
_loading = threading.RLock()


def check_model(argument: str, model: str | Path) -> str:
    """A folder as an absolute path, or a hub name as it is."""
    folder = Path(model).expanduser()
    if str(model) and folder.is_dir():
        return str(folder.resolve())
    if isinstance(model, Path) or not _HUB_NAME.fullmatch(model):
        raise UsageError(f"`{argument}` is neither a folder nor a hub name: {str(model)!r}.")
    return model


def loaded_once(load: Callable[P, T]) -> Callable[P, T]:
    """Share a loader's result in the process. A failure is a `ModelError`, and stands for a
    minute, so that an unreachable hub does not hold up every request."""
    loaded: dict[object, T] = {}
    failures: TTLCache[object, str] = TTLCache(100, ttl=60)

    @functools.wraps(load)
    def shared(*args: P.args, **kwargs: P.kwargs) -> T:
        key = (*args, *kwargs.items())
        if key in loaded:
            return loaded[key]
        with _loading:
            if failure := failures.get(key):
                raise ModelError(failure)
            try:
                if key not in loaded:
                    loaded[key] = load(*args, **kwargs)
            except TaoctxError:
                raise
            except Exception as error:
                failure = failures[key] = (
                    f"The model {args[0]!r} could not be loaded ({describe(error)}). Check its "
                    "name, point HF_ENDPOINT at a mirror, or give a local folder."
                )
                raise ModelError(failure) from error
        return loaded[key]

    return shared


def find_file(model: str, name: str) -> Path | None:
    """One file of `model`, or `None` if it has none. A cached answer needs no network."""
    if Path(model).is_dir():
        path = Path(model, name)
        return path if path.is_file() else None

    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    if (cached := try_to_load_from_cache(model, name)) is not None:
        return Path(cached) if isinstance(cached, str) else None
    try:
        return Path(hf_hub_download(model, name))
    except RemoteEntryNotFoundError:
        return None


def read_json(model: str, name: str) -> dict[str, Any]:
    path = find_file(model, name)
    return json.loads(path.read_bytes()) if path else {}


@loaded_once
def load_tokenizer(model: str) -> Tokenizer:
    """The model's tokenizer, with no padding or truncation."""
    from tokenizers import Tokenizer

    if path := find_file(model, "tokenizer.json"):
        tokenizer = Tokenizer.from_file(str(path))
    else:
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(model).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def encodable(text: str) -> str:
    """`text` without lone surrogates, which tokenizers and HTTP clients refuse."""
    return text if text.isascii() else _SURROGATE.sub("?", text)
