"""The owner's side of a client's request: its blobs, and the one response that it gets."""

from contextlib import suppress
from dataclasses import dataclass

from redis import Redis, RedisError

from vericlust_common.errors import InputError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.channels import SignedChannel
from vericlust_common.protocol.messages import Refusal, Reply, Response
from vericlust_common.shipping import CLIENT_BLOB_SECONDS, Depot

_RESPONSE_SECONDS = 60


@dataclass(frozen=True)
class Caller:
    redis: Redis
    link: SignedChannel
    request: str
    name: str
    is_operator: bool

    def reply(self, body: Reply) -> None:
        """A response that Redis loses is made up for when the client asks again."""
        key = keyspace.inbound(self.link.login, self.request)
        try:
            packed = self.link.pack(Response(id=self.request, body=body))
        except InputError as error:
            refusal = Refusal(cause="unfinished", message=f"the owner cannot respond: {error}")
            packed = self.link.pack(Response(id=self.request, body=refusal))
        with suppress(RedisError):
            pipeline = self.redis.pipeline(transaction=False)
            pipeline.lpush(key, packed)
            pipeline.expire(key, _RESPONSE_SECONDS)
            pipeline.execute()

    def uploads(self) -> Depot:
        return Depot(self.redis, self.link, keyspace.outbound(self.link.login, self.request))

    def downloads(self) -> Depot:
        prefix = keyspace.inbound(self.link.login, self.request)
        return Depot(self.redis, self.link, prefix, CLIENT_BLOB_SECONDS)
