"""The owner's Prometheus metrics."""

from collections.abc import Callable
from functools import cache
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    start_http_server,
)

from vericlust_common.errors import InputError
from vericlust_common.protocol.events import Action, Event
from vericlust_common.protocol.records import JobState, PoolState, PoolStatus

_BUCKETS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10_000)


class Metrics:
    """Counters and gauges, in a registry of their own."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        shared: dict[str, Any] = {"namespace": "vericlust", "registry": registry}
        self._events = Counter(
            "events", "Events, by action and pool.", ["action", "pool"], **shared
        )
        self._events_of = cache(self._events.labels)  # `labels` takes longer than counting.
        self._dropped = Counter("dropped_messages", "Bad or stale messages.", ["login"], **shared)
        self._seconds = Histogram(
            "job_seconds", "From submission to the end.", ["state"], buckets=_BUCKETS, **shared
        )
        self._jobs = Gauge("jobs", "Open jobs.", ["state"], **shared)
        self._pools = Gauge("pool", "A pool's size and load.", ["pool", "measure"], **shared)
        self._wanted = Gauge(
            "slots_wanted", "Busy slots, and waiting work that a pool may take.", ["pool"], **shared
        )
        self._oldest = Gauge(
            "oldest_waiting_seconds", "The age of the oldest job that is not running.", **shared
        )
        self._usable = Gauge("usable", "Whether the owner can use it.", ["resource"], **shared)
        self._verifiers = Gauge("verifiers", "Verifiers that are present.", **shared)
        self._start_events_at_zero("", ("job", "client", "check"))
        for state in JobState:
            if state.final:
                self._seconds.labels(state)

    def add_login(self, login: str) -> None:
        """Start a party's series at 0. Prometheus would miss the first rise of a new series."""
        self._dropped.labels(login)
        group, _, name = login.partition(":")
        if group == "pool":
            self._start_events_at_zero(name, ("attempt", "task", "check", "pool"))

    def _start_events_at_zero(self, pool: str, subjects: tuple[str, ...]) -> None:
        for action in Action:
            if action.subject in subjects:
                self._events.labels(action, pool)

    def serve(self, host: str, port: int) -> None:
        try:
            start_http_server(port, host, self._registry)
        except OSError as error:
            raise InputError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from error

    def watch(self, resource: str, is_usable: Callable[[], bool]) -> None:
        """Each scrape calls `is_usable`, on the server's thread."""
        self._usable.labels(resource).set_function(is_usable)

    def count_event(self, event: Event) -> None:
        self._events_of(event.action, event.pool).inc()

    def count_dropped(self, login: str) -> None:
        self._dropped.labels(login).inc()

    def time_job(self, state: str, seconds: float) -> None:
        self._seconds.labels(state).observe(seconds)

    def show_load(self, queued: int, running: int, pools: list[PoolStatus], verifiers: int) -> None:
        self._jobs.labels("queued").set(queued)
        self._jobs.labels("running").set(running)
        self._verifiers.set(verifiers)
        for pool in pools:
            self._pools.labels(pool.pool, "active").set(pool.state is PoolState.ACTIVE)
            self._pools.labels(pool.pool, "workers").set(len(pool.workers))
            self._pools.labels(pool.pool, "slots").set(pool.slots)
            self._pools.labels(pool.pool, "busy").set(pool.busy)
            self._pools.labels(pool.pool, "too_old").set(len(pool.too_old))
            self._wanted.labels(pool.pool).set(pool.slots_wanted)

    def show_oldest_waiting(self, seconds: float) -> None:
        self._oldest.set(seconds)
