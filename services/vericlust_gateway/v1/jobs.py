"""Listing, following and cancelling jobs, and fetching their files."""

import time
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Annotated, Literal

import msgspec
from anyio import to_thread
from fastapi import Query, Request, Response

from vericlust.cli.presenting import summary
from vericlust.results.formats import Contents, Format
from vericlust.results.job_data import with_data
from vericlust_common.errors import InputError
from vericlust_common.protocol.records import JobState, JobStatus
from vericlust_common.protocol.refusals import NoResultError
from vericlust_gateway import job_files
from vericlust_gateway.access import gateway_of
from vericlust_gateway.uploads import DATA, Upload, with_upload
from vericlust_gateway.v1.description import returns, returns_bytes, takes_files
from vericlust_gateway.v1.routing import JobId, Wait, client_of, json, new_router, waiting

router = new_router("Jobs")
_STEP_SECONDS = 2
_ZIP = [job_files.MEDIA_TYPES[".zip"]]

FileFormat = Annotated[Format, Query(description="Of the labels and the centers.")]


class JobPage(msgspec.Struct, frozen=True, kw_only=True):
    """Jobs, newest first, with their reasons cut short. `next` is the next page's `before`."""

    jobs: list[JobStatus]
    next: str | None


@router.get("/jobs", **returns(JobPage))
def list_jobs(
    request: Request,
    state: JobState | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 40,
    before: Annotated[str, Query(max_length=80, description="Start after this job.")] = "",
    idempotency_key: Annotated[
        str | None,
        Query(min_length=1, max_length=200, description="Only this login's job with this key."),
    ] = None,
) -> Response:
    """This login's jobs or, for an operator or a viewer, all."""
    client = client_of(request)
    if idempotency_key is not None:
        job = client.find_job(idempotency_key)
        return json(JobPage(jobs=[job] if job and state in (None, job.state) else [], next=None))
    jobs = list(islice(client.jobs(state, before=before), limit + 1))
    return json(JobPage(jobs=jobs[:limit], next=jobs[limit - 1].job if jobs[limit:] else None))


@router.get("/jobs/{job}", **returns(JobStatus))
async def get_job(request: Request, job: JobId, wait: Wait = 0) -> Response:
    """A job's state, its attempts and progress, and why it waits."""
    status = await _wait_for(request, job, wait)
    return json(status or await to_thread.run_sync(client_of(request).status, job))


@router.post("/jobs/{job}/cancel", **returns(JobStatus))
def cancel_job(request: Request, job: JobId) -> Response:
    """Stop a job unless it has ended, and return how it stands."""
    return json(client_of(request).cancel(job))


@router.get("/jobs/{job}/summary", **returns_bytes(["application/json"]))
async def get_summary(request: Request, job: JobId, wait: Wait = 0) -> Response:
    """The verdict and the clusters, as `vericlust result --json` prints them."""
    await _wait_for(request, job, wait)
    client = client_of(request)
    return json(await to_thread.run_sync(lambda: summary(job_files.fetch_result(client, job))))


@router.get("/jobs/{job}/result.zip", **returns_bytes(_ZIP))
async def get_result(
    request: Request, job: JobId, format: FileFormat = "csv", wait: Wait = 0
) -> Response:
    """The folder that `--out` writes, which `vericlust receipt` checks."""
    await _wait_for(request, job, wait)
    result = await to_thread.run_sync(job_files.fetch_result, client_of(request), job)
    return await to_thread.run_sync(job_files.archive_response, result, Contents(format))


@router.post("/jobs/{job}/result.zip", **returns_bytes(_ZIP), **takes_files())
async def get_result_with_data(
    request: Request,
    job: JobId,
    format: FileFormat = "csv",
    distances: Annotated[bool, Query(description="Add each row's distance to its center.")] = False,
    annotate: Annotated[
        bool, Query(description="Add the input table with a `cluster` column.")
    ] = False,
    filename: Annotated[str, Query(description="Only fvecs files need it.")] = "",
) -> Response:
    """The same, with what needs the job's data, which is the body. It changes nothing."""
    result = await to_thread.run_sync(job_files.fetch_result, client_of(request), job)

    def write(upload: Upload) -> Response:
        if not (paths := upload.paths(DATA)):
            raise InputError("the request has no data; send the job's file as its body")
        contents = Contents(format, distances, annotate)
        return job_files.archive_response(with_data(result, paths), contents)

    return await with_upload(request, filename, [DATA], write)


@router.get(
    "/jobs/{job}/{file}", **returns_bytes(sorted({*job_files.MEDIA_TYPES.values()} - {*_ZIP}))
)
async def get_file(
    request: Request,
    job: JobId,
    file: Literal[job_files.NAMES],  # type: ignore[valid-type]
    wait: Wait = 0,
) -> Response:
    """One file of the result. Not all have scaling.json, model.npy, ids.csv or outliers.npy."""
    await _wait_for(request, job, wait)
    return await to_thread.run_sync(job_files.file_response, client_of(request), job, file)


async def _wait_for(request: Request, job: str, seconds: float) -> JobStatus | None:
    """The job's status, if it ends in time. The wait stops when its asker has gone."""
    client, deadline = client_of(request), time.monotonic() + seconds
    if seconds:
        gateway = gateway_of(request)
        with gateway.long_request(request.user):
            while (left := deadline - time.monotonic()) > 0 and not await request.is_disconnected():
                gateway.require_running()
                with suppress(NoResultError):
                    return await waiting(partial(client.wait, job, min(left, _STEP_SECONDS)))
    return None
