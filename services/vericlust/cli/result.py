"""`vericlust result`."""

from typing import Annotated

from vericlust.cli.options import Deployment, JobId, grouped, option
from vericlust.cli.presenting import OutputOptions
from vericlust.cli.progress import progress
from vericlust.client import Client
from vericlust.results.origins import Origin
from vericlust.results.result import Result


@grouped
def result(
    job: JobId,
    deployment: Deployment,
    output: OutputOptions,
    wait: Annotated[bool, option("Wait for the job to end.", "--wait")] = False,
    timeout: Annotated[
        float | None, option("Wait, but no longer than this.", metavar="SECONDS", min=0)
    ] = None,
) -> None:
    """Fetch a job's verdict and result."""
    output.require_writable()
    with Client(deployment) as client, progress() as on_event:
        outcome = client.result(job, wait or timeout is not None, timeout, on_event)
    output.present(Result.of(outcome, Origin.attached_to(outcome)))
