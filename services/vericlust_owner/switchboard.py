"""The owner's one reader of Redis: it checks every incoming message and routes it."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from redis import Redis, RedisError

from vericlust_common import logs
from vericlust_common.errors import MalformedError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.channels import SignedChannel
from vericlust_common.protocol.messages import Answer, Request, RuntimeMessage
from vericlust_owner.flooding import Allowance
from vericlust_owner.posting import queued_orders
from vericlust_owner.tickets import Tickets

_TICK_SECONDS = 0.25
_BATCH = 16
# A pool may send this many messages, or units of 16 KiB, beside its answers.
_BURST, _PER_SECOND, _UNIT_BYTES = 5000, 1000, 2**14


@dataclass(frozen=True, kw_only=True)
class Listeners:
    """Called on the switchboard's thread."""

    request: Callable[[str, Request], None]
    dropped: Callable[[str], None]
    flood: Callable[[str, str], None]


class Switchboard:
    def __init__(self, redis: Redis, tickets: Tickets, listeners: Listeners) -> None:
        self.links: Mapping[str, SignedChannel] = {}
        """By login. Replaced whole, never changed in place."""
        self.tickets = tickets
        self.lock = threading.Lock()
        """Guards `tickets`."""
        self.paused = threading.Event()
        self._redis = redis
        self._listeners = listeners
        self._chatter = Allowance(_BURST, _PER_SECOND)
        self._drop_logs = Allowance(burst=50, per_second=1)
        self._muted_until = 0.0
        self._turn = 0

    def run_for_ever(self) -> None:
        last_tick = time.monotonic()
        while True:
            try:
                self._wait_for_message()
                if (elapsed := time.monotonic() - last_tick) >= _TICK_SECONDS:
                    last_tick += elapsed
                    # A long gap means that the owner was frozen, not that workers were silent.
                    self._tick(min(elapsed, 4 * _TICK_SECONDS))
            except RedisError:
                self.pause()
                time.sleep(_TICK_SECONDS)
                last_tick = time.monotonic()

    def pause(self) -> None:
        """Redis has failed. Until the upkeep finds it well, no lease runs and no attempt starts."""
        self.paused.set()
        with self.lock:
            self.tickets.excuse_all()

    def _wait_for_message(self) -> None:
        """Redis serves the first list that is not empty, so each turn starts at the next one."""
        outboxes = [keyspace.outbox(login) for login in self.links]
        self._turn = (self._turn + 1) % len(outboxes)
        rotated = outboxes[self._turn :] + outboxes[: self._turn]
        popped: Any = self._redis.blmpop(
            _TICK_SECONDS, len(rotated), *rotated, direction="RIGHT", count=_BATCH
        )
        if popped:
            login = popped[0].decode().removesuffix(keyspace.outbox(""))
            for data in popped[1]:
                self._route(login, data)

    def _tick(self, seconds: float) -> None:
        with self.lock:
            waiting = {each.login for each in self.tickets.open.values() if not each.worker}
        still_queued = {ticket for login in waiting for ticket in queued_orders(self._redis, login)}
        for login in self.links:
            if not login.startswith("client:"):
                self._drain(login)
        with self.lock:
            self.tickets.advance(0.0 if self.paused.is_set() else seconds, still_queued)

    def _drain(self, login: str) -> None:
        """Read what waits now, but no more than a pool may send at once."""
        for _ in range(_BURST // _BATCH):
            batch: Any = self._redis.rpop(keyspace.outbox(login), _BATCH) or []
            for data in batch:
                self._route(login, data)
            if len(batch) < _BATCH:
                return

    def _route(self, login: str, data: bytes) -> None:
        if (link := self.links.get(login)) is None:
            return
        cost = 1 + len(data) // _UNIT_BYTES
        try:
            if login.startswith("client:"):
                self._listeners.request(login, link.unpack(data, Request))
            else:
                message = link.unpack(data, RuntimeMessage)
                with self.lock:
                    self.tickets.receive(login, message)
                if isinstance(message, Answer):
                    cost = -1  # It was asked for, and so was any first heartbeat before it.
        except MalformedError as error:
            self._listeners.dropped(login)
            self._log_drop(login, error)
        if login.startswith("pool:") and self._chatter.exceeded(login, cost):
            self._listeners.flood(login, "it flooded the owner with messages")

    def _log_drop(self, login: str, error: MalformedError) -> None:
        """A flood of bad messages must not become a flood of log lines."""
        if time.monotonic() >= self._muted_until:
            logs.warning("message.dropped", login=login, detail=str(error)[:200])
            if self._drop_logs.exceeded("", 1):
                self._muted_until = time.monotonic() + 10
