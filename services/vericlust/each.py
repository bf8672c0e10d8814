"""A job for each file of a folder, such that submitting them again doubles none."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from vericlust.client import Client
from vericlust.jobs import Job, checked_options
from vericlust.reading import Paths
from vericlust.reading.parts import Part, find_parts
from vericlust.results.origins import Origin
from vericlust.results.sources import read_data
from vericlust_common.errors import Advice, InputError, UnfinishedError
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.protocol.records import ANYWHERE, MAX_NAME_CHARACTERS, JobOptions, JobState

MakeJob = Callable[[str], tuple[Job, Origin]]
"""Reads one file. Raises InputError."""


@dataclass(frozen=True)
class FileJob:
    """What became of one file."""

    file: str
    name: str
    """The file's path below the folder that all the files share."""
    job: str | None = None
    new: bool = False
    """False if an earlier run submitted the job."""
    error: str = ""
    """Why the file has no job."""
    refused: bool = False
    """True if the file is fine and the owner did not take it, as for a full queue."""


def submit_each(
    data: Paths,
    spec: KMeansSpec,
    deployment: str | Path,
    *,
    options: JobOptions | None = None,
    wait_for_room: bool = True,
    **reading: Any,
) -> list[FileJob]:
    """Submit a job for each file that has none. Raises InputError or UnfinishedError.

    `data` and `reading` are as for `Client.add_dataset`. A file that cannot be used, or that the
    owner refuses, gets an `error`, and the others go on. With `wait_for_room`, a full queue or full
    storage first makes it wait for these jobs to end.
    """

    def make_job(file: str) -> tuple[Job, Origin]:
        table = read_data(file, **reading)
        return Job(spec, table.rows), Origin.of(Path(file).name, table, show_rows=True)

    with Client(deployment) as client:
        return list(submit_files(client, data, make_job, checked_options(options), wait_for_room))


def submit_files(
    client: Client, data: Paths, make_job: MakeJob, options: JobOptions, wait_for_room: bool
) -> Iterator[FileJob]:
    if options.idempotency_key is not None:
        raise InputError("each file gets its own key, so there is no ", Advice("idempotency_key"))
    client.require_pools(options.placement)
    earlier: deque[str] = deque()
    for file, name in _named(find_parts(data)):
        label = f"{options.name}/{name}" if options.name else name
        own = msgspec.structs.replace(options, name=label[-MAX_NAME_CHARACTERS:])
        try:
            job, origin = make_job(file)
            first_key = _first_key(file, job, origin, options)
        except InputError as error:
            yield FileJob(file, name, error=error.with_options)
            continue
        key, found = _find(client, first_key)  # This ends the loop if the owner is away.
        try:
            job_id = found or _submit(
                client,
                replace(job, attachment=origin.to_payload()),
                msgspec.structs.replace(own, idempotency_key=key),
                earlier,
            )
        except (InputError, UnfinishedError) as error:
            refused = isinstance(error, UnfinishedError)
            yield FileJob(file, name, error=error.with_options, refused=refused)
            continue
        if wait_for_room:
            earlier.append(job_id)
        yield FileJob(file, name, job_id, new=not found)


def _named(parts: list[Part]) -> Iterator[tuple[str, str]]:
    """Each file as DATA would name it, and its name for people and for its results' folder."""
    if any(part.path == "-" for part in parts):
        raise InputError("standard input is no file to submit a job for")
    paths = [Path(os.path.normpath(Path(part.path).absolute())) for part in parts]
    shared = os.path.commonpath([path.parent for path in paths])
    for part, path in zip(parts, paths, strict=True):
        member = f":{part.member}" if part.member else ""
        name = f"{path.relative_to(shared)}{member.replace('/', '_')}"
        yield part.path + member, name.encode(errors="replace").decode()


def _first_key(file: str, job: Job, origin: Origin, options: JobOptions) -> str:
    """The same for the same file's name, rows, parameters and pools, wherever the folder lies."""
    identity = [
        os.fsencode(Path(file).name),
        job.request(sharded=True).manifest.sha256,
        origin.source,
        options.placement & ANYWHERE,
    ]
    return f"each-{hashlib.sha256(msgspec.msgpack.encode(identity)).hexdigest()[:32]}"


def _find(client: Client, first_key: str) -> tuple[str, str | None]:
    """The file's key, and its job if it has one. A job that gave no result is followed by another.

    That one's key names the job before it, so two runs at once still agree on it.
    """
    key = first_key
    while status := client.find_job(key):
        if status.state is JobState.ACCEPTED or not status.state.final:
            return key, status.job
        key = f"{first_key}-after-{status.job}"
    return key, None


def _submit(client: Client, job: Job, options: JobOptions, earlier: deque[str]) -> str:
    """If the owner has no room, wait for the oldest of the `earlier` jobs and try again."""
    while True:
        try:
            return client.submit(job, options)
        except UnfinishedError:
            if not earlier:
                raise
        while earlier and client.status(earlier[0]).state.final:
            earlier.popleft()
        if earlier:
            client.wait(earlier.popleft())
