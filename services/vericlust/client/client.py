"""Submit and follow jobs on a deployment, and manage its datasets and pools."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from vericlust.client.connection import Connection
from vericlust.client.datasets import DatasetClient
from vericlust.client.parties import PartyClient
from vericlust.client.studies import StudyClient
from vericlust.client.tokens import TokenClient
from vericlust.client.transfers import StagedUpload, Waiting, fetch_in_pieces
from vericlust.client.webhooks import WebhookClient
from vericlust.deployment import layout
from vericlust.jobs import MAX_WHOLE_BYTES, Job, Outcome, checked_options
from vericlust_common.errors import InputError, MalformedError, UnfinishedError
from vericlust_common.protocol import client_messages as wire
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.events import Event
from vericlust_common.protocol.receipts import Receipt
from vericlust_common.protocol.records import (
    DatasetStatus,
    JobOptions,
    JobState,
    JobStatus,
)
from vericlust_common.protocol.refusals import NoResultError

_NO_EVENTS = 2**62


class Client(DatasetClient, PartyClient, StudyClient, TokenClient, WebhookClient):
    """A connection to a deployment, given its folder or a client's credential file.

    Methods raise InputError for what the caller must change, and UnfinishedError when the
    deployment cannot do it now. Once the owner has answered, they wait out an outage of up to
    `patience` seconds. One client can serve many threads.
    """

    def __init__(self, deployment: str | Path, *, patience: float = 120) -> None:
        self._connection = Connection(layout.find_file(deployment, layout.CLIENT), patience)

    @classmethod
    def over(cls, connection: Connection) -> Self:
        """A client that uses a connection which exists already."""
        client = cls.__new__(cls)
        client._connection = connection
        return client

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.redis.close()

    # Jobs

    def submit(
        self,
        job: Job,
        options: JobOptions | None = None,
        on_event: Callable[[Event], None] | None = None,
    ) -> str:
        """Return the job's id, once it has been validated and is in the ledger.

        `on_event` is told how far a large upload is, and why an upload has to wait. That time
        counts toward the deadline.
        """
        request, options = job.request(sharded=True), checked_options(options)
        deadline = time.monotonic() + (options.deadline or math.inf)
        payloads, waiting = list(filter(None, [request, job.attachment])), Waiting(on_event)
        size = sum(blob.read().nbytes for each in payloads for blob in each.blobs.values())
        connection, identifier = self._connection, keyspace.new_id()

        def message(*, staged: bool) -> wire.Submit:
            left = options
            if (staged or waiting.reasons) and options.deadline:
                left = replace(options, deadline=max(deadline - time.monotonic(), 0.001))
            return wire.Submit(
                request=request.wire,
                options=left,
                attachment=job.attachment.wire if job.attachment else None,
                staged=staged,
                dataset=job.dataset,
                dataset_id=job.rows.id if isinstance(job.rows, DatasetStatus) else "",
            )

        def submit_whole() -> wire.JobUpdate | None:
            if size > MAX_WHOLE_BYTES or not connection.can_hold(size):
                return None
            with connection.uploaded(identifier, *payloads):
                return connection.ask_once(identifier, message(staged=False), wire.JobUpdate)

        update = connection.persist(submit_whole, deadline, waiting)
        if update is None:
            self.require_pools(options.placement)
            upload = StagedUpload(connection, on_event, deadline, identifier)
            update = upload.send(payloads, partial(message, staged=True), wire.JobUpdate)
        return _status_in(update).job

    def status(self, job: str) -> JobStatus:
        return _status_in(
            self._connection.ask(wire.WatchJob(job=_id(job), after=_NO_EVENTS), wire.JobUpdate)
        )

    def find_job(self, idempotency_key: str) -> JobStatus | None:
        """This login's job with that key, if it has one."""
        checked_options(JobOptions(idempotency_key=idempotency_key))
        find = wire.FindJob(idempotency_key=idempotency_key)
        return self._connection.ask(find, wire.JobUpdate).status

    def wait(
        self,
        job: str,
        timeout: float | None = None,
        on_event: Callable[[Event], None] | None = None,
    ) -> JobStatus:
        """Wait until the job has ended, in whatever way."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        after = 0 if on_event else _NO_EVENTS
        while True:
            seconds = min(max(0.0, deadline - time.monotonic()), wire.MAX_WAIT_SECONDS)
            follow = wire.WatchJob(job=_id(job), after=after, wait=seconds)
            update = self._connection.ask(follow, wire.JobUpdate)
            status = _status_in(update)
            for event in update.events:
                assert on_event
                on_event(event)
                after = event.number
            if status.state.final and len(update.events) < wire.EVENTS_A_PAGE:
                return status
            if not seconds and not status.state.final:
                raise NoResultError(f"job {job} is still {status.state} after {timeout:g} s")

    def result(
        self,
        job: str,
        wait: bool = True,
        timeout: float | None = None,
        on_event: Callable[[Event], None] | None = None,
    ) -> Outcome:
        """The verdict and result, checked against the deployment's keys."""
        if wait:
            self.wait(job, timeout, on_event)
        outcome = self._connection.persist(lambda: self._fetch(_id(job)))
        try:
            keyring = self._connection.credential.keyring
            outcome.verify(keyring.recognized(outcome.receipt.keys), _id(job))
        except MalformedError as error:
            raise UnfinishedError(f"the receipt of job {job} is not valid: {error}") from error
        return outcome

    def _fetch(self, job: str) -> Outcome:
        request = keyspace.new_id()
        fetch = wire.Fetch(job=job, pieces=True)
        fetched = self._connection.ask_once(request, fetch, wire.FetchedResult)
        described = fetched.result, fetched.attachment
        try:
            result, attachment = (
                [fetch_in_pieces(self._connection, each, job=job) for each in described]
                if fetched.pieces
                else self._connection.download(request, *described)
            )
        except MalformedError as error:
            raise UnfinishedError(f"the owner's copy of job {job} is damaged: {error}") from error
        return Outcome(Receipt.from_json(fetched.receipt), result, attachment)

    def cancel(self, job: str) -> JobStatus:
        """Stop the job unless it has ended, and return how it stands."""
        return _status_in(self._connection.ask(wire.Cancel(job=_id(job)), wire.JobUpdate))

    def jobs(self, state: JobState | None = None, *, before: str = "") -> Iterator[JobStatus]:
        """Newest first, from the job before that one. Reasons are cut short; `status` has them."""
        while page := self._connection.ask(
            wire.ListJobs(state=state, before=before), wire.Jobs
        ).jobs:
            yield from page
            before = page[-1].job

    def events(self, job: str = "", *, after: int = 0, follow: bool = False) -> Iterator[Event]:
        """One job's events, or all that this login may see.

        `follow` waits for more, until that job has ended.
        """
        seconds = wire.MAX_WAIT_SECONDS if follow else 0
        while True:
            question = wire.WatchJob(job=job and _id(job), after=after, wait=seconds)
            update = self._connection.ask(question, wire.JobUpdate)
            yield from update.events
            if update.events:
                after = update.events[-1].number
            elif not follow or (update.status and update.status.state.final):
                return

    def prune(self, older_than: float) -> int:
        """Delete the jobs that ended at least this many seconds ago, and return how many."""
        return self._connection.ask(wire.Prune(older_than=older_than), wire.Changed).count


def _id(job: str) -> str:
    if not job.strip():
        raise InputError("the job's id is empty")
    return job.strip().lower()


def _status_in(update: wire.JobUpdate) -> JobStatus:
    assert update.status
    return update.status
