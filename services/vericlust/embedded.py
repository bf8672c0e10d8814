"""Owner, workers and verifier inside the calling process: real checks, but no isolation."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from numbers import Integral
from typing import TypeVar

import msgspec

from vericlust.jobs import Job, Outcome, checked_options
from vericlust_common.errors import Advice, InputError, UnfinishedError
from vericlust_common.machine import usable_cores
from vericlust_common.protocol import keyspace, signing
from vericlust_common.protocol.events import Event
from vericlust_common.protocol.messages import (
    Heartbeat,
    Presence,
    TaskFailure,
    TaskMessage,
    TaskResult,
)
from vericlust_common.protocol.payloads import Manifest, Payload, decode
from vericlust_common.protocol.receipts import PublicKeys, Receipt
from vericlust_common.protocol.records import ANYWHERE, JobOptions
from vericlust_common.runtime.handlers import Handler, run_task
from vericlust_common.storage import MemoryStore
from vericlust_owner.execution import Recorder, TaskExecutor, admit
from vericlust_owner.ledger import Ledger
from vericlust_owner.scheduling import Policy, Scheduler, stimuli
from vericlust_owner.scheduling.decisions import CloseLease, SendTask
from vericlust_verifier.handler import Verifier
from vericlust_worker.handler import handle_honestly

T = TypeVar("T")
_POLICY = Policy(lease_seconds=math.inf, task_seconds=math.inf, stall_seconds=math.inf)
_TICK_SECONDS = 0.2


class Embedded:
    """Runs jobs with the owner's own scheduler and executor. A quarantine lasts for one job."""

    def __init__(
        self, pools: Mapping[str, Handler] | None = None, threads: int | None = None
    ) -> None:
        """`pools` gives each pool's handler, in the order in which they are tried."""
        if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
            raise InputError(f"threads must be a whole number from 1, not {threads!r}")
        self._threads = int(threads or usable_cores())
        self._pools = pools or {"local": handle_honestly}
        self._owner_key = signing.new_key()
        self.verifier = Verifier(signing_key=signing.new_key(), seal_key=signing.new_key())
        self.keys = PublicKeys(
            signing.public_key(self._owner_key), signing.public_key(self.verifier.signing_key)
        )

    def run(
        self,
        job: Job,
        options: JobOptions | None = None,
        on_event: Callable[[Event], None] | None = None,
    ) -> Outcome:
        """Raises InputError, or UnfinishedError when the deadline passes between steps."""
        options, here = checked_options(options), _InProcess(self._threads)
        if options.placement != ANYWHERE:
            raise InputError("choosing pools needs a ", Advice("deployment"), ", which has them")
        attachment = here.store.save(job.attachment) if job.attachment else None
        submission, inputs = admit(
            self._new_job_id(), "embedded", job.request(), options, here.store, attachment
        )
        with closing(Ledger()) as ledger:
            here.executor = TaskExecutor(
                scheduler=Scheduler(_POLICY, time.time),
                recorder=Recorder(ledger, self._owner_key, self.keys, False, on_event or _ignore),
                transport=here,
                files=here,
                background=here,
                seal_key=self.verifier.seal_key,
            )
            here.join(keyspace.VERIFIER, self.verifier, submission.kind)
            for name, handler in self._pools.items():
                here.join(keyspace.login("pool", name), handler, submission.kind)
            here.executor.submit(submission, inputs)
            here.run_tasks(tick_seconds=0 if options.deadline else _TICK_SECONDS)
            entry = ledger.job(submission.job)
        assert entry
        ending = entry.ending
        if ending.receipt is None:
            error = InputError if ending.bad_input else UnfinishedError
            raise error(*ending.parts or [ending.reason])
        result = here.store.load(ending.result) if ending.result else None
        return Outcome(Receipt.from_json(ending.receipt), result, job.attachment)

    def _new_job_id(self) -> str:
        """An experiment overrides this, because the places of traps follow from it."""
        return keyspace.new_id()


