"""The owner as a service: its parts put together, and the one loop that drives them."""

import gc
import signal
import socket
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec
from redis import RedisError

from vericlust_common import logs
from vericlust_common.errors import UnfinishedError
from vericlust_common.health import HealthFile
from vericlust_common.kinds import all_kinds
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.channels import SignedChannel
from vericlust_common.protocol.client_messages import Request
from vericlust_common.protocol.credentials import OwnerCredential
from vericlust_common.protocol.events import JOB_ENDINGS, Event
from vericlust_common.protocol.messages import WorkerLeaving
from vericlust_common.protocol.records import JobState, PoolState
from vericlust_common.storage import DamagedFileError
from vericlust_common.storage.objects import Bucket
from vericlust_owner.api import (
    AdminApi,
    DatasetApi,
    JobApi,
    MonitoringApi,
    QuestionApi,
    RequestHandler,
    StudyApi,
    TokenApi,
    TransferApi,
    WatchApi,
    WebhookApi,
)
from vericlust_owner.broker import logins
from vericlust_owner.broker.blob_server import BlobServer
from vericlust_owner.broker.cache_scopes import CacheScopes
from vericlust_owner.broker.claim import OwnerClaim, require_free
from vericlust_owner.broker.event_stream import EventStream
from vericlust_owner.broker.responses import Responses
from vericlust_owner.broker.router import READS, MessageRouter
from vericlust_owner.broker.store_mirror import StoreMirror
from vericlust_owner.broker.supervisor import RedisSupervisor
from vericlust_owner.broker.task_queues import TaskQueues
from vericlust_owner.execution import Recorder, TaskExecutor
from vericlust_owner.execution.planners import IsolatedPlanner, LocalPlanner, Planner
from vericlust_owner.files import JobFiles
from vericlust_owner.ledger import DiskFullError
from vericlust_owner.loop import Loop
from vericlust_owner.metrics import Metrics
from vericlust_owner.scheduling import Scheduler, stimuli
from vericlust_owner.settings import OwnerSettings
from vericlust_owner.staging import Staging
from vericlust_owner.state import STAGING, StateFolder

_TICK_SECONDS = 0.2
_SCRUB_SECONDS = 3.0
_GROUP_COMMIT_SECONDS = 0.01
"""While messages keep coming, the ledger is committed at most this often."""


