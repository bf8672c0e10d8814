"""Runs orders inside one of a station's processes, one at a time."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pkgutil import resolve_name
from typing import TypeVar

from redis import RedisError

from vericlust_common import logs
from vericlust_common.errors import MalformedError, VericlustError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.messages import (
    MAX_FAILURE_CHARACTERS,
    Failure,
    Heartbeat,
    Order,
    WirePayload,
)
from vericlust_common.protocol.payloads import Payload
from vericlust_common.runtime import handlers
from vericlust_common.runtime.handlers import Handler
from vericlust_common.runtime.outbox import Outbox
from vericlust_common.runtime.settings import RuntimeSettings
from vericlust_common.shipping import Depot

A = TypeVar("A")
R = TypeVar("R")

WITHDRAWN_STATUS = 75
_RETRY_SECONDS = 0.5
_PATIENCE_SECONDS = 120
_TICK_SECONDS = 0.03
"""An order that is answered within one of these needs no heartbeat."""


@dataclass
class _Running:
    order: Order
    next_beat: float = field(default_factory=lambda: time.monotonic() + _TICK_SECONDS)


class Runner:
    def __init__(self, settings: RuntimeSettings) -> None:
        credential = settings.credential
        self._name = settings.name
        self._outbox = Outbox(credential)
        self._link, self._redis = self._outbox.link, self._outbox.redis
        self._handler: Handler = resolve_name(settings.handler)(
            credential, **settings.handler_options
        )
        self._beats = count()
        self._running: _Running | None = None
        threading.Thread(target=self._beat_for_ever, daemon=True).start()

    def run(self, packed: bytes) -> None:
        try:
            order: Order = self._link.unpack(packed, Order)
        except MalformedError as error:
            logs.warning("order.dropped", detail=str(error))
            return
        try:
            self._running = _Running(order)
            self._answer(order)
        except Exception as error:
            # The handler's faults must reach the owner, and must not stop the station.
            expected = isinstance(error, VericlustError | RedisError)
            (logs.warning if expected else logs.exception)(
                "order.failed", job=order.job, detail=str(error)
            )
            text = f"{type(error).__name__}: {error}"[:MAX_FAILURE_CHARACTERS]
            self._patiently(
                self._outbox.push, Failure(ticket=order.ticket, worker=self._name, error=text)
            )
        finally:
            self._running = None

    def _answer(self, order: Order) -> None:
        scope = keyspace.attempt_scope(order.job, order.attempt)
        inputs = Depot(self._redis, self._link, keyspace.inbound(self._link.login, scope))
        outputs = Depot(self._redis, self._link, keyspace.outbound(self._link.login, order.ticket))

        def ship(result: Payload) -> WirePayload:
            return self._patiently(outputs.send, result)

        task = inputs.receive(order.task)
        answer = handlers.answer(self._handler, order, task, self._name, ship)
        # The owner closes the ticket when it has the answer, and that is no call to stop.
        self._running = None
        self._patiently(self._outbox.push, answer)

    def _patiently(self, send: Callable[[A], R], what: A) -> R:
        """Finished work is worth waiting out a Redis that is away or full."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                return send(what)
            except RedisError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_RETRY_SECONDS)

    def _beat_for_ever(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            running = self._running
            if running and time.monotonic() >= running.next_beat:
                with suppress(RedisError):
                    self._renew(running)

    def _renew(self, running: _Running) -> None:
        ticket, beat = running.order.ticket, next(self._beats)
        self._outbox.push_if_heard(Heartbeat(ticket=ticket, worker=self._name, count=beat))
        stands = self._redis.exists(keyspace.inbound(self._link.login, ticket))
        if not stands and self._running is running:
            # Native code cannot be interrupted. Celery starts another process in this one's place.
            logs.warning("order.withdrawn", job=running.order.job)
            os._exit(WITHDRAWN_STATUS)
        running.next_beat = time.monotonic() + running.order.beat_seconds