class _Unwind(BaseException):
    """Leaves a pool's handler for a reason that is not the pool's fault."""


class _InProcess:
    """The executor's transport, files and background for one job, all on the calling thread."""

    executor: TaskExecutor

    def __init__(self, threads: int) -> None:
        self.store = MemoryStore()
        self._threads = threads
        self._handlers: dict[str, Handler] = {}
        self._waiting: dict[str, SendTask] = {}
        self._open: set[str] = set()
        self._checkpoints: dict[str, MemoryStore] = {}
        self._tick_seconds = 0.0
        self._last_tick = time.monotonic()

    def join(self, login: str, handler: Handler, kind: str) -> None:
        self._handlers[login] = handler
        presence = Presence(worker=_worker_name(login), slots=1, kinds=frozenset([kind]))
        self.executor.handle(stimuli.MessageReceived(login, presence))

    def run_tasks(self, tick_seconds: float) -> None:
        self._tick_seconds = tick_seconds
        while self._waiting:
            self._run(next(iter(self._waiting)))

    def _run(self, lease: str) -> None:
        if time.monotonic() - self._last_tick >= self._tick_seconds:
            self._last_tick = time.monotonic()
            self.executor.handle(stimuli.Tick(self._waiting))
        if (task := self._waiting.pop(lease, None)) is None:
            return
        worker = _worker_name(task.login)
        heartbeat = Heartbeat(lease=lease, worker=worker, count=0)
        self.executor.handle(stimuli.MessageReceived(task.login, heartbeat))
        message = TaskMessage(
            lease=lease,
            job=task.job,
            attempt=task.attempt,
            pool=task.pool,
            kind=task.kind,
            payload=task.payload.wire,
        )
        handler, send = self._handlers[task.login], partial(self._receive, task)
        try:
            run_task(
                handler, message, task.payload, worker=worker, threads=self._threads, send=send
            )
        except _Unwind as unwind:
            if unwind.__cause__:
                raise unwind.__cause__ from None
        except Exception as error:  # As in a deployment, a pool's fault is not the caller's.
            if task.login == keyspace.VERIFIER:
                raise
            failure = TaskFailure(
                lease=lease, worker=worker, error=f"{type(error).__name__}: {error}"
            )
            self.executor.handle(stimuli.MessageReceived(task.login, failure))

    def _receive(self, task: SendTask, result: TaskResult, payload: Payload) -> None:
        """Take a result, and check a part at once, while its task waits."""
        decode(msgspec.msgpack.encode(payload.manifest), Manifest)  # As a message would be.
        try:
            self.executor.receive_result(task.login, result, payload)
            while not result.final and (check := self._next_check()):
                self._run(check)
        except Exception as error:
            raise _Unwind from error
        if not result.final and task.lease not in self._open:
            raise _Unwind

    def _next_check(self) -> str | None:
        checks = (each.lease for each in self._waiting.values() if each.login == keyspace.VERIFIER)
        return next(checks, None)

    # Transport

    def send(self, task: SendTask) -> None:
        self._waiting[task.lease] = task
        self._open.add(task.lease)

    def close(self, closing: CloseLease) -> None:
        self._waiting.pop(closing.lease, None)
        self._open.remove(closing.lease)

    # Files

    def of_job(self, job: str) -> MemoryStore:
        return self.store

    def of_checkpoint(self, job: str, checkpoint: Manifest) -> MemoryStore:
        return self._checkpoints.setdefault(checkpoint.sha256, MemoryStore())

    def delete_checkpoint(self, job: str, checkpoint: Manifest) -> None:
        del self._checkpoints[checkpoint.sha256]

    def tidy(self, job: str) -> None:
        pass

    # Background

    def in_background(self, work: Callable[[], T], then: Callable[[T], object]) -> None:
        then(work())


def _worker_name(login: str) -> str:
    return login.rpartition(":")[2]


def _ignore(event: Event) -> None:
    pass