class Owner:
    """One thread reads messages, schedules, writes the ledger and responds, in turns."""

    def __init__(self, credential: OwnerCredential, settings: OwnerSettings, state: Path) -> None:
        """Raises InputError if the state folder or the object store cannot be used."""
        self._prefix = prefix = credential.redis.prefix
        self.must_restart = False
        """Whether it stopped because its own or the verifier's keys were rotated."""
        bucket = Bucket(settings.store, credential.deployment_id) if settings.store else None
        self.metrics = Metrics()
        self._credential, self._settings = credential, settings
        self._state = StateFolder(state)
        self._ledger = ledger = self._state.open_ledger()
        self._redis = redis = credential.connect()
        self._loop = loop = Loop(self._wake)
        self._files = JobFiles(self._state, ledger, loop)
        self._staging = Staging(state / STAGING, self._files.checked)
        self._channels: dict[str, SignedChannel] = {}
        self._stopping = threading.Event()
        self._redis_well = self._loaded = False
        self._next_tick = self._next_scrub = self._next_commit = 0.0

        lock = (state / "lock").stat()
        place = f"{socket.gethostname()} {lock.st_dev} {lock.st_ino}"
        self._claim = OwnerClaim(redis, credential.keyring.identity, place, prefix)
        self._supervisor = RedisSupervisor(
            redis, credential, self._claim, lambda well: loop.call(self._on_redis_health, well)
        )
        self._stream = EventStream(redis, ledger, settings.stream_length, prefix)
        self._scopes = CacheScopes(ledger, prefix)
        self._mirror = StoreMirror(bucket, lambda: self._scopes.live) if bucket else None
        self._tasks = TaskQueues(
            redis, self._channels, settings.lease_seconds, self._scopes, has_store=bool(bucket)
        )
        self._responses = Responses(redis)
        self._executor = self._make_executor()
        self._tokens = TokenApi(
            ledger=ledger, public_key=lambda party: self._credential.current(party)[0].public_key
        )
        self._requests = RequestHandler(loop, self._tokens.authenticate)
        self._webhooks = WebhookApi(ledger=ledger)
        self._watches = WatchApi(self._requests, ledger, self._executor.why_waiting)
        self._admin = self._make_apis()
        self._monitoring = MonitoringApi(
            requests=self._requests,
            ledger=ledger,
            executor=self._executor,
            pools=self._admin.pools,
            has_room=self._state.has_room,
        )
        self._requests.add_routes(self._monitoring.routes())
        self._router = MessageRouter(
            redis=redis,
            channels=self._channels,
            executor=self._executor,
            tasks=self._tasks,
            blobs=BlobServer(
                redis, lambda *damage: loop.call(self._on_damage, *damage), self._mirror
            ),
            download_memory=lambda: self._supervisor.memory.capacity // len(self._channels),
            on_request=self._on_request,
            on_dropped=self.metrics.count_dropped,
            on_flood=self._on_flood,
            on_outage=self._on_redis_error,
            prefix=prefix,
        )
        self.metrics.watch("redis", lambda: self._redis_well)
        self.metrics.watch("disk", lambda: self._state.has_room(0))

    def serve(self, health_file: Path | None = None) -> None:
        """Run until SIGTERM or SIGINT. Running jobs then resume at the next start."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)
        health = HealthFile(health_file)
        with ExitStack() as cleanup:
            for close in (self._ledger.close, self._files.close, self._loop.close):
                cleanup.callback(close)
            cleanup.callback(self._supervisor.stop)
            if self._mirror:
                cleanup.callback(self._mirror.stop)
                self._mirror.check()
            if self._take_over():
                cleanup.callback(self._withdraw_tasks)
                logs.info("owner.started")
                gc.freeze()  # Or each full collection would visit every imported module.
                while not self._stopping.is_set():
                    self._turn(health)
        logs.info("owner.stopped")

    def renew(self, credential: OwnerCredential) -> None:
        """Take up the credential that a rotation has written. Safe from any thread."""
        if credential.keys == self._credential.keys:
            self._loop.call(self._renew_parties, credential)
        elif not self._stopping.is_set():
            self.must_restart = True
            self._stopping.set()

    def _on_signal(self, *_: object) -> None:
        self.must_restart = False
        self._stopping.set()

    def _renew_parties(self, credential: OwnerCredential) -> None:
        """A rotated pool's workers are cut off, so their tasks go back as after a drain."""
        before, self._credential = self._credential.reissued, credential
        self._apply_parties()
        for login, entry in self._ledger.parties().items():
            if credential.reissued.get(login) != before.get(login):
                logs.info("login.rotated", login=login)
                if entry.party.role == "pool":
                    self._on_redis_error()  # It excuses the leases that no worker has claimed.
                    for worker in self._executor.scheduler.pool_load(entry.party.name).workers:
                        leaving = WorkerLeaving(worker=worker)
                        self._executor.handle(stimuli.MessageReceived(login, leaving))

    def _make_executor(self) -> TaskExecutor:
        credential = self._credential
        (verifier,) = (each for each in credential.parties if each.role == "verifier")
        seal_key = credential.current(verifier)[0].seal_key
        assert seal_key
        return TaskExecutor(
            scheduler=Scheduler(self._settings.policy(), time.time),
            recorder=Recorder(
                self._ledger,
                credential.signing_key,
                credential.keys,
                True,
                self._on_event,
                retired_verifiers=[each.verifier for each in credential.retired],
            ),
            transport=self._tasks,
            files=self._files,
            background=self._loop,
            seal_key=seal_key,
            new_planner=self._new_planner,
        )

    def _make_apis(self) -> AdminApi:
        shared: dict[str, Any] = {
            "requests": self._requests,
            "ledger": self._ledger,
            "files": self._files,
            "staging": self._staging,
        }
        datasets = DatasetApi(**shared)
        transfers = TransferApi(**shared, has_room=self._state.has_room)
        jobs = JobApi(
            **shared,
            executor=self._executor,
            require_room=self._require_room,
            max_queued=self._settings.max_queued,
        )
        admin = AdminApi(
            requests=self._requests,
            ledger=self._ledger,
            state=self._state,
            files=self._files,
            executor=self._executor,
            require_free_names=lambda party: require_free(
                self._redis, logins.lasting_keys(party, self._prefix)
            ),
            on_parties_changed=self._apply_parties,
        )
        self._requests.add_routes(jobs.routes() | self._watches.routes() | admin.routes())
        studies = StudyApi(**shared, executor=self._executor)
        questions = QuestionApi(
            ledger=self._ledger,
            files=self._files,
            executor=self._executor,
            require_room=self._require_room,
        )
        self._requests.add_routes(studies.routes() | questions.routes())
        self._requests.add_routes(datasets.routes() | transfers.routes())
        self._requests.add_routes(self._tokens.routes() | self._webhooks.routes())
        return admin

    def _take_over(self) -> bool:
        """Claim Redis, and only then change anything. Returns False if told to stop first."""
        ledger = self._ledger
        for party in self._credential.parties:
            if party.login not in ledger.parties():
                ledger.put_party(party)
        parties, first_start = list(ledger.parties().values()), not ledger.last_event_number()
        if not self._supervisor.start(parties, self._stopping, first_start=first_start):
            return False
        self._files.tidy_all()
        self._scopes.load()
        if self._mirror:
            self._mirror.start()
        self._executor.handle(stimuli.Paused())
        self._apply_parties()
        return True

    def _turn(self, health: HealthFile) -> None:
        try:
            self._loop.run_calls()
            if ticked := time.monotonic() >= self._next_tick:
                self._tick(health)
            # A commit waits for the disk, so what nobody is waiting for joins a later one.
            if ticked or (self._loop.awaits_commit and time.monotonic() >= self._next_commit):
                self._ledger.commit()
                self._next_commit = time.monotonic() + _GROUP_COMMIT_SECONDS
                self._loop.committed()
            if self._claim.valid:
                self._exchange_messages()
            else:
                self._stopping.wait(_TICK_SECONDS / 4)
        except RedisError:
            self._on_redis_error()
            self._stopping.wait(_TICK_SECONDS)
        except DiskFullError as error:
            self._on_full_disk(error)

    def _exchange_messages(self) -> None:
        """Send tasks and responses and wait for the next messages, all in one round trip."""
        pipeline = self._redis.pipeline(transaction=False)
        self._tasks.add_changes(pipeline)
        self._responses.add_changes(pipeline)
        self._loop.sleeping = True
        may_wait = self._loop.idle and not self._loop.awaits_commit
        self._router.add_reads(pipeline, _TICK_SECONDS if may_wait else 0)
        try:
            replies = pipeline.execute(raise_on_error=False)
        finally:
            self._loop.sleeping = False
        written, reads = replies[:-READS], replies[-READS:]
        self._tasks.flushed(written)
        # A full Redis refuses the writes, and only reading on can empty it.
        if any(isinstance(each, RedisError) for each in written):
            self._on_redis_error()
        if not any(reads):
            self._next_commit = 0.0
        for popped in reads:
            if isinstance(popped, RedisError):
                raise popped
            self._router.route(popped)

    def _tick(self, health: HealthFile) -> None:
        self._next_tick = time.monotonic() + _TICK_SECONDS
        self._supervisor.raise_if_failed()
        if not self._loaded:
            self._executor.load()
            self._ledger.commit()
            self._loaded = True
            self._on_redis_health(self._redis_well)
        scheduler = self._executor.scheduler
        unclaimed = scheduler.unclaimed_leases() if self._redis_well else []
        self._executor.handle(stimuli.Tick(self._tasks.still_queued(unclaimed)))
        self._watches.release_overdue()
        self._monitoring.tick()
        self._scopes.refresh()
        verifiers = len(scheduler.verifier_load().workers)
        self.metrics.show_load(
            scheduler.waiting_jobs, scheduler.running_jobs, self._admin.pools(), verifiers
        )
        self.metrics.show_oldest_waiting(scheduler.oldest_waiting_seconds)
        if self._redis_well and self._claim.valid:
            self._loop.after_commit(self._stream.publish)
            health.touch()
        if time.monotonic() >= self._next_scrub:
            self._next_scrub = time.monotonic() + _SCRUB_SECONDS
            self._loop.after_commit(self._scrub)

    def _scrub(self) -> None:
        with suppress(DiskFullError):
            self._ledger.scrub()
        self._state.restore_reserve()
        self._files.delete_after_commit(self._staging.sweep)

    def _withdraw_tasks(self) -> None:
        self._executor.close()
        self._tasks.close_all()
        if self._claim.valid:
            with suppress(RedisError), self._redis.pipeline(transaction=False) as pipeline:
                self._tasks.add_changes(pipeline)
                self._responses.add_changes(pipeline)
                pipeline.execute()

    def _on_full_disk(self, error: DiskFullError) -> None:
        """Go back to the last commit, as a restart would. Reading and pruning go on meanwhile."""
        if self._loaded:
            logs.warning("disk.full", detail=str(error))
        self._loaded = False
        self._ledger.rollback()
        self._loop.rolled_back()
        self._state.release_reserve()
        self._tasks.close_all()
        self._executor.reset(Scheduler(self._settings.policy(), time.time))
        self._apply_parties()

    def _on_redis_error(self) -> None:
        self._supervisor.report_failure()
        self._on_redis_health(False)

    def _on_redis_health(self, well: bool) -> None:
        self._redis_well = well
        self._stream.forget_positions()
        if well:
            self._scopes.republish()
        self._executor.handle(stimuli.Resumed() if well and self._loaded else stimuli.Paused())

    def _on_request(self, login: str, request: Request) -> None:
        party = self._ledger.parties()[login].party
        caller = self._responses.caller(party, self._channels[login], request.id)
        self._requests.handle(caller, request)

    def _on_flood(self, login: str) -> None:
        party = self._ledger.parties()[login].party
        self._admin.change_state(party, PoolState.EJECTED, "it flooded the owner with messages")

    def _on_damage(self, lease: str, error: DamagedFileError) -> None:
        if sent := self._tasks.get(lease):
            reason = f"the owner failed: {error}"
            self._executor.handle(stimuli.JobStopped(sent.job, JobState.FAILED, reason))

    def _on_event(self, event: Event) -> None:
        # The history has every task and check. The log has them only when they go wrong.
        if event.detail or event.action.subject not in ("task", "check"):
            fields = msgspec.to_builtins(event)
            del fields["time"]
            logs.info(fields.pop("action"), **fields)
        self.metrics.count_event(event)
        self._watches.on_event(event)
        self._webhooks.on_event(event)
        self._monitoring.on_event(event)
        if event.action in JOB_ENDINGS:
            submission = self._ledger.submission(event.job)
            self.metrics.time_job(event.action.removeprefix("job."), event.time - submission.time)
            self._monitoring.on_job_end(event, submission.client, submission.time)

    def _apply_parties(self) -> None:
        parties = self._ledger.parties()
        self._channels.clear()
        for login, entry in parties.items():
            self.metrics.add_login(login)
            if entry.state is not PoolState.EJECTED:
                self._channels[login] = self._credential.channel_to(entry.party)
        self._loop.after_commit(
            self._supervisor.set_parties, self._credential, list(parties.values())
        )
        self._next_commit = 0.0  # Redis must know of the change before its outboxes are read.

    def _require_room(self, size: int) -> None:
        self._supervisor.memory.require_capacity(size)
        if not (self._loaded and self._state.has_room(size)):
            raise UnfinishedError(
                "the owner's disk is too full for this job; free space, or run `vericlust prune`"
            )

    def _new_planner(self, kind: str) -> Planner:
        isolated = kind in all_kinds() and all_kinds()[kind].isolated
        return IsolatedPlanner(self._files.scratch()) if isolated else LocalPlanner()

    def _wake(self) -> None:
        with suppress(RedisError):  # The loop wakes by itself at its next tick.
            self._redis.lpush(self._prefix + keyspace.OWNER_WAKE, b"")
