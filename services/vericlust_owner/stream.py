"""Copies the ledger's events to a bounded Redis Stream, under their own numbers."""

from typing import Any

import msgspec
from redis import Redis, RedisError

from vericlust_common.protocol import keyspace
from vericlust_owner.ledger import Ledger

_PAGE = 1000


class EventStream:
    def __init__(self, redis: Redis, ledger: Ledger, length: int) -> None:
        self._redis = redis
        self._ledger = ledger
        self._length = length
        self._published: int | None = None

    def forget_position(self) -> None:
        """Redis may have lost events, so ask it where it stands."""
        self._published = None

    def publish(self) -> None:
        """Call only after a commit. What fails now is sent by a later call."""
        try:
            if self._published is None:
                self._published = self._find_position()
            while events := self._ledger.events(self._published, _PAGE):
                pipeline = self._redis.pipeline(transaction=False)
                for event in events:
                    fields = msgspec.to_builtins(event)
                    pipeline.xadd(keyspace.EVENTS, fields, f"{event.number}-0", self._length)
                pipeline.execute()
                self._published = events[-1].number
        except RedisError:
            self.forget_position()

    def _find_position(self) -> int:
        newest: Any = self._redis.xrevrange(keyspace.EVENTS, count=1)
        position = int(newest[0][0].split(b"-")[0]) if newest else 0
        last = self._ledger.last_event_number()
        if position > last:  # The stream is from a ledger that has since been replaced.
            self._redis.unlink(keyspace.EVENTS)
            position = 0
        return max(position, last - self._length)
