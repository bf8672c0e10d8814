"""Owner, workers and verifier inside the calling process: real checks, but no isolation."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from numbers import Integral

from vericlust.jobs import Job, Outcome, checked_options
from vericlust_common.errors import InputError, UnfinishedError
from vericlust_common.kinds import Context
from vericlust_common.machine import usable_cores
from vericlust_common.protocol import keyspace, signing
from vericlust_common.protocol.credentials import Credential, Endpoint, owner_channel
from vericlust_common.protocol.messages import Answer, Order, WirePayload
from vericlust_common.protocol.payloads import Blob, BlobRef, Payload
from vericlust_common.protocol.receipts import PublicKeys, Receipt
from vericlust_common.protocol.records import Attempt, AttemptState, Event, JobOptions, JobState
from vericlust_common.runtime import handlers
from vericlust_common.runtime.handlers import Handler
from vericlust_owner.admission import admit
from vericlust_owner.attempt import AttemptEnded, LocalPlanner, conduct, enforce_result_size
from vericlust_owner.ledger import Inputs, Ledger, Submission
from vericlust_owner.lifecycle import DEADLINE_PASSED, Lifecycle
from vericlust_owner.placement import Candidate, choose_pool
from vericlust_verifier.handler import make_handler as make_verifier
from vericlust_worker.behaviour import Behaviour


class _Shelf:
    """Stands in for Redis and the owner's disk. Arrays stay where they are, uncopied."""

    def __init__(self) -> None:
        self._blobs: dict[BlobRef, Blob] = {}

    def save(self, payload: Payload) -> WirePayload:
        self._blobs |= {blob.ref: blob for blob in payload.blobs.values()}
        return WirePayload(payload.params, payload.manifest.blobs)

    def load(self, saved: WirePayload) -> Payload:
        return Payload(saved.params, {name: self._blobs[ref] for name, ref in saved.blobs.items()})


class _Station:
    """A pool or the verifier, reached by a call instead of through Redis."""

    def __init__(self, credential: Credential, handler: Handler, owner_key: bytes) -> None:
        self.party = credential.party()
        self._handler = handler
        self._link = credential.channel()
        self._owner_link = owner_channel(owner_key, self.party)

    def exchange(self, order: Order, shelf: _Shelf) -> Answer:
        order = self._link.unpack(self._owner_link.pack(order), Order)
        task = shelf.load(order.task)
        reply = handlers.answer(self._handler, order, task, self.party.name, shelf.save)
        answer: Answer = self._owner_link.unpack(self._link.pack(reply), Answer)
        return answer


@dataclass(frozen=True)
class _Courier:
    submission: Submission
    attempt: Attempt
    pool: _Station
    verifier: _Station
    lifecycle: Lifecycle

    def compute(self, tasks: Sequence[Payload], result_bytes: int) -> list[tuple[Answer, Payload]]:
        replies = []
        for task in tasks:
            self._stop_if_overdue()
            try:
                answer, result = self._exchange(self.pool, "task", task)
            except Exception as error:  # As in a deployment, a pool's fault is not the caller's.
                reason = f"its worker failed: {type(error).__name__}: {error}"
                raise AttemptEnded(AttemptState.LOST, reason) from error
            enforce_result_size(answer, result_bytes)
            replies.append((answer, result))
        return replies

    def check(self, claim: Payload) -> Answer:
        self._stop_if_overdue()
        return self._exchange(self.verifier, "check", claim)[0]

    def _stop_if_overdue(self) -> None:
        if self.lifecycle.ledger.overdue():
            raise AttemptEnded(AttemptState.INTERRUPTED, DEADLINE_PASSED)

    def _exchange(self, station: _Station, stage: str, task: Payload) -> tuple[Answer, Payload]:
        job, number, pool = self.submission.job, self.attempt.number, self.attempt.pool
        shelf = _Shelf()
        order = Order(
            ticket=keyspace.new_id(),
            job=job,
            attempt=number,
            pool=pool,
            kind=self.submission.kind,
            task=shelf.save(task),
        )
        event = partial(Event, job=job, attempt=number, pool=pool, worker=station.party.name)
        self.lifecycle.record(event(action=f"{stage}.started"))
        answer = station.exchange(order, shelf)
        self.lifecycle.record(event(action=f"{stage}.finished"))
        return answer, shelf.load(answer.result)


class Embedded:
    """Runs each job on its pools in order. A quarantine lasts for that job only."""

    def __init__(
        self, pools: Mapping[str, Behaviour] | None = None, threads: int | None = None
    ) -> None:
        if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
            raise InputError(f"threads must be a whole number from 1, not {threads!r}")
        self._threads = int(threads or usable_cores())
        self._owner_key, verifier_key = signing.new_key(), signing.new_key()
        self.keys = PublicKeys(*map(signing.public_key, (self._owner_key, verifier_key)))
        issue = partial(Credential.issue, redis=Endpoint(address="embedded"), keys=self.keys)
        verifier = issue("verifier", "verifier", signing_key=verifier_key)
        checker = make_verifier(verifier, threads=self._threads)
        self._seal_key = checker.seal_key
        self._verifier = _Station(verifier, checker, self._owner_key)
        self._pools = {
            name: _Station(
                issue("pool", name),
                partial(behaviour.handle, threads=self._threads),
                self._owner_key,
            )
            for name, behaviour in (pools or {"local": Behaviour()}).items()
        }

    def run(
        self,
        job: Job,
        options: JobOptions | None = None,
        on_event: Callable[[Event], None] | None = None,
    ) -> Outcome:
        """Raises InputError, or UnfinishedError when the deadline passes between steps."""
        request, shelf = job.request(), _Shelf()
        submission, admitted = admit(
            keyspace.new_id(), "embedded", request, checked_options(options)
        )
        with closing(Ledger()) as ledger:
            lifecycle = Lifecycle(ledger, self._owner_key, self.keys, False, on_event or _ignore)
            for station in self._pools.values():
                ledger.put_party(station.party)
            attachment = shelf.save(job.attachment) if job.attachment else None
            lifecycle.submit(submission, Inputs(shelf.save(admitted), attachment))
            while (entry := ledger.job(submission.job)) and not entry.state.final:
                if ledger.overdue():
                    lifecycle.stop(submission.job, JobState.FAILED, DEADLINE_PASSED)
                else:
                    self._attempt(lifecycle, submission, shelf)
        assert entry is not None
        ending = entry.ending
        if ending.receipt is None:
            raise (InputError if ending.bad_input else UnfinishedError)(ending.reason)
        result = shelf.load(ending.result) if ending.result else None
        return Outcome(Receipt.from_json(ending.receipt), result, job.attachment)

    def _attempt(self, lifecycle: Lifecycle, submission: Submission, shelf: _Shelf) -> None:
        candidates = [Candidate(name, slots=1, busy=0) for name in lifecycle.ledger.active_pools()]
        chosen = choose_pool(candidates, lifecycle.ledger.attempts(submission.job))
        assert chosen
        attempt = lifecycle.begin(submission.job, chosen)
        pool = self._pools[attempt.pool]
        courier = _Courier(submission, attempt, pool, self._verifier, lifecycle)
        context = Context.of(self._seal_key, submission.job, attempt.number, self._threads)
        admitted = lifecycle.ledger.inputs(submission.job).admitted
        report = conduct(submission.kind, admitted, context, LocalPlanner(), courier, shelf)
        lifecycle.settle(submission, attempt, report)


def _ignore(event: Event) -> None:
    pass
