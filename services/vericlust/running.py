"""Runs one job to its verdict: on a deployment, in this process, or in a child process."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from vericlust.arrays import as_rows
from vericlust.jobs import Job, Outcome, checked_options
from vericlust_common.child_process import ChildProcess, Pipe
from vericlust_common.errors import Advice, InputError
from vericlust_common.kinds import find_kind
from vericlust_common.protocol.events import Event
from vericlust_common.protocol.records import JobOptions

_MOST_COPIED_BYTES = 2**30
"""A copy of larger rows, which are likely a memory map, would cost more than it saves."""
OnEvent = Callable[[Event], None]


def run(
    job: Job,
    deployment: str | Path | None = None,
    *,
    options: JobOptions | None = None,
    threads: int | None = None,
    on_event: OnEvent | None = None,
    on_submitted: Callable[[str], None] | None = None,
    return_memory: bool = True,
) -> Outcome:
    """Run a job to its verdict. Raises InputError or UnfinishedError.

    `threads` and `return_memory` matter only in embedded mode. With the latter, an encrypted job
    runs in a child process. `on_submitted` gets the job's id as soon as a deployment has the job.
    """
    if deployment is not None:
        from vericlust.client import Client

        with Client(deployment) as client:
            job_id = client.submit(job, options, on_event)
            if on_submitted:
                on_submitted(job_id)
            return client.result(job_id, on_event=on_event)
    if job.dataset:
        require_deployment(job, deployment)
    if return_memory and find_kind(job.kind).isolated:
        job = replace(job, rows=(rows := as_rows(job.rows)))
        if rows.nbytes <= _MOST_COPIED_BYTES:
            return _run_in_child(job, checked_options(options), threads, on_event)
    return _run_here(job, options, threads, on_event)


def require_deployment(job: Job, deployment: str | Path | None) -> str | Path:
    """Return the deployment of a job on a dataset. Raises InputError if there is none."""
    if deployment is None:
        raise InputError(
            f"@{job.dataset} is a dataset, so the job needs its ", Advice("deployment")
        )
    return deployment


def _run_here(
    job: Job, options: JobOptions | None, threads: int | None, on_event: OnEvent | None
) -> Outcome:
    from vericlust.embedded import Embedded

    return Embedded(threads=threads).run(job, options, on_event)


def _run_in_child(
    job: Job, options: JobOptions, threads: int | None, on_event: OnEvent | None
) -> Outcome:
    """Run an embedded job in a child process, which returns its memory when it ends.

    Pyfhel frees nothing, so a notebook or a parameter search would otherwise grow by gigabytes.
    This is no isolation: owner, worker and verifier still share the child.
    """
    job.request()  # What cannot be a job may not pickle either.
    child = ChildProcess(_serve_job)
    try:
        child.send((job, options, threads))
        while isinstance(reply := child.receive(), Event):
            if on_event:
                on_event(reply)
    finally:
        child.close()
    outcome: Outcome = reply
    return outcome


def _serve_job(pipe: Pipe) -> None:
    job, options, threads = pipe.receive()
    pipe.send(_run_here(job, options, threads, pipe.send))
