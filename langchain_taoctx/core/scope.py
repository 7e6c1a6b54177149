"""Whose memory a call may touch."""

from dataclasses import dataclass, replace

from langchain_taoctx.core.arguments import check_name
from langchain_taoctx.core.errors import UsageError
from langchain_taoctx.core.hashing import fingerprint

DEFAULT_THREAD = "default"


@dataclass(frozen=True)
class Scope:
    user_id: str | None = None
    thread_id: str | None = None
    project: str | None = None

    @classmethod
    def of(
        cls, user_id: object = None, thread_id: object = None, project: object = None
    ) -> "Scope":
        return cls(
            check_name("user_id", user_id),
            check_name("thread_id", thread_id),
            check_name("project", project),
        )

    def within(self, identity: str) -> "Scope":
        """This scope for an authenticated caller: `identity`, or `identity/user_id`."""
        user_id = identity.replace("%", "%25").replace("/", "%2F")
        if self.user_id not in (None, identity):
            user_id += f"/{self.user_id}"
        return replace(self, user_id=user_id)

    @property
    def has_memory(self) -> bool:
        return self.user_id is not None or self.thread_id is not None

    @property
    def owner(self) -> str:
        """Without a user, a thread owns its memory alone: there is no shared default user."""
        if self.user_id is not None:
            return fingerprint("user", self.user_id)
        if self.thread_id is not None:
            return fingerprint("thread", self.thread_id)
        raise UsageError("Give `user_id`, or `thread_id` for a memory that stays within a thread.")

    @property
    def thread_key(self) -> str:
        return fingerprint(self.thread_id or DEFAULT_THREAD, size=8)

    @property
    def project_key(self) -> str:
        return fingerprint(self.project, size=8)
