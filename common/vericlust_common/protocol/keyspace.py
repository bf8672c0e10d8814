"""The names of Redis keys. Each login's access rules follow from its namespace.

A pool or a verifier can write one key only, its outbox, so it never gets to name a key.

On a shared Redis the deployment's prefix comes before every name: before the constants here, and
before a login, with which it makes that login's namespace.
"""

import hashlib
import os
from typing import Literal

Role = Literal["pool", "verifier", "operator", "submitter", "viewer", "gateway"]
CLIENT_ROLES: tuple[Role, ...] = ("operator", "submitter", "viewer")

OWNER_ALIVE = "owner:alive"
"""Exists while an owner runs, and says how much room Redis has."""
OWNER_CLAIM = "owner:claim"
"""Names the deployment that uses this Redis, and the last owner that ran on it."""
OWNER_WAKE = "owner:wake"
"""A list that the owner's threads push to, to end its loop's wait for messages."""
LIVE_SCOPES = "owner:scopes"
"""The set of the datasets and jobs whose blobs may stay in a cache."""
SCOPES_COMPLETE = "complete"
"""A member of that set, which tells one without scopes from one that Redis has lost."""
EVENTS = "events"
VERIFIER = "verifier"
GATEWAY = "gateway"
OWNER = "owner"


def new_id() -> str:
    return os.urandom(8).hex()


def deployment_id(owner_public_key: bytes) -> str:
    """Keeps deployments apart in a folder or a bucket that they share."""
    return hashlib.sha256(owner_public_key).hexdigest()[:16]


def login(role: Role, name: str) -> str:
    """The name of a party within its deployment."""
    if role in (VERIFIER, GATEWAY):  # All of their processes share one login.
        return role
    return f"pool:{name}" if role == "pool" else f"client:{name}"


def user(namespace: str, generation: int) -> str:
    """A login's Redis user. Each rotation makes a new one, so that the old can be deleted.

    Only deleting a user closes its connections. A new password would leave them working.
    """
    return f"{namespace}@{generation}" if generation else namespace


def queue(namespace: str, worker: str = "") -> str:
    """The Celery queue of a pool or of the verifier, or that of one of their workers."""
    return f"{namespace}:jobs:{worker}" if worker else f"{namespace}:jobs"


def leases(namespace: str) -> str:
    """The set of the leases that a pool or the verifier holds."""
    return f"{namespace}:leases"


def outbox(namespace: str) -> str:
    """The list of messages from a party to the owner."""
    return f"{namespace}:outbox"


def inbound(namespace: str, scope: str) -> str:
    """What only the owner may write: a response to a request, or the chunks of blobs."""
    return f"{namespace}:in:{scope}"


def outbound(namespace: str, request: str) -> str:
    """The prefix of the blobs that a client uploads for one request."""
    return f"{namespace}:out:{request}"


def events(namespace: str) -> str:
    """The stream of the events of one client's jobs."""
    return f"{namespace}:events"
