"""What the proxy has done since it started."""

import threading
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime

from cachetools import LRUCache

from langchain_taoctx.core.report import Report, StageReport
from langchain_taoctx.core.scope import Scope
from langgraph_taoctx.app.proxy.responses import Json

_USERS = 10_000
_TOKENS = ("input_tokens", "recalled_tokens", "prompt_tokens", "tokens_saved")


def tokens_of(report: Report, *, cached: bool) -> dict[str, int]:
    """`tokens_saved` is negative where recall adds more than compaction takes away."""
    recalled, sent = (0, 0) if cached else (report.recalled_tokens, report.prompt_tokens)
    counts = (report.input_tokens, recalled, sent, report.input_tokens - sent)
    return dict(zip(_TOKENS, counts, strict=True))


class Meter:
    def __init__(self) -> None:
        self._since = datetime.now(UTC).isoformat()
        self._usage: LRUCache[str, Counter[str]] = LRUCache(_USERS)
        self._health = {"writes": 0, "failed_writes": 0, "failed_recalls": 0}
        self._lock = threading.Lock()

    def count_request(self, scope: Scope, report: Report, *, cached: bool) -> None:
        with self._lock:
            self._health["failed_recalls"] += report.degraded
            if scope.user_id is not None:
                usage = self._usage.setdefault(scope.owner, Counter())
                usage.update(tokens_of(report, cached=cached), requests=1, cache_hits=int(cached))

    def count_write(self, stages: Iterable[StageReport]) -> None:
        failed = any(stage.status == "failed" for stage in stages)
        with self._lock:
            self._health["failed_writes" if failed else "writes"] += 1

    def usage(self, scope: Scope) -> Json:
        with self._lock:
            usage = self._usage.get(scope.owner, Counter())
            counts = {name: usage[name] for name in ("requests", "cache_hits", *_TOKENS)}
        return {"since": self._since, **counts}

    def health(self) -> Json:
        with self._lock:
            failures = self._health["failed_writes"] + self._health["failed_recalls"]
            return {"status": "degraded" if failures else "ok", **self._health}
