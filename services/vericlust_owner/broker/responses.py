"""The owner's responses to clients."""

from functools import partial
from typing import Any

from redis import Redis

from vericlust_common.errors import InputError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.channels import SignedChannel
from vericlust_common.protocol.client_messages import Refusal, Reply, Response
from vericlust_common.protocol.messages import Party
from vericlust_common.storage.redis import EXPIRY_SECONDS, RedisStore
from vericlust_owner.api import Caller


class Responses:
    """Collects responses for the next round trip. One that Redis loses is asked for again."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._waiting: list[tuple[str, bytes]] = []

    def caller(self, party: Party, channel: SignedChannel, request: str) -> Caller:
        store = partial(RedisStore, self._redis, channel)
        return Caller(
            party,
            request,
            send=partial(self._add, channel, request),
            uploads=partial(store, keyspace.outbound(channel.namespace, request)),
            downloads=partial(store, keyspace.inbound(channel.namespace, request)),
        )

    def add_changes(self, pipeline: Any) -> None:
        waiting, self._waiting = self._waiting, []
        for key, packed in waiting:
            pipeline.lpush(key, packed)
            pipeline.expire(key, EXPIRY_SECONDS)

    def _add(self, channel: SignedChannel, request: str, body: Reply) -> None:
        try:
            packed = channel.pack(Response(id=request, body=body))
        except InputError as error:
            refusal = Refusal(cause="unfinished", message=f"the owner cannot respond: {error}")
            packed = channel.pack(Response(id=request, body=refusal))
        self._waiting.append((keyspace.inbound(channel.namespace, request), packed))
