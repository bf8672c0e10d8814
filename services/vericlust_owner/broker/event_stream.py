"""Copies the ledger's events to bounded Redis Streams, under their own numbers."""

from typing import Any

import msgspec
from redis import Redis, RedisError

from vericlust_common.protocol import keyspace
from vericlust_common.protocol.records import PoolState
from vericlust_owner.ledger import Ledger

_PAGE = 1000


class EventStream:
    """Publishes every event on `events`, and those of a submitter's jobs on its own stream too."""

    def __init__(self, redis: Redis, ledger: Ledger, length: int, prefix: str = "") -> None:
        self._prefix = prefix
        self._shared = prefix + keyspace.EVENTS
        self._redis = redis
        self._ledger = ledger
        self._length = length
        self._positions: dict[str, int] = {}
        """The newest number on each stream, as far as it is known."""

    def forget_positions(self) -> None:
        """Redis may have lost events, so ask it where each stream stands."""
        self._positions = {}

    def publish(self) -> None:
        """Call only after a commit. What fails now is sent by a later call."""
        try:
            while page := self._ledger.events_with_clients(self._position(self._shared), _PAGE):
                pipeline = self._redis.pipeline(transaction=False)
                for event, client in page:
                    fields = msgspec.to_builtins(event)
                    for stream in self._streams_for(client):
                        if event.number > self._position(stream):
                            self._positions[stream] = event.number
                            pipeline.xadd(stream, fields, f"{event.number}-0", self._length)
                pipeline.execute()
        except RedisError:
            self.forget_positions()

    def _streams_for(self, client: str | None) -> list[str]:
        """The shared stream comes last, because publishing resumes from where it stands."""
        entry = self._ledger.parties().get(keyspace.login("submitter", client or ""))
        if entry and entry.party.role == "submitter" and entry.state is PoolState.ACTIVE:
            return [keyspace.events(self._prefix + entry.party.login), self._shared]
        return [self._shared]

    def _position(self, stream: str) -> int:
        if stream not in self._positions:
            newest: Any = self._redis.xrevrange(stream, count=1)
            position = int(newest[0][0].split(b"-")[0]) if newest else 0
            last = self._ledger.last_event_number()
            if position > last:  # The stream is from before the ledger was restored.
                self._redis.unlink(stream)
                position = 0
            self._positions[stream] = max(position, last - self._length)
        return self._positions[stream]
