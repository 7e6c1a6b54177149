"""The storage format's version, kept in the metadata of each of our collections."""

from langchain_taoctx.core.errors import StorageError

FORMAT = 1
FORMAT_KEY = "taoctx_format"


def check_format(version: object, location: str) -> None:
    if not isinstance(version, int):
        raise StorageError(f"{location} has a `taoctx_` collection that TAOctx did not write.")
    if version > FORMAT:
        raise StorageError(
            f"{location} holds storage format {version}, which is newer than this version of "
            f"TAOctx reads (format {FORMAT}). It was left untouched. Upgrade langgraph-taoctx."
        )
