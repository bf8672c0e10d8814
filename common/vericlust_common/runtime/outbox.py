"""How a worker or a verifier sends messages to the owner."""

import tenacity
from redis import RedisError

from vericlust_common.protocol import keyspace
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.messages import Message

_PATIENCE_SECONDS = 120

patiently = tenacity.retry(
    retry=tenacity.retry_if_exception_type(RedisError),
    stop=tenacity.stop_after_delay(_PATIENCE_SECONDS),
    wait=tenacity.wait_fixed(0.5),
    reraise=True,
)
"""Repeat a function while Redis is away or full. Work in hand is worth waiting for."""


class Outbox:
    """A connection to Redis that signs what it pushes. Its methods raise RedisError."""

    def __init__(self, credential: Credential) -> None:
        self.redis = credential.connect()
        self.channel = credential.channel()
        self.key = keyspace.outbox(credential.login)

    def push(self, message: Message) -> None:
        self.redis.lpush(self.key, self.channel.pack(message))

    def push_if_heard(self, message: Message) -> None:
        """Push only while an owner runs. Unread, routine messages would look like a flood."""
        if self.redis.exists(keyspace.OWNER_ALIVE):
            self.push(message)

    def holds(self, lease: str) -> bool:
        """Whether the owner still wants the result of this lease."""
        return bool(self.redis.sismember(keyspace.leases(self.channel.login), lease))
