"""The names of Redis keys. Each login's access rules follow from its prefix.

A pool or a verifier can write one key only, its outbox, so it never gets to name a key.
"""

import hashlib
import os
from typing import Literal

Role = Literal["pool", "verifier", "operator", "submitter"]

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


def new_id() -> str:
    return os.urandom(8).hex()


def deployment_id(owner_public_key: bytes) -> str:
    """Keeps deployments apart in a folder or a bucket that they share."""
    return hashlib.sha256(owner_public_key).hexdigest()[:16]


def login(role: Role, name: str) -> str:
    """The Redis user of a party, which is also the prefix of its keys."""
    if role == "verifier":
        return VERIFIER
    return f"pool:{name}" if role == "pool" else f"client:{name}"


def queue(login: str, worker: str = "") -> str:
    """The Celery queue of a pool or of the verifier, or that of one of their workers."""
    return f"{login}:jobs:{worker}" if worker else f"{login}:jobs"


def leases(login: str) -> str:
    """The set of the leases that a pool or the verifier holds."""
    return f"{login}:leases"


def outbox(login: str) -> str:
    """The list of messages from a party to the owner."""
    return f"{login}:outbox"


def inbound(login: str, scope: str) -> str:
    """What only the owner may write: a response to a request, or the chunks of blobs."""
    return f"{login}:in:{scope}"


def outbound(login: str, request: str) -> str:
    """The prefix of the blobs that a client uploads for one request."""
    return f"{login}:out:{request}"


def events(login: str) -> str:
    """The stream of the events of one client's jobs."""
    return f"{login}:events"
