"""The progress of one request through the stages."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from pydantic import BaseModel

from langchain_taoctx.core.errors import UsageError, describe, warn
from langchain_taoctx.core.evidence import Candidate, Excerpt, Match
from langchain_taoctx.core.report import StageReport

RECALL_STAGES = ("retrieve", "score", "compress")


class Recall(BaseModel):
    """Plain data with no recalled text, so it can travel in a graph's state."""

    key: str  # of the request that it belongs to
    as_of: int | None = None  # the length of the log at the turn's start
    stages: list[StageReport] = []
    matches: list[Match] = []
    candidates: list[Candidate] = []
    excerpts: list[Excerpt] = []

    @property
    def failed(self) -> bool:
        return any(stage.status == "failed" for stage in self.stages)


@contextmanager
def stage(name: str, reports: list[StageReport], *, strict: bool) -> Iterator[StageReport]:
    """Time a stage and add its report. Unless `strict`, its failure is a warning: a user's
    request must not fail because memory did. The caller's own mistakes always raise."""
    report, started = StageReport(name=name, status="ran", detail=""), perf_counter()
    reports.append(report)
    try:
        yield report
    except Exception as error:
        if strict or isinstance(error, UsageError):
            raise
        report.status, report.detail = "failed", describe(error)
        warn(f"The {name} stage failed, and the run goes on without it. {report.detail}")
    finally:
        report.ms = round(1000 * (perf_counter() - started), 2)


def skip(report: StageReport, reason: str) -> None:
    report.status, report.detail = "skipped", reason
