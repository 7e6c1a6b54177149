"""Deleting checkpoints completely, without cutting the history that a `DeltaChannel` replays."""

from collections.abc import Collection, Mapping

from langgraph_taoctx.checkpointer.rows import (
    Record,
    ThreadRows,
    checkpoint_key,
    checkpoint_of,
    line_of,
)
from langgraph_taoctx.checkpointer.values import reachable, references_of


def keep_latest(rows: ThreadRows) -> None:
    """Delete all but the latest checkpoint of each namespace."""
    checkpoints = sorted(key for key in rows.all_keys() if key[0] == "c")
    latest = {line_of(key): key for key in checkpoints}
    delete(rows, set(checkpoints) - set(latest.values()))


def delete(rows: ThreadRows, chosen: Collection[str] = ()) -> None:
    """Delete the `chosen` checkpoints and writes, and then every value that nothing refers to."""
    keys = rows.all_keys()
    records = rows.get(key for key in keys if key[0] in "cw")
    checkpoints = {key: record for key, record in records.items() if key[0] == "c"}
    needed = _replayed(checkpoints, checkpoints.keys() - chosen)
    doomed = set(chosen) - needed
    for write in records.keys() - checkpoints.keys():
        if checkpoint_of(write) in needed:
            doomed.discard(write)
        elif checkpoint_of(write) in doomed:
            doomed.add(write)
    rows.delete(doomed)

    # Listed again, so that what a live run has written meanwhile keeps its values.
    left = {key for key in rows.all_keys() if key[0] in "cw"}
    records |= rows.get(left - records.keys())
    references = (ref for key in left & records.keys() for ref in references_of(key, records[key]))
    used = reachable(rows, references) | ({"s"} if left else set())
    rows.delete(key for key in keys if key[0] in "sv" and key not in used)


def _replayed(checkpoints: Mapping[str, Record], kept: Collection[str]) -> set[str]:
    """The ancestors of `kept` back to the last snapshot of each delta channel."""
    needed: set[str] = set()
    for channel in {name for record in checkpoints.values() for name in record["deltas"]}:
        walked: set[str] = set()
        for key in kept:
            record = checkpoints[key]
            if channel not in record["versions"]:  # never written
                continue
            while channel not in record["values"] and record["parent"] is not None:
                parent = checkpoint_key(record["namespace"], record["parent"])
                if parent in walked or parent not in checkpoints:
                    break
                walked.add(parent)
                record = checkpoints[parent]
        needed |= walked
    return needed
