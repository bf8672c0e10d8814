"""`vericlust drill canary`."""

from typing import Annotated

import typer

from vericlust.cli import REJECTED, UNFINISHED
from vericlust.cli.listing import print_table
from vericlust.cli.options import Deployment, Json, option, print_json, printable, tell
from vericlust.cli.progress import stages
from vericlust.deployment.stack import ending_on_signals
from vericlust.reading import read_table
from vericlust.wording import counted, duration, listed
from vericlust_drills.canary import MAX_JOBS, CanaryReport, PoolReport, run_canary


def canary(
    deployment: Deployment,
    jobs: Annotated[int, option("Jobs for each pool.", min=1, max=MAX_JOBS)] = 10,
    pool: Annotated[
        list[str] | None, option("Test only this pool. Repeat it for several.", metavar="NAME")
    ] = None,
    data: Annotated[
        str | None,
        option("Send samples of these rows, which every tested pool then sees.", metavar="FILE"),
    ] = None,
    timeout: Annotated[
        float, option("Give a job up after so long.", metavar="SECONDS", min=1, max=86_400)
    ] = 60,
    as_json: Json = False,
) -> None:
    """Send known-answer jobs to each pool of a running deployment, and report honesty and speed.

    Exits with 1 if an answer was wrong, and with 3 if one did not come or no pool could be tested.
    """
    rows = None
    if data is not None:
        table = read_table(data, missing="drop")
        rows = table.rows
        tell(f"Read {counted(len(rows), 'row')} from {data}: {listed(table.columns)}.")
    with ending_on_signals(), stages() as show:
        report = run_canary(
            deployment,
            jobs=jobs,
            pools=pool or None,
            data=rows,
            timeout=timeout,
            on_progress=lambda right, planned: show(f"{right:,} of {planned:,} answers are in"),
        )
    if as_json:
        print_json(report)
    else:
        _print(report)
    if not report.passed:
        wrong = any(each.verdict == "wrong" for each in report.pools)
        raise typer.Exit(REJECTED if wrong else UNFINISHED)


def _print(report: CanaryReport) -> None:
    header = ["pool", "verdict", "right", "workers", "turnaround", "compute"]
    print_table(header, map(_row, report.pools))
    for each in report.pools:
        if each.detail:
            typer.echo(printable(f"{each.pool}: {each.detail}"))
    verdicts = {each.verdict for each in report.pools}
    if "right" in verdicts:
        typer.echo(
            f"A pool that is wrong on {report.detectable_share:.0%} of such jobs "
            "fails this test 19 times in 20."
        )
    elif verdicts <= {"skipped"}:
        typer.echo("No pool could be tested.")


def _row(pool: PoolReport) -> list[str]:
    counts = [f"{pool.right} of {len(pool.jobs)}", f"{len(pool.workers_tested)} of {pool.workers}"]
    times = ["-" if each is None else duration(each) for each in (pool.turnaround, pool.compute)]
    return [pool.pool, pool.verdict, *(counts if pool.jobs else ["-", "-"]), *times]
