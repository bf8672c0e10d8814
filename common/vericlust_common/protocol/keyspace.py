"""The names of Redis keys. Each login's access rules follow from its prefix."""

import os
import re

from vericlust_common.protocol.messages import Role

OWNER_ALIVE = "owner:alive"
EVENTS = "events"
VERIFIER = "verifier"
# The login, direction and scope of a blob or ticket of a pool or the verifier.
STATION_KEY = re.compile(rb"(verifier|pool:[\w.-]+):(in|out):([\w.]*)")


def new_id() -> str:
    return os.urandom(8).hex()


def login(role: Role, name: str) -> str:
    """The Redis user of a party, which is also the prefix of its keys."""
    if role == "verifier":
        return VERIFIER
    return f"pool:{name}" if role == "pool" else f"client:{name}"


def queue(login: str) -> str:
    """The Celery queue of a pool or of the verifier."""
    return f"{login}:jobs"


def outbox(login: str) -> str:
    """The list of messages from a party to the owner."""
    return f"{login}:outbox"


def inbound(login: str, scope: str) -> str:
    """What only the owner may write: an open ticket, a response, or the prefix of blobs."""
    return f"{login}:in:{scope}"


def outbound(login: str, scope: str) -> str:
    """The prefix of the blobs that a party sends for one ticket or request."""
    return f"{login}:out:{scope}"


def attempt_scope(job: str, attempt: int) -> str:
    return f"{job}.{attempt}"
