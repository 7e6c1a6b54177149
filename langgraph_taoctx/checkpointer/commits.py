"""Group commit. A write to Chroma costs about the same for one row as for ten, and LangGraph saves
a step's writes and its checkpoint from several threads at once, so those share one write."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextvars import copy_context

from langchain_taoctx.core.storage.database import Database
from langgraph_taoctx.checkpointer.rows import StagedRows, ThreadRows

Job = Callable[[ThreadRows], None]


class Commits:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[Future[None], tuple[str, Job]] = {}

    def run(self, rows: ThreadRows, job: Job) -> None:
        """Return once what `job` puts is stored. Whoever has the lock runs all waiting jobs."""
        outcome: Future[None] = Future()
        context = copy_context()  # where the caller's serializer may look for its key
        self._waiting[outcome] = rows.prefix, lambda staged: context.run(job, staged)
        try:
            with self._database.lock(rows.prefix):
                if not outcome.done():
                    self._commit(rows.staged())
        finally:
            self._waiting.pop(outcome, None)
        outcome.result()

    def _commit(self, rows: StagedRows) -> None:
        errors: dict[Future[None], BaseException | None] = {}
        try:
            for outcome, job in self._take(rows.prefix):
                errors[outcome] = None
                try:
                    job(rows)
                except Exception as error:  # a value that cannot be serialized fails alone
                    errors[outcome] = error
            rows.commit()
        except BaseException as error:
            errors = dict.fromkeys(errors, error)
            raise
        finally:
            for outcome, failure in errors.items():
                if failure is None:
                    outcome.set_result(None)
                else:
                    outcome.set_exception(failure)

    def _take(self, prefix: str) -> Iterator[tuple[Future[None], Job]]:
        """A thread's jobs in the order that they came, with those that come meanwhile."""
        while ready := [(o, job) for o, (at, job) in self._waiting.copy().items() if at == prefix]:
            for outcome, job in ready:
                self._waiting.pop(outcome, None)
                yield outcome, job
