"""Who may use the proxy, and whose memory they reach."""

import hashlib
import hmac
import ipaddress
import re
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request

from langchain_taoctx.core.errors import UsageError
from langchain_taoctx.core.scope import Scope

MIN_KEY_CHARS = 16
_PAIR = re.compile(rf"([\w.@-]+):([!-~]{{{MIN_KEY_CHARS},}})")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:]+))(?::\d+)?")


@dataclass(frozen=True)
class Caller:
    identity: str | None  # the name of its key, where there are keys

    def scope(self, claimed: Scope) -> Scope:
        """A key encloses what it names. One key may serve many people, so it is no default user."""
        if self.identity is None or not claimed.has_memory:
            return claimed
        if claimed.user_id is None:
            return Scope(None, f"{self.identity}/{claimed.thread_id}", claimed.project)
        return claimed.within(self.identity)

    def name_for(self, user_id: str) -> str | None:
        """What this caller calls a stored user, or `None` if that user is not theirs."""
        name = user_id.removeprefix(f"{self.identity}/") if self.identity else user_id
        return name if self.scope(Scope(name)).user_id == user_id else None


class Gate:
    """`host` is the address listened on, and `api_keys` is `name:key,name:key`."""

    def __init__(self, host: str, api_keys: str | None) -> None:
        self._is_local = _is_loopback(host)
        self._names = _read_keys(api_keys) if api_keys is not None else {}
        if not (self._is_local or self._names):
            raise UsageError(
                f"Other machines can reach {host!r}, so it needs keys: "
                "set TAOCTX_API_KEYS to name:key,name:key."
            )

    def check_host(self, request: Request) -> None:
        """A web page can point its own domain at this machine, but cannot change its Host."""
        host = _HOST.fullmatch(request.headers.get("host", "").lower())
        if self._is_local and not (host and _is_loopback(host[1] or host[2])):
            raise HTTPException(403, "The Host header must be localhost or a loopback address.")

    def admit(self, request: Request) -> Caller:
        self.check_host(request)
        if self._names:
            return Caller(self._identify(request.headers.get("authorization", "")))
        if _is_from_another_site(request.headers):
            raise HTTPException(403, "A proxy without keys takes no requests from web pages.")
        return Caller(None)

    def _identify(self, authorization: str) -> str:
        scheme, _, key = authorization.partition(" ")
        given = _digest(key.strip())
        names = [name for known, name in self._names.items() if hmac.compare_digest(known, given)]
        if scheme.lower() != "bearer" or not names:
            message = "Send one of this proxy's keys as `Authorization: Bearer KEY`."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        return names[0]


def _read_keys(text: str) -> dict[bytes, str]:
    names: dict[bytes, str] = {}
    for number, item in enumerate(text.split(","), 1):
        if not (pair := _PAIR.fullmatch(item.strip())):
            raise UsageError(
                f"Item {number} of `api_keys` must be name:key, with a key of at least "
                f"{MIN_KEY_CHARS} ASCII characters."
            )
        if names.setdefault(_digest(pair[2]), pair[1]) != pair[1]:
            raise UsageError(f"Item {number} of `api_keys` has the key of another name.")
    return names


def _digest(key: str) -> bytes:
    """Digests have one length, so comparing them says nothing of a key's."""
    return hashlib.sha256(key.encode()).digest()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _is_from_another_site(headers: Headers) -> bool:
    """Browsers set these headers, and pages cannot. Another port counts as another site."""
    own = f"http://{headers['host']}"
    site = headers.get("sec-fetch-site", "none")
    return headers.get("origin", own) != own or site not in ("none", "same-origin")
