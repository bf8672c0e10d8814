"""The commands that list, show, stop and delete jobs."""

import time
from itertools import islice
from typing import Annotated

import typer

from vericlust.cli.listing import local_time, print_table
from vericlust.cli.options import Deployment, JobId, Json, option, parse_age, print_json, printable
from vericlust.client import Client
from vericlust.wording import counted, duration, pace, sentence
from vericlust_common.errors import InputError
from vericlust_common.protocol.events import Event
from vericlust_common.protocol.records import ANYWHERE, JobState, JobStatus, Priority


def jobs(
    deployment: Deployment,
    state: Annotated[JobState | None, option("Only jobs in this state.")] = None,
    limit: Annotated[int, option("At most so many; 0 for all.", min=0)] = 100,
    as_json: Json = False,
) -> None:
    """List jobs, newest first."""
    with Client(deployment) as client:
        found = list(islice(client.jobs(state), limit + 1 if limit else None))
    shown, more = found[: limit or None], 0 < limit < len(found)
    if as_json:
        return print_json({"jobs": shown, "more": more})
    print_table(
        ["job", "kind", "rows", "state", "attempts", "submitted", "time", "name"],
        (
            [
                *(each.job, each.kind, f"{each.rows:,}", each.state),
                each.attempts[-1].number if each.attempts else 0,
                *(local_time(each.submitted), _elapsed(each.submitted, each.ended)),
                each.name,
            ]
            for each in shown
        ),
    )
    if more:
        typer.echo("There are more; --limit 0 lists them all.")
    return None


def status(job: JobId, deployment: Deployment, as_json: Json = False) -> None:
    """Show one job, its attempts, and why it waits."""
    with Client(deployment) as client:
        _show(client.status(job), as_json)


def cancel(job: JobId, deployment: Deployment, as_json: Json = False) -> None:
    """Stop a job. One that has already ended stays as it is."""
    with Client(deployment) as client:
        _show(client.cancel(job), as_json)


def events(
    deployment: Deployment,
    job: Annotated[str, typer.Argument(metavar="[JOB]", help="Only this job's.")] = "",
    after: Annotated[int, option("Resume after this event number.", min=0, max=2**62)] = 0,
    follow: Annotated[bool, option("Wait for more.", "--follow", "-f")] = False,
    as_json: Annotated[bool, option("Print one JSON object a line.", "--json")] = False,
) -> None:
    """Print the history, oldest first."""
    with Client(deployment) as client:
        for event in client.events(job, after=after, follow=follow):
            if as_json:
                print_json(event)
            else:
                typer.echo(printable(_describe(event)))


def prune(
    deployment: Deployment,
    older_than: Annotated[str, option("Such as 30d, 12h or 0s.", metavar="AGE")],
    as_json: Json = False,
) -> None:
    """Delete jobs that ended long enough ago, with their results, receipts and events."""
    if (age := parse_age(older_than)) is None:
        raise InputError(
            f"--older-than {older_than}: write a number below 10,000 and s, m, h, d or w, as in 30d"
        )
    with Client(deployment) as client:
        count = client.prune(age)
    if as_json:
        print_json({"pruned": count})
    else:
        typer.echo(f"Deleted {counted(count, 'job')}.")


def _show(job: JobStatus, as_json: bool) -> None:
    if as_json:
        print_json(job)
        return
    reason = job.reason and f": {job.reason}"
    typer.echo(printable(f"{job.job}  {job.kind}, {counted(job.rows, 'row')}  {job.state}{reason}"))
    about = [f"Name: {job.name}."] * bool(job.name)
    about += [f"Priority: {job.priority}."] * (job.priority is not Priority.NORMAL)
    about += [f"Pools: {job.placement}."] * (job.placement != ANYWHERE)
    if about:
        typer.echo(printable(" ".join(about)))
    if waiting := job.waiting:
        place = f" It is number {waiting.place:,} in the queue." if waiting.place else ""
        typer.echo(printable(f"Waiting: {waiting.detail}.{place}"))
    if done := job.progress:
        typer.echo(sentence(pace(done.iteration, done.moving, done.seconds_left)))
    if job.attempts:
        print_table(
            ["attempt", "pool", "state", "time", "reason"],
            (
                [
                    each.number,
                    each.pool,
                    each.state,
                    _elapsed(each.started, each.ended),
                    each.reason,
                ]
                for each in job.attempts
            ),
        )


def _elapsed(start: float, end: float | None) -> str:
    return duration(max(0.0, (end or time.time()) - start))


def _describe(event: Event) -> str:
    subject = {
        "job": event.job,
        "attempt": event.attempt,
        "pool": event.pool,
        "worker": event.worker,
    }
    fields = " ".join(f"{name}={value}" for name, value in subject.items() if value)
    parts = [str(event.number), local_time(event.time), event.action, fields, event.detail]
    if event.moving is not None:
        parts.append(pace(event.iteration, event.moving, event.seconds_left))
    return "  ".join(filter(None, parts))
