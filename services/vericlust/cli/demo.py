"""`vericlust demo`: a lazy pool is caught, and an honest one finishes the job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from vericlust.cli import busy_demo
from vericlust.cli.options import option
from vericlust.deployment.stack import find_redis_server
from vericlust.deployment.temporary import temporary_stack
from vericlust.embedded import Embedded
from vericlust.jobs import Job, Outcome
from vericlust_common.errors import InputError, UnfinishedError
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.meanshift.ckks import find_pyfhel
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.protocol.events import Action, Event
from vericlust_common.protocol.records import AttemptState
from vericlust_worker.cheating import Cheater
from vericlust_worker.handler import handle_honestly

_CHEAT = "stop-early:iterations=3"
_STORY = {
    Action.ATTEMPT_STARTED: "  -> The owner sends the job to the pool '{pool}'.",
    Action.ATTEMPT_REJECTED: "  x  Rejected, and '{pool}' is quarantined. {detail}",
    Action.ATTEMPT_ACCEPTED: "  ok The verifier accepts the result of '{pool}'.",
}
Runner = Callable[[Job], Outcome]


def demo(
    embedded: Annotated[
        bool, option("Stay in this process, even with Redis.", "--embedded")
    ] = False,
    http: Annotated[
        int | None,
        option(
            "Keep a deployment busy until Ctrl-C, with its dashboard on this port.",
            metavar="PORT",
            min=1,
            max=65535,
        ),
    ] = None,
    study: Annotated[
        bool, option("Have three sites cluster rows that nobody sees. It needs Pyfhel.", "--study")
    ] = False,
) -> None:
    """Watch a lazy pool get caught, and an honest one finish the job."""
    if embedded + study + (http is not None) > 1:
        raise InputError("--embedded, --http and --study are different demos; choose one")
    if study:
        from vericlust.cli.study_demo import show_a_study

        show_a_study()
    elif http is not None:
        busy_demo.keep_busy(http)
    else:
        _catch_a_lazy_pool(embedded)


def _catch_a_lazy_pool(embedded: bool) -> None:
    from sklearn.datasets import load_digits, load_iris

    if embedded or find_redis_server() is None:
        why = "" if embedded else ", because Redis 7 is not installed"
        typer.echo(f"Running embedded{why}: real checks, but no isolation.")
        setting = _in_this_process()
    else:
        typer.echo("Starting Redis, an owner, a verifier and two pools on this machine.")
        setting = _on_a_private_stack()
    with setting as (run_with_both, run_honestly):
        typer.echo("The pool 'lazy' stops after 3 iterations. The verifier has not been told.")
        typer.echo("\nk-means on 1,797 handwritten digits (the first run compiles its kernels):")
        outcome = run_with_both(Job(KMeansSpec(k=10), load_digits().data))
        states = [attempt.state for attempt in outcome.receipt.attempts]
        if AttemptState.REJECTED not in states or not outcome.accepted:
            raise UnfinishedError(f"the demo did not go as it should: {', '.join(states)}")
        _sum_up(outcome)
        if find_pyfhel() is None:
            typer.echo(
                "\nWith Pyfhel (`python -m vericlust_common.install_pyfhel`), "
                "this demo also runs an encrypted job."
            )
            return
        typer.echo("\nMean-shift on the petals of 150 irises, which the pool sees only encrypted:")
        _sum_up(run_honestly(Job(MeanShiftSpec(), load_iris().data[:, 2:])))


@contextmanager
def _in_this_process() -> Iterator[tuple[Runner, Runner]]:
    both = Embedded({"lazy": Cheater([_CHEAT]), "honest": handle_honestly})
    honest = Embedded({"honest": handle_honestly})
    yield (
        lambda job: both.run(job, on_event=_narrate),
        lambda job: honest.run(job, on_event=_narrate),
    )


@contextmanager
def _on_a_private_stack() -> Iterator[tuple[Runner, Runner]]:
    with temporary_stack(["lazy", "honest"]) as (stack, client):
        stack.start_worker("lazy", "--slots", "1", "--cheat", _CHEAT)
        stack.start_worker("honest", "--slots", "1")
        stack.wait_until_ready()

        def run(job: Job) -> Outcome:
            return client.result(client.submit(job), on_event=_narrate)

        yield run, run


def _narrate(event: Event) -> None:
    if event.action in _STORY:
        typer.echo(_STORY[event.action].format(pool=event.pool, detail=event.detail))


def _sum_up(outcome: Outcome) -> None:
    typer.echo(f"Released {len(outcome.labels):,} labels in {len(outcome.centers)} clusters.")
    finding = outcome.receipt.findings[-1]
    typer.echo(f"The signed receipt says: {finding.statement} {finding.caveat}")
