"""Keeps Redis as the owner needs it through restarts, wipes and outages."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from redis import AuthenticationError, Redis, RedisError
from redis.exceptions import NoPermissionError

from vericlust_common import logs
from vericlust_common.errors import InputError, VericlustError
from vericlust_common.protocol.client_messages import OwnerState
from vericlust_common.protocol.credentials import OwnerCredential
from vericlust_owner.broker import logins
from vericlust_owner.broker.claim import CLAIM_SECONDS, OwnerBusyError, OwnerClaim
from vericlust_owner.broker.memory import measure_memory
from vericlust_owner.broker.pressure import Pressure
from vericlust_owner.broker.suitability import require_suitable
from vericlust_owner.ledger import PartyEntry

_ROUND_SECONDS = 0.5
_INSPECTION_SECONDS = 10
"""How often a shared Redis is checked again, since others can change its settings."""


class RedisSupervisor:
    """A thread that renews the owner's claim, rewrites lost logins and reports outages."""

    def __init__(
        self,
        redis: Redis,
        credential: OwnerCredential,
        claim: OwnerClaim,
        on_health: Callable[[bool], None],
    ) -> None:
        """`on_health` gets False when Redis has failed or lost data, and True when it is well."""
        self.memory = OwnerState(0, 0)
        self._redis = redis
        self._credential = credential
        self._prefix = credential.redis.prefix
        self._next_inspection = 0.0
        self._claim = claim
        self._on_health = on_health
        self._pressure = Pressure(redis)
        self._parties: list[PartyEntry] = []
        self._logins_stale = True
        self._logins_lock = threading.Lock()
        self._failed = self._logged = False
        self._run_id: object = None
        self._fatal: VericlustError | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._supervise, daemon=True)

    def start(
        self, parties: list[PartyEntry], stopping: threading.Event, *, first_start: bool
    ) -> bool:
        """Wait for Redis and claim it. Returns False if told to stop. Raises InputError."""
        self._parties, give_up = parties, None
        while not stopping.is_set():
            try:
                self._take_over(first_start)
                self._thread.start()
                return True
            except OwnerBusyError:
                # The claim of an owner that has died lapses in this time.
                give_up = give_up or time.monotonic() + CLAIM_SECONDS + 1
                if time.monotonic() > give_up:
                    raise
            except (AuthenticationError, NoPermissionError) as error:
                cure = (
                    "have its administrator apply the rules that `vericlust acl` prints"
                    if self._prefix
                    else "start it with this deployment's redis.conf"
                )
                raise InputError(f"Redis refuses the owner's login ({error}); {cure}") from error
            except RedisError as error:
                self._log_outage(error)
            stopping.wait(_ROUND_SECONDS / 2)
        return False

    def set_parties(self, credential: OwnerCredential, parties: list[PartyEntry]) -> None:
        with self._logins_lock:
            self._credential = credential
            self._parties, self._logins_stale = parties, True
        with suppress(RedisError):
            self._write_logins()

    def report_failure(self) -> None:
        """Say that another thread met an error, so that Redis's return is reported too."""
        self._failed = True

    def raise_if_failed(self) -> None:
        """Raise what made the thread give up, such as another owner's taking over."""
        if self._fatal:
            raise self._fatal
        if not self._thread.is_alive():
            raise RuntimeError("the supervisor's thread died; the log has the cause")

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()
        with suppress(RedisError):
            self._claim.release()

    def _take_over(self, first_start: bool) -> None:
        self._inspect()
        keys = logins.owners_keys(self._prefix)
        for entry in self._parties:
            keys |= logins.lasting_keys(entry.party, self._prefix)
        self.memory = measure_memory(self._redis, shared=bool(self._prefix))
        self._claim.acquire(self.memory, keys, first_start=first_start)
        # The tasks that an earlier owner sent, and what came back, mean nothing to this one.
        runners = [entry.party for entry in self._parties if entry.party.runs_tasks]
        self._redis.unlink(
            *(key for party in runners for key in logins.lasting_keys(party, self._prefix))
        )
        self._round()

    def _supervise(self) -> None:
        while not self._stopping.wait(_ROUND_SECONDS):
            try:
                self._round()
            except RedisError as error:
                self._log_outage(error)
                self._failed = True
                self._on_health(False)
            except VericlustError as error:
                self._fatal = error
                return

    def _round(self) -> None:
        failed, self._failed = self._failed, False
        self.memory = measure_memory(self._redis, shared=bool(self._prefix))
        stood = self._claim.renew(self.memory)
        # A restart from a snapshot keeps the keys, but loses the logins.
        server: Any = self._redis.info("server")
        restarted, self._run_id = server["run_id"] != self._run_id, server["run_id"]
        if disturbed := failed or restarted or not stood:
            self._logins_stale = True
            self._on_health(False)
        if restarted or time.monotonic() >= self._next_inspection:
            self._inspect()
        self._write_logins()
        self._pressure.check()
        if disturbed:
            self._on_health(True)
        if self._logged:
            self._logged = False
            logs.info("redis.available")

    def _inspect(self) -> None:
        if self._prefix:
            require_suitable(self._redis, self._credential.redis)
        self._next_inspection = time.monotonic() + _INSPECTION_SECONDS

    def _write_logins(self) -> None:
        with self._logins_lock:
            if self._logins_stale:
                logins.synchronize(self._redis, self._credential, self._parties)
                self._logins_stale = False

    def _log_outage(self, error: RedisError) -> None:
        if not self._logged:
            self._logged = True
            logs.warning("redis.unavailable", detail=str(error))
