"""A LangChain retriever over a `Memory`."""

from typing import Any

from langchain_core.callbacks import (
    AsyncCallbackManagerForRetrieverRun,
    CallbackManagerForRetrieverRun,
)
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableConfig, ensure_config
from pydantic import Field

from langchain_taoctx.core.memory import Memory
from langchain_taoctx.core.runs import Run
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.threads import async_twin


class MemoryRetriever(BaseRetriever):
    """Finds a user's turns, each as one document.

        MemoryRetriever(memory=memory, user_id="ada").invoke("which database?", k=3)

    Without `user_id`, the user is the run's, as for `ContextRunnable`.
    """

    memory: Memory
    user_id: str | None = None
    project: str | None = None
    k: int = Field(default=4, ge=1)

    # The run's config reaches `invoke` but not `_get_relevant_documents`.
    def invoke(
        self, input: str, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[Document]:
        return super().invoke(input, config, **kwargs, scope=self._scope(config))

    async def ainvoke(
        self, input: str, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[Document]:
        return await super().ainvoke(input, config, **kwargs, scope=self._scope(config))

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        return self._search(query, kwargs["scope"], kwargs.get("k", self.k))

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        return await async_twin(self._search)(query, kwargs["scope"], kwargs.get("k", self.k))

    def _scope(self, config: RunnableConfig | None) -> Scope:
        run = Run.of(ensure_config(config)).scope
        user_id = self.user_id or run.user_id
        return Scope(user_id, None if user_id else run.thread_id, self.project or run.project)

    def _search(self, query: str, scope: Scope, k: int) -> list[Document]:
        hits = self.memory.search(query, **vars(scope), k=k)
        return [
            Document(
                hit.turn.text,
                id=hit.turn.id,
                metadata={
                    "score": hit.score,
                    "thread_id": hit.turn.thread_id,
                    "at": hit.turn.at.isoformat(),
                },
            )
            for hit in hits
        ]
