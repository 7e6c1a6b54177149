"""Each caller reaches only their own threads, turns and items.

    STUDIO_TOKENS='{"a-long-secret": "ada"}' langgraph dev --config langgraph.auth.json

Runs need no rule: the nodes put the caller's identity round any `user_id` that is sent.
"""

import json
import os
from secrets import compare_digest

from langgraph_sdk import Auth

from langgraph_taoctx.studio import may_access

auth = Auth()
TOKENS = json.loads(os.environ.get("STUDIO_TOKENS", "{}"))


@auth.authenticate
async def authenticate(authorization: str | None):
    """Put your identity provider here."""
    for token, identity in TOKENS.items():
        if compare_digest((authorization or "").encode(), f"Bearer {token}".encode()):
            return {"identity": identity}
    raise Auth.exceptions.HTTPException(status_code=401, detail="Unknown token")


@auth.on
async def deny_the_rest(ctx, value):
    return False


@auth.on(resources="assistants", actions=["read", "search"])
async def share_assistants(ctx, value):
    return True


@auth.on.threads
async def own_threads(ctx, value):
    owner = {"owner": ctx.user.identity}
    if (metadata := value.get("metadata")) is not None:
        metadata.update(owner)  # in place: the server does not look at `value` again
    return owner


@auth.on.store
async def own_namespaces(ctx, value):
    """Without this rule, the store's routes would show every user's turns to any caller."""
    return may_access(ctx.user.identity, value.get("namespace"))
