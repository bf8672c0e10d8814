"""The main process of a worker or verifier: it announces itself, and drains when told to stop."""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from types import FrameType

import psutil
from redis import AuthenticationError, RedisError

from vericlust_common import logs
from vericlust_common.errors import UnfinishedError
from vericlust_common.health import HealthFile
from vericlust_common.protocol import renewal
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.keyspace import new_id
from vericlust_common.protocol.messages import (
    MAX_FAILURE_CHARACTERS,
    Presence,
    TaskFailure,
    WorkerLeaving,
)
from vericlust_common.protocol.versions import is_older
from vericlust_common.runtime.cache_folder import CacheFolder
from vericlust_common.runtime.celery_adapter.consumer import Consumer
from vericlust_common.runtime.outbox import Outbox
from vericlust_common.runtime.settings import DRAIN_SIGNAL, STOP_SIGNALS, Capacity, RuntimeSettings

_PRESENCE_SECONDS = 1.0
_SWEEP_SECONDS = 1.0
_LOOK_SECONDS = 2.0
_FIRST_CONTACT_SECONDS = 0.2


class Runtime:
    """Runs a worker's or a verifier's handler on the tasks that the owner sends."""

    def __init__(
        self,
        settings: RuntimeSettings,
        capacity: Capacity,
        credential_file: Path,
        health_file: Path | None = None,
    ) -> None:
        self._credential_file = credential_file
        self._rotated = self._told_to_stop = False
        self._ending = threading.Lock()
        self._settings = settings
        self._role = "worker" if settings.credential.role == "pool" else "verifier"
        self._capacity = capacity
        self._health_file = HealthFile(health_file)
        self._outbox = Outbox(settings.credential)
        self._cache = CacheFolder(settings.cache)
        self._draining = threading.Event()
        self._out_of_time = threading.Event()
        self._problem, self._process = "", new_id()
        self._version, self._needed_version = version("vericlust"), ""
        logs.configure(settings.name)
        inherited = psutil.Process().children()  # From before a restart in place; they are ending.
        threading.Thread(target=psutil.wait_procs, args=[inherited], daemon=True).start()
        announcer = threading.Thread(target=self._announce_until_draining, daemon=True)
        self._consumer = Consumer(settings, capacity, announcer.start, self._on_process_lost)

    def serve(self) -> None:
        """Run until SIGTERM or SIGINT. Raises UnfinishedError if Celery gives up.

        After a rotation the process starts itself again, with the new credential.
        """
        threading.Thread(target=self._drain_when_told, daemon=True).start()
        for number in STOP_SIGNALS:
            signal.signal(number, self._on_signal)
        renewal.watch(self._credential_file, self._settings.credential, self._on_rotation)
        login = self._settings.credential.login
        logs.info(f"{self._role}.started", login=login, slots=self._capacity.slots)
        # Celery would retry too, but with ever longer pauses.
        while not self._reach_redis(self._outbox.redis.ping):
            if self._draining.wait(_FIRST_CONTACT_SECONDS):
                break
        else:
            threading.Thread(target=self._sweep_cache, daemon=True).start()
            self._consumer.run()
        self._leave()
        if not self._draining.is_set():
            raise UnfinishedError("Celery stopped with an error; the log above has the cause")

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._told_to_stop = True
        (self._out_of_time if self._draining.is_set() else self._draining).set()
        self._consumer.stop_when_idle()

    def _on_rotation(self, _: Credential) -> None:
        """The owner has taken its tasks back already, so there is nothing to wait for."""
        self._rotated = True
        self._out_of_time.set()
        self._draining.set()
        self._consumer.stop_when_idle()

    def _announce_until_draining(self) -> None:
        presence = self._presence(self._capacity.slots)
        while not self._draining.is_set():
            if self._reach_redis(lambda: self._announce(presence)):
                self._health_file.touch()
            self._draining.wait(_PRESENCE_SECONDS)

    def _announce(self, presence: Presence) -> None:
        """One that is too old stays, so that `pool list` shows it and nothing restarts it."""
        self._outbox.push_if_heard(presence)
        needed = self._outbox.oldest_version()
        if needed != self._needed_version and is_older(self._version, needed):
            detail = f"it has version {self._version}, and gets no work until it has {needed}"
            logs.warning(f"{self._role}.too_old", detail=detail)
        self._needed_version = needed

    def _sweep_cache(self) -> None:
        self._cache.remove_abandoned()
        while not self._draining.wait(_SWEEP_SECONDS):
            with suppress(RedisError):
                self._cache.sweep(self._outbox.redis, self._outbox.channel.prefix)

    def _on_process_lost(self, lease: str, cause: str) -> None:
        """Report a task that killed its process. While draining, `_leave` hands it back instead."""
        if not self._draining.is_set():
            error = cause[:MAX_FAILURE_CHARACTERS]
            with suppress(RedisError):
                self._outbox.push(TaskFailure(lease=lease, worker=self._settings.name, error=error))

    def _reach_redis(self, action: Callable[[], object]) -> bool:
        """Say whether the action worked, and log a problem once, not at every try."""
        try:
            action()
        except RedisError as error:
            if str(error) != self._problem:
                self._problem = str(error)
                refused = isinstance(error, AuthenticationError)
                logs.warning("login.refused" if refused else "redis.unavailable", detail=str(error))
            return False
        self._problem = ""
        return True

    def _drain_when_told(self) -> None:
        self._draining.wait()
        self._consumer.signal_slots(DRAIN_SIGNAL)
        logs.info(f"{self._role}.draining", grace_seconds=self._capacity.grace_seconds)
        self._consumer.signal_slots(signal.SIGTERM)  # They work on, but their tasks can see it.
        with suppress(RedisError):
            self._outbox.push(self._presence(slots=0))
        deadline = time.monotonic() + self._capacity.grace_seconds
        # An idle Celery has exited by itself after one look, unless it is stuck reconnecting.
        while not self._out_of_time.wait(min(_LOOK_SECONDS, deadline - time.monotonic())):
            if time.monotonic() >= deadline or not self._consumer.busy:
                break
        self._consumer.signal_slots(signal.SIGKILL)  # Celery would wait for them for ever.
        self._leave()
        os._exit(0)

    def _presence(self, slots: int) -> Presence:
        return Presence(
            worker=self._settings.name,
            slots=slots,
            kinds=self._settings.kinds,
            version=self._version,
            process=self._process,
        )

    def _leave(self) -> None:
        """Tell the owner, which then takes back every unfinished task."""
        with self._ending:
            with suppress(RedisError):
                self._outbox.push(WorkerLeaving(worker=self._settings.name))
            self._cache.close()
            logs.info(f"{self._role}.stopped")
            if self._rotated and not self._told_to_stop:
                renewal.restart()
