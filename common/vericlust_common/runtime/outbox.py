"""How a worker or a verifier sends messages to the owner."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import tenacity
from redis import RedisError

from vericlust_common.protocol import keyspace
from vericlust_common.protocol.client_messages import OwnerState
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.messages import Message
from vericlust_common.protocol.payloads import decode

P = ParamSpec("P")
T = TypeVar("T")
_PATIENCE_SECONDS = 120
_RETRYING = tenacity.Retrying(
    retry=tenacity.retry_if_exception_type(RedisError),
    stop=tenacity.stop_after_delay(_PATIENCE_SECONDS),
    wait=tenacity.wait_fixed(0.5),
    reraise=True,
)


def patiently(function: Callable[P, T]) -> Callable[P, T]:
    """Repeat a function while Redis is away or full. Work in hand is worth waiting for."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        with suppress(RedisError):  # Setting tenacity up costs half as much as a round trip.
            return function(*args, **kwargs)
        return _RETRYING(function, *args, **kwargs)

    return call


class Outbox:
    """A connection to Redis that signs what it pushes. Its methods raise RedisError."""

    def __init__(self, credential: Credential) -> None:
        self.redis = credential.connect()
        self.channel = credential.channel()
        self.key = keyspace.outbox(credential.namespace)

    def push(self, message: Message) -> None:
        self.redis.lpush(self.key, self.channel.pack(message))

    def push_if_heard(self, message: Message) -> None:
        """Push only while an owner runs. Unread, routine messages would look like a flood."""
        if self.redis.exists(self.channel.prefix + keyspace.OWNER_ALIVE):
            self.push(message)

    def oldest_version(self) -> str:
        """The oldest version that the owner gives work to, or nothing if no owner runs."""
        state: Any = self.redis.get(self.channel.prefix + keyspace.OWNER_ALIVE)
        return decode(state, OwnerState).oldest_worker if state else ""

    def holds(self, lease: str) -> bool:
        """Whether the owner still wants the result of this lease."""
        return bool(self.redis.sismember(keyspace.leases(self.channel.namespace), lease))
