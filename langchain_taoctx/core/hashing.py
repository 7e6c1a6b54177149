"""The one hash behind ids and fingerprints. Stored data depends on it, so it must not change."""

from hashlib import blake2b


def fingerprint(*parts: str | bytes | int | None, size: int = 16) -> str:
    """Hash `parts` to `2 * size` hex digits. Lengths are hashed too, so no two splits collide."""
    state = blake2b(digest_size=size)
    for part in parts:
        if part is None:
            state.update(b"-")
            continue
        data = part if isinstance(part, bytes) else str(part).encode("utf-8", "surrogatepass")
        state.update(b"%d:" % len(data))
        state.update(data)
    return state.hexdigest()
