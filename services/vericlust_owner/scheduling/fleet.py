"""The pools and verifiers: who is present, how busy they are, and what they have cached."""

from __future__ import annotations

from collections import Counter, OrderedDict
from dataclasses import dataclass, field
from typing import Any

from vericlust_common.errors import MalformedError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.messages import Presence
from vericlust_common.protocol.records import Placement
from vericlust_common.protocol.versions import is_older
from vericlust_owner.scheduling.backoff import PoolBackoff

MAX_WORKERS = 500
_REMEMBERED_CACHE_KEYS = 4096


@dataclass(slots=True, eq=False)
class Worker:
    """One worker of a pool, or one verifier."""

    name: str
    pool: Pool
    slots: int = 0
    kinds: frozenset[str] = frozenset()
    presence: Presence | None = None
    version: str = ""
    process: str = ""
    too_old: bool = False
    """If so, it counts as having no slot and no kind."""
    heard: float = 0.0
    avoided_until: float = 0.0
    """It held up a task, so until then it gets work only if no other worker is present."""
    cached: OrderedDict[str, None] = field(default_factory=OrderedDict)
    free_slots: int = 0

    def remember(self, cache_key: str) -> None:
        self.cached[cache_key] = None
        self.cached.move_to_end(cache_key)
        self.pool.holders.setdefault(cache_key, {})[self] = None
        if len(self.cached) > _REMEMBERED_CACHE_KEYS:
            self.forget_oldest()

    def forget_oldest(self) -> None:
        _remove(self.pool.holders, self.cached.popitem(last=False)[0], self)

    def avoid(self, until: float) -> None:
        self.avoided_until = until
        self.pool.avoids_until = max(self.pool.avoids_until, until)


_Workers = dict[Worker, None]
"""An ordered set."""


@dataclass(slots=True, eq=False)
class Pool:
    """The workers that share one login. The verifiers are such a group too."""

    name: str
    login: str
    backoff: PoolBackoff
    holders: dict[str, _Workers]
    """By cache key, the workers that have it. All pools share this."""
    active: bool = True
    workers: dict[str, Worker] = field(default_factory=dict)
    slots: int = 0
    slots_by_kind: Counter[str] = field(default_factory=Counter)
    workers_by_kind: Counter[str] = field(default_factory=Counter)
    by_free_slots: dict[int, _Workers] = field(default_factory=dict)
    """The workers that have any, each group in the order in which they came to it."""
    avoids_until: float = 0.0
    """The latest `avoided_until` of its workers."""
    busy: int = 0
    """Open leases, and slots that are held for a first task."""
    busy_by_worker: Counter[str] = field(default_factory=Counter)
    attempts_by_kind: Counter[str] = field(default_factory=Counter)
    last_busy: float = 0.0
    """When any of its workers last said something about a task."""

    def has_free_slot(self, kind: str) -> bool:
        """If only some workers offer the kind, the free slot may be another's."""
        return self.busy < self.slots and kind in self.slots_by_kind

    def can_start(self, kind: str) -> bool:
        """A job may start and wait for one of its kind's few workers, or others would starve it."""
        taken = min(self.busy, self.attempts_by_kind[kind])
        return self.busy < self.slots and taken < self.slots_by_kind[kind]

    def see(self, presence: Presence, now: float, oldest_version: str) -> bool:
        """Return whether it says anything new. Raises MalformedError past the limit on workers."""
        worker = self.workers.get(presence.worker)
        if worker and worker.presence == presence:
            worker.heard = now
            return False
        if worker is None:
            if len(self.workers) >= MAX_WORKERS:
                raise MalformedError(f"a pool can have at most {MAX_WORKERS} workers")
            worker = self.workers[presence.worker] = Worker(presence.worker, self)
        worker.version, worker.process = presence.version, presence.process
        worker.too_old = is_older(presence.version, oldest_version)
        if worker.too_old:
            self._resize(worker, 0, frozenset())
        else:
            self._resize(worker, presence.slots, presence.kinds)
        worker.presence, worker.heard = presence, now
        return True

    def forget(self, name: str) -> None:
        if worker := self.workers.pop(name, None):
            self._resize(worker, 0, frozenset())
            while worker.cached:
                worker.forget_oldest()

    def count_lease(self, name: str, change: int) -> None:
        """A lease has come to this worker's name, or left it."""
        self.busy_by_worker[name] += change
        if not self.busy_by_worker[name]:  # A pool can make up any number of names.
            del self.busy_by_worker[name]
        if worker := self.workers.get(name):
            self._count_free_slots(worker)

    def _count_free_slots(self, worker: Worker) -> None:
        if worker.free_slots > 0:
            _remove(self.by_free_slots, worker.free_slots, worker)
        worker.free_slots = worker.slots - self.busy_by_worker.get(worker.name, 0)
        if worker.free_slots > 0:
            self.by_free_slots.setdefault(worker.free_slots, {})[worker] = None

    def _resize(self, worker: Worker, slots: int, kinds: frozenset[str]) -> None:
        if (worker.slots, worker.kinds) != (slots, kinds):
            # Counter's -= and += visit every kind, and a pool can make up thousands.
            self.slots_by_kind.subtract(dict.fromkeys(worker.kinds, worker.slots))
            self.slots_by_kind.update(dict.fromkeys(kinds, slots))
            self.workers_by_kind.subtract(worker.kinds)
            self.workers_by_kind.update(kinds)
            for counts in (self.slots_by_kind, self.workers_by_kind):
                for kind in worker.kinds | kinds:
                    if not counts[kind]:
                        del counts[kind]
            self.slots += slots - worker.slots
            worker.slots, worker.kinds = slots, kinds
            self._count_free_slots(worker)


class Fleet:
    """Every pool, by name, and the verifiers."""

    def __init__(self, rest_seconds: float) -> None:
        self._rest_seconds = rest_seconds
        self.pools: dict[str, Pool] = {}
        self.verifiers = Pool("", keyspace.VERIFIER, PoolBackoff(0), {})
        self.holders: dict[str, _Workers] = {}

    def pool(self, name: str) -> Pool:
        """The pool of this name, which is added if it is new."""
        if name not in self.pools:
            login = keyspace.login("pool", name)
            self.pools[name] = Pool(name, login, PoolBackoff(self._rest_seconds), self.holders)
        return self.pools[name]

    def by_login(self, login: str) -> Pool:
        return self.verifiers if login == keyspace.VERIFIER else self.pool(login.partition(":")[2])

    @property
    def may_have_free_slot(self) -> bool:
        for pool in self.pools.values():  # noqa: SIM110 (every stimulus asks, and any() is slower)
            if pool.busy < pool.slots and pool.active:
                return True
        return False

    def in_service(self, placement: Placement) -> list[Pool]:
        """The active pools that this placement allows, with workers or without."""
        return [pool for pool in self.pools.values() if pool.active and placement.allows(pool.name)]

    def offering(self, kind: str) -> list[Pool]:
        """The active pools that have workers for this kind, busy or not."""
        return [pool for pool in self.pools.values() if pool.active and pool.slots_by_kind[kind]]

    def forget_silent(self, since: float) -> None:
        for pool in (self.verifiers, *self.pools.values()):
            for name in [name for name, worker in pool.workers.items() if worker.heard <= since]:
                pool.forget(name)


def _remove(index: dict[Any, _Workers], key: object, worker: Worker) -> None:
    del index[key][worker]
    if not index[key]:
        del index[key]
