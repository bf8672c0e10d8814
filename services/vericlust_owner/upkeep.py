"""Keeps Redis as the owner needs it, whatever it has lost: logins, presence and no litter."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
from redis import Redis, RedisError

from vericlust_common import logs
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.messages import OwnerState
from vericlust_owner import logins
from vericlust_owner.janitor import Janitor
from vericlust_owner.ledger import PartyEntry
from vericlust_owner.room import Room
from vericlust_owner.switchboard import Switchboard

_ROUND_SECONDS = 0.5
_ALIVE_SECONDS = 5


@dataclass(kw_only=True)
class Upkeep:
    redis: Redis
    room: Room
    switchboard: Switchboard
    janitor: Janitor
    on_disturbance: Callable[[], None]
    state: OwnerState = field(default_factory=lambda: OwnerState(0, 0))
    _parties: list[PartyEntry] = field(default_factory=list)
    _logins_stale: bool = True
    _unavailable: bool = False
    _run_id: object = None
    _left: threading.Event = field(default_factory=threading.Event)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def set_parties(self, parties: list[PartyEntry]) -> None:
        with self._lock:
            self._parties, self._logins_stale = parties, True
        with suppress(RedisError):
            self._write_logins()

    def start(self) -> None:
        """Clear what an earlier owner left, and appear. Raises RedisError."""
        for pattern in ("pool:*", f"{keyspace.VERIFIER}:*"):
            logins.delete_keys(self.redis, pattern)
        self._round()

    def run_for_ever(self) -> None:
        while not self._left.wait(_ROUND_SECONDS):
            try:
                self._round()
            except RedisError as error:
                if not self._unavailable:
                    logs.warning("redis.unavailable", detail=str(error))
                self._unavailable = True
                self._note_disturbance()

    def leave(self) -> None:
        self._left.set()
        with suppress(RedisError):
            self.redis.unlink(keyspace.OWNER_ALIVE)

    def _round(self) -> None:
        # A full Redis refuses SET, but allows this and the janitor's work.
        wiped = not self.redis.expire(keyspace.OWNER_ALIVE, _ALIVE_SECONDS)
        # A quick restart from a snapshot keeps the keys, but loses the logins.
        server: Any = self.redis.info("server")
        restarted, self._run_id = server["run_id"] != self._run_id, server["run_id"]
        if wiped or restarted or self.switchboard.paused.is_set():
            self._note_disturbance()
        self._write_logins()
        self.janitor.sweep()
        self.state = self.room.measure()
        self.redis.set(keyspace.OWNER_ALIVE, msgspec.msgpack.encode(self.state), ex=_ALIVE_SECONDS)
        self.switchboard.paused.clear()
        if self._unavailable:
            self._unavailable = False
            logs.info("redis.available")

    def _note_disturbance(self) -> None:
        self._logins_stale = True
        self.switchboard.pause()
        self.on_disturbance()

    def _write_logins(self) -> None:
        with self._lock:
            if self._logins_stale:
                logins.synchronize(self.redis, self._parties)
                self._logins_stale = False
