"""`vericlust result`."""

from typing import Annotated

from vericlust.cli.options import Deployment, JobId, grouped, option
from vericlust.cli.presenting import OutputOptions
from vericlust.cli.progress import progress
from vericlust.client import Client
from vericlust.results.job_data import with_data
from vericlust.results.origins import Origin
from vericlust.results.result import Result
from vericlust_common.errors import InputError


@grouped
def result(
    job: JobId,
    deployment: Deployment,
    output: OutputOptions,
    wait: Annotated[bool, option("Wait for the job to end.", "--wait")] = False,
    timeout: Annotated[
        float | None, option("Wait, but no longer than this.", metavar="SECONDS", min=0)
    ] = None,
    data: Annotated[
        list[str] | None,
        option(
            "The job's data, which --distances and --annotate need. It may be a folder, a glob or "
            "an s3:// prefix, and given several times.",
            "--data",
            metavar="DATA",
        ),
    ] = None,
) -> None:
    """Fetch a job's verdict and result."""
    output.require_writable(data or ())
    if output.needing_rows and not data:
        raise InputError(f"{output.needing_rows} needs the job's rows; name its files with --data")
    with Client(deployment) as client, progress() as on_event:
        outcome = client.result(job, wait or timeout is not None, timeout, on_event)
    fetched = Result.of(outcome, Origin.attached_to(outcome))
    output.present(with_data(fetched, data) if data else fetched)
