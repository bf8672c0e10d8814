"""A station's way to the owner."""

from vericlust_common.protocol import keyspace
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.messages import Message


class Outbox:
    """Its methods raise RedisError."""

    def __init__(self, credential: Credential) -> None:
        self.redis = credential.connect()
        self.link = credential.channel()

    def push(self, message: Message) -> None:
        self.redis.lpush(keyspace.outbox(self.link.login), self.link.pack(message))

    def push_if_heard(self, message: Message) -> None:
        """With no owner to read them, routine messages would pile up and look like a flood."""
        if self.redis.exists(keyspace.OWNER_ALIVE):
            self.push(message)
