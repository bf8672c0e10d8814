"""Run one job to its verdict, embedded or on a deployment."""

from collections.abc import Callable
from pathlib import Path

from vericlust.jobs import Job, Outcome
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.protocol.records import Event, JobOptions


def run(
    job: Job,
    deployment: str | Path | None = None,
    *,
    options: JobOptions | None = None,
    threads: int | None = None,
    on_event: Callable[[Event], None] | None = None,
) -> Outcome:
    """Raises InputError or UnfinishedError. `threads` matters only in embedded mode."""
    if deployment is None and isinstance(job.spec, MeanShiftSpec):
        from vericlust.child import run_in_child

        return run_in_child(job, options, threads, on_event)
    if deployment is None:
        from vericlust.embedded import Embedded

        return Embedded(threads=threads).run(job, options, on_event)

    from vericlust.client import Client

    with Client(deployment) as client:
        return client.result(client.submit(job, options), on_event=on_event)
