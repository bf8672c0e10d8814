"""The owner as a service: its parts put together, and the loop that drives them."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from redis import AuthenticationError, RedisError

from vericlust_common import logs
from vericlust_common.errors import InputError, UnfinishedError
from vericlust_common.health import HealthFile
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.credentials import OwnerCredential, owner_channel
from vericlust_common.protocol.messages import Request
from vericlust_common.protocol.records import JOB_ENDINGS, Event, JobState, PoolState
from vericlust_owner.administration import Administration
from vericlust_owner.courier import Transport, stage_event
from vericlust_owner.desk import Desk
from vericlust_owner.dispatcher import Dispatcher
from vericlust_owner.janitor import InUse, Janitor
from vericlust_owner.ledger import DiskFullError
from vericlust_owner.lifecycle import DEADLINE_PASSED, Lifecycle
from vericlust_owner.loop import Loop
from vericlust_owner.metrics import Metrics
from vericlust_owner.replies import Caller
from vericlust_owner.room import Room
from vericlust_owner.settings import OwnerSettings
from vericlust_owner.state import StateFolder
from vericlust_owner.store import Store
from vericlust_owner.stream import EventStream
from vericlust_owner.switchboard import Listeners, Switchboard
from vericlust_owner.tickets import Tickets
from vericlust_owner.upkeep import Upkeep

_TICK_SECONDS = 0.2
_SCRUB_SECONDS = 3.0
# The history has these steps. The log has them only when they go wrong.
_ROUTINE = ("task.", "check.")


class Owner:
    def __init__(self, credential: OwnerCredential, settings: OwnerSettings, state: Path) -> None:
        """Raises InputError if the state folder cannot be used."""
        self.metrics = Metrics()
        self._credential = credential
        self._state = folder = StateFolder(state)
        self._ledger = ledger = folder.open_ledger()
        self._stopping = threading.Event()
        self._redis = redis = credential.connect()
        self._loop = loop = Loop()
        self._store = store = Store(folder)
        self._lifecycle = Lifecycle(
            ledger, credential.signing_key, credential.keys, True, self._on_event
        )
        self._stream = EventStream(redis, ledger, settings.stream_length)
        self._switchboard = Switchboard(
            redis,
            Tickets(
                settings.lease_seconds,
                on_started=lambda ticket: self._record_soon(stage_event(ticket, "started")),
            ),
            Listeners(
                request=lambda login, request: loop.call(self._on_request, login, request),
                dropped=self.metrics.count_dropped,
                flood=self._eject_soon,
            ),
        )
        room = Room(redis)
        self._upkeep = Upkeep(
            redis=redis,
            room=room,
            switchboard=self._switchboard,
            janitor=Janitor(redis, self._in_use, self._eject_soon),
            on_disturbance=lambda: loop.call(self._stream.forget_position),
        )
        transport = Transport(
            redis=redis,
            switchboard=self._switchboard,
            room=room,
            record=self._record_soon,
            on_slot_free=loop.wake,
        )
        self._dispatcher = Dispatcher(self._lifecycle, loop, transport, store, settings)
        administration = Administration(
            lifecycle=self._lifecycle,
            loop=loop,
            dispatcher=self._dispatcher,
            store=store,
            max_queued=settings.max_queued,
            on_parties_changed=self._apply_parties,
        )
        self._desk = Desk(self._lifecycle, loop, self._dispatcher, store, administration)

    def serve(self, health_file: Path | None = None) -> None:
        """Run until SIGTERM or SIGINT. Jobs that are running then start again next time."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._stopping.set())
        health = HealthFile(health_file)
        _let_threads_finish_their_turn()
        self._open()
        try:
            self._run(health)
        except DiskFullError:
            self._state.release_reserve()  # For the next start.
            raise
        finally:
            self._upkeep.leave()
            self._dispatcher.shut_down()
            self._ledger.close()
        logs.info("owner.stopped")

    def _run(self, health: HealthFile) -> None:
        threads = [_start(self._switchboard.run_for_ever), _start(self._upkeep.run_for_ever)]
        logs.info("owner.started")
        next_tick = next_scrub = 0.0
        while not self._stopping.is_set():
            self._loop.run_calls(_TICK_SECONDS)
            if ticked := time.monotonic() >= next_tick:
                next_tick = time.monotonic() + _TICK_SECONDS
                if not all(thread.is_alive() for thread in threads):
                    raise UnfinishedError("a thread of the owner died; the log has the cause")
                self._tick(health)
            if not self._switchboard.paused.is_set():
                self._dispatcher.dispatch()
            # A commit waits for the disk, so what nobody is waiting for joins a later one.
            if ticked or self._loop.awaits_commit:
                self._commit()
            if ticked and time.monotonic() >= next_scrub:
                next_scrub = time.monotonic() + _SCRUB_SECONDS
                self._state.using_reserve(self._ledger.scrub)
                self._state.restore_reserve()

    def _open(self) -> None:
        for party in self._credential.parties:
            if keyspace.login(party.role, party.name) not in self._ledger.parties():
                self._ledger.put_party(party)
        if not self._state.has_room(0) and self._ledger.count_jobs(JobState.RUNNING):
            self._state.release_reserve()
        self._lifecycle.recover()
        self._store.sweep(self._ledger.job)
        self._apply_parties()
        self._commit()
        self._wait_for_redis()

    def _wait_for_redis(self) -> None:
        waiting = False
        while not self._stopping.is_set():
            try:
                self._upkeep.start()
                return
            except AuthenticationError as error:
                raise InputError(
                    f"the Redis at {self._credential.redis.url} refuses the owner's login; "
                    "start it with this deployment's redis.conf"
                ) from error
            except RedisError as error:
                if not waiting:
                    logs.warning("redis.unavailable", detail=str(error))
                waiting = True
                time.sleep(_TICK_SECONDS)

    def _commit(self) -> None:
        self._ledger.commit()
        self._loop.committed()

    def _tick(self, health: HealthFile) -> None:
        for entry in self._ledger.overdue():
            self._dispatcher.stop_job(entry.submission.job, JobState.FAILED, DEADLINE_PASSED)
        self._desk.release_overdue()
        self.metrics.show_load(
            self._ledger.count_jobs(JobState.QUEUED),
            len(self._dispatcher.running),
            self._dispatcher.pools(),
            len(self._dispatcher.verifiers()),
        )
        if not self._switchboard.paused.is_set():
            self._loop.after_commit(self._stream.publish)
            health.touch()

    def _on_request(self, login: str, request: Request) -> None:
        if link := self._switchboard.links.get(login):
            party = self._ledger.parties()[login].party
            caller = Caller(self._redis, link, request.id, party.name, party.role == "operator")
            self._desk.handle(caller, request, self._upkeep.state)

    def _on_event(self, event: Event) -> None:
        if not event.action.startswith(_ROUTINE) or event.detail:
            fields = msgspec.to_builtins(event)
            del fields["time"]
            logs.info(fields.pop("action"), **fields)
        self.metrics.count_event(event)
        self._desk.on_event(event)
        entry = self._ledger.job(event.job) if event.action in JOB_ENDINGS else None
        if entry and entry.ended:
            self.metrics.time_job(entry.state, entry.ended - entry.submission.time)
            kept = entry.ending.result, entry.ending.attachment
            self._loop.after_commit(self._store.keep_only_soon, event.job, *kept)

    def _record_soon(self, event: Event) -> None:
        self._loop.call(self._record_unless_ended, event)

    def _record_unless_ended(self, event: Event) -> None:
        running = self._dispatcher.running.get(event.job)
        if running and not running.stopped:
            self._lifecycle.record(event)

    def _eject_soon(self, login: str, reason: str) -> None:
        self._loop.call(self._eject, login, reason)

    def _eject(self, login: str, reason: str) -> None:
        if login in self._switchboard.links and login != keyspace.VERIFIER:
            self._dispatcher.set_state(login, PoolState.EJECTED, reason)
            self._apply_parties()

    def _apply_parties(self) -> None:
        parties = self._ledger.parties()
        self._switchboard.links = {
            login: owner_channel(self._credential.signing_key, entry.party)
            for login, entry in parties.items()
            if entry.state is not PoolState.EJECTED
        }
        self._loop.after_commit(self._upkeep.set_parties, list(parties.values()))

    def _in_use(self) -> InUse:
        """Called on the janitor's thread."""
        in_use = InUse(set(), {})
        for running in list(self._dispatcher.running.values()):
            in_use.attempts.add(
                keyspace.attempt_scope(running.submission.job, running.attempt.number)
            )
            in_use.awaited_bytes.update(running.courier.awaited_bytes)
        return in_use


def _start(target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, daemon=True)
    thread.start()
    return thread


def _let_threads_finish_their_turn() -> None:
    """Linux lets a thread that wakes push another aside, though all it can do is wait for the GIL.

    Threads that start later inherit the policy. A sandbox may refuse it, which costs only speed.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
