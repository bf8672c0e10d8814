"""Runs or submits the job that `kmeans` or `meanshift` has put together."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

import typer

from vericlust.cli.options import RUNNING, OptionalDeployment, option, print_json, tell
from vericlust.cli.presenting import OutputOptions
from vericlust.cli.progress import progress, sweep_progress
from vericlust.job_inputs import fetch_dataset
from vericlust.jobs import Job, Outcome, checked_options
from vericlust.results.origins import Origin
from vericlust.results.result import NO_ISOLATION, Result
from vericlust.results.sources import Source
from vericlust.running import run
from vericlust_common.errors import InputError
from vericlust_common.protocol.records import DatasetStatus, JobOptions, Priority

if TYPE_CHECKING:
    from vericlust.client import Client
    from vericlust.sweeps.sweep import Sweep


@dataclass(frozen=True)
class RunOptions:
    """The options that say where a job runs, and how long and how often it is tried."""

    deployment: OptionalDeployment = None
    detach: Annotated[
        bool, option("Print the job's id and exit, without waiting.", "--detach", panel=RUNNING)
    ] = False
    deadline: Annotated[
        float | None, option("Fail the job after so long.", panel=RUNNING, metavar="SECONDS")
    ] = None
    max_attempts: Annotated[
        int, option("Fail the job after so many lost attempts.", panel=RUNNING)
    ] = JobOptions().max_attempts
    idempotency_key: Annotated[
        str | None,
        option("Submitting again with this key gives the same job.", panel=RUNNING, metavar="KEY"),
    ] = None
    pool: Annotated[
        list[str] | None,
        option("Run only on this pool. Repeat it for several.", panel=RUNNING, metavar="NAME"),
    ] = None
    avoid_pool: Annotated[
        list[str] | None,
        option("Never run on this pool. Repeat it for several.", panel=RUNNING, metavar="NAME"),
    ] = None
    priority: Annotated[Priority, option("Among this login's jobs.", panel=RUNNING)] = (
        Priority.NORMAL
    )
    name: Annotated[
        str, option("A label for `jobs` and `status`.", "--name", panel=RUNNING, metavar="TEXT")
    ] = ""
    threads: Annotated[
        int | None, option("Without a deployment; all cores by default.", panel=RUNNING, min=1)
    ] = None

    def job_options(self) -> JobOptions:
        """Collect and validate the options that the owner needs. Raises InputError."""
        return checked_options(
            JobOptions(
                deadline=self.deadline,
                max_attempts=self.max_attempts,
                idempotency_key=self.idempotency_key,
                pools=tuple(self.pool) if self.pool else None,
                avoid_pools=tuple(self.avoid_pool or ()),
                priority=self.priority,
                name=self.name,
            )
        )

    def require_consistent(self, output: OutputOptions) -> None:
        """Raise InputError for options that conflict. Call it before reading, which can be slow."""
        self.job_options()
        if self.detach and self.deployment is None:
            raise InputError(
                "--detach needs --deployment: without one, the job ends with this process"
            )
        if self.idempotency_key is not None and self.deployment is None:
            raise InputError("--idempotency-key needs --deployment, whose owner remembers the key")
        if (self.pool or self.avoid_pool) and self.deployment is None:
            raise InputError("--pool and --avoid-pool need --deployment, which has the pools")
        if self.detach and output.out is not None:
            raise InputError("--detach writes nothing; pass --out to `vericlust result` instead")

    def require_fit_for_sweep(self) -> None:
        """Raise InputError for options that need a single job."""
        if self.detach or self.idempotency_key is not None:
            flag = "--detach" if self.detach else "--idempotency-key"
            raise InputError(f"{flag} is for one job, and choosing k runs many; give -k one number")

    def fetch_dataset(self, name: str) -> tuple[DatasetStatus, Origin]:
        """Raises InputError or UnfinishedError."""
        with self.client_for(name) as client:
            return fetch_dataset(client, name)

    def carry_out(self, job: Job, origin: Origin | None, output: OutputOptions) -> None:
        """A job on a dataset needs no `origin`, because the owner attaches the dataset's."""
        job = replace(job, attachment=origin.to_payload() if origin else None)
        if self.deployment is None and not job.dataset:
            tell(NO_ISOLATION)
        if self.detach:
            self._detach(job, output)
            return
        outcome = self._run(job)
        if origin is None:
            origin = Origin.attached_to(outcome)
        elif Source.of(outcome.receipt) not in (None, origin.source):
            tell(
                "This idempotency key first came with the same rows from another file, or "
                "read another way. The result has the names and ids of that submission."
            )
            origin = Origin.attached_to(outcome)
        output.present(Result.of(outcome, origin))

    def carry_out_sweep(
        self, choose_k: Callable[..., "Sweep"], origin: Origin | None, output: OutputOptions
    ) -> None:
        """`choose_k` has its data and parameters bound, and gets the rest from here."""
        if self.deployment is None:
            tell(NO_ISOLATION)
        with sweep_progress() as (on_event, on_trial):
            sweep = choose_k(
                self.deployment,
                attachment=origin.to_payload() if origin else None,
                options=self.job_options(),
                threads=self.threads,
                on_event=on_event,
                on_trial=on_trial,
            )
        result = Result.of(sweep.outcome, origin or Origin.attached_to(sweep.outcome))
        output.present(replace(result, choice=sweep.choice))

    def client_for(self, dataset: str) -> "Client":
        from vericlust.client import Client

        if self.deployment is None:
            raise InputError(f"{dataset} is a dataset, so the job needs its --deployment")
        return Client(self.deployment)

    def _run(self, job: Job) -> Outcome:
        submitted: list[str] = []
        try:
            with progress() as show:
                return run(
                    job,
                    self.deployment,
                    options=self.job_options(),
                    threads=self.threads,
                    on_event=show,
                    on_submitted=lambda job_id: submitted.append(self._tell_submitted(job_id)),
                    return_memory=False,  # This process is about to end anyway.
                )
        except KeyboardInterrupt:
            for which in submitted:
                tell(f"The job keeps running. `vericlust cancel {which}` stops it.")
            raise

    def _detach(self, job: Job, output: OutputOptions) -> None:
        from vericlust.client import Client

        assert self.deployment
        with Client(self.deployment) as client, progress() as show:
            job_id = client.submit(job, self.job_options(), show)
        self._tell_submitted(job_id)
        if output.as_json:
            print_json({"job": job_id})
        else:
            typer.echo(job_id)

    def _tell_submitted(self, job_id: str) -> str:
        """Announce the job, and return the arguments that name it to other commands."""
        which = shlex.join([job_id, "--deployment", str(self.deployment)])
        tell(f"Submitted. `vericlust result {which} --wait` fetches the result at any time.")
        return which
