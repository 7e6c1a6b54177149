"""Errors and warnings. The caller's mistakes are `UsageError`s; the rest are failures of a run."""

import logging
import warnings

logger = logging.getLogger("taoctx")
logger.addHandler(logging.NullHandler())


class TaoctxError(Exception):
    """Base of every error that TAOctx raises."""


class UsageError(TaoctxError, ValueError):
    """An argument, a setting or an input is wrong. Retrying will not help."""


class BudgetError(UsageError):
    """`max_prompt_tokens` cannot hold the parts of a request that may not be cut."""


class EmbedderMismatchError(UsageError):
    """The database holds vectors of another embedder."""


class StorageError(TaoctxError, RuntimeError):
    """The database could not be opened, read or written."""


class ModelError(TaoctxError, RuntimeError):
    """A model could not be loaded or run."""


class TaoctxWarning(UserWarning):
    """Something went wrong and the run carried on without it."""


def warn(message: str) -> None:
    """Warn and log: Python shows a repeated warning once, and a server's log needs each one."""
    logger.warning(message)
    warnings.warn(message, TaoctxWarning, stacklevel=3)


def describe(error: BaseException) -> str:
    """An error as one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:500]
