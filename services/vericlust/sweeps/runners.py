"""Runs a sweep's many jobs on the same rows: embedded, or on a deployment with one upload."""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import msgspec

from vericlust.arrays import as_rows
from vericlust.jobs import Job, Outcome
from vericlust.running import OnEvent, run
from vericlust_common.errors import UnfinishedError, VericlustError
from vericlust_common.machine import usable_cores
from vericlust_common.protocol.keyspace import new_id
from vericlust_common.protocol.payloads import Blob
from vericlust_common.protocol.records import DatasetStatus, JobOptions

if TYPE_CHECKING:
    from vericlust.client import Client


class Limits:
    """A sweep's options. Its deadline is for all of its jobs together."""

    def __init__(self, options: JobOptions) -> None:
        self._options, self._began = options, time.monotonic()

    def for_next_job(self, key: str | None = None) -> JobOptions:
        """`key` is its idempotency key. Raises UnfinishedError."""
        deadline = self._options.deadline
        left = deadline and self._began + deadline - time.monotonic()
        if left is not None and left <= 0:
            raise UnfinishedError(f"the sweep passed its deadline of {deadline:g} s")
        return msgspec.structs.replace(self._options, deadline=left, idempotency_key=key)


class Runner(Protocol):
    """Runs jobs that differ only in their specs and attachments."""

    def run(self, jobs: Sequence[Job]) -> Iterator[Outcome]:
        """Their outcomes, in order. Raises InputError or UnfinishedError."""


@contextmanager
def open_runner(
    deployment: str | Path | None, limits: Limits, threads: int | None, on_event: OnEvent | None
) -> Iterator[Runner]:
    """A runner that leaves no open job and no dataset of its own behind, however the block ends."""
    if deployment is None:
        yield _EmbeddedRunner(limits, threads, on_event)
        return

    from vericlust.client import Client

    with Client(deployment) as client:
        runner = _DeploymentRunner(client, limits, on_event)
        try:
            yield runner
        finally:
            runner.clean_up()


class _EmbeddedRunner:
    def __init__(self, limits: Limits, threads: int | None, on_event: OnEvent | None) -> None:
        self._limits, self._on_event = limits, on_event
        self._threads = usable_cores() if threads is None else threads
        self._rows: Blob | None = None

    def run(self, jobs: Sequence[Job]) -> Iterator[Outcome]:
        for job in jobs:
            self._rows = self._rows or Blob(as_rows(job.rows))
            shared, options = replace(job, rows=self._rows), self._limits.for_next_job()
            yield run(shared, options=options, threads=self._threads, on_event=self._on_event)


class _DeploymentRunner:
    def __init__(self, client: "Client", limits: Limits, on_event: OnEvent | None) -> None:
        self._client, self._limits, self._on_event = client, limits, on_event
        self._name = f"sweep-{new_id()}"
        self._uploaded: DatasetStatus | None = None
        self._open: list[str] = []

    def run(self, jobs: Sequence[Job]) -> Iterator[Outcome]:
        # All are submitted first, so that the pools can work on them at once.
        for job in jobs:
            self._submit(job if job.dataset else replace(job, rows=self._upload(job)))
        while self._open:
            outcome = self._client.result(self._open[0], on_event=self._on_event)
            del self._open[0]
            yield outcome

    def clean_up(self) -> None:
        try:
            for job in self._open:
                self._client.cancel(job)
            # An upload that was interrupted may have arrived all the same.
            if any(each.name == self._name for each in self._client.datasets()):
                self._client.remove_dataset(self._name)
        except VericlustError as error:  # It must not cost the result, or hide an earlier error.
            warnings.warn(f"the dataset @{self._name} may be left behind: {error}", stacklevel=1)

    def _upload(self, job: Job) -> DatasetStatus:
        if self._uploaded is None:
            self._uploaded = self._client.add_dataset(self._name, job.rows, on_event=self._on_event)
        return self._uploaded

    def _submit(self, job: Job) -> None:
        options = self._limits.for_next_job(f"{self._name}-{new_id()}")
        try:
            self._open.append(self._client.submit(job, options, self._on_event))
        except KeyboardInterrupt:
            # The owner may have the job already. The key gives its id, so that it can be stopped.
            self._open.append(self._client.submit(job, options))
            raise
