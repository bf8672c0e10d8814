"""`vericlust drill`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vericlust.cli import REJECTED
from vericlust.cli.options import Json, option, print_json, printable, tell
from vericlust.cli.progress import stages
from vericlust.wording import counted, duration, listed
from vericlust_common.errors import InputError
from vericlust_drills.drills import catalog
from vericlust_drills.drills.data_file import DataFile
from vericlust_drills.drills.requirements import lacking_for
from vericlust_drills.drills.scenario import Scenario

if TYPE_CHECKING:
    from vericlust_drills.drills.report import Summary


def drill(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME|FILE.toml]...", help="Shipped scenarios, or your own."),
    ] = None,
    run_all: Annotated[
        bool, option("Run the shipped scenarios, but for those that --list sets apart.", "--all")
    ] = False,
    list_all: Annotated[bool, option("List the shipped scenarios.", "--list")] = False,
    out: Annotated[
        Path, option("Write each drill's NAME.json, NAME.html and logs here.", metavar="DIR")
    ] = Path("drill-reports"),
    parallel: Annotated[int, option("Drills at a time.", min=1, max=32)] = 2,
    as_json: Json = False,
) -> None:
    """Run faults and cheats against a private stack. Exits with 1 if an expectation fails."""
    if bool(names) + run_all + list_all != 1:
        raise InputError("name a scenario or a TOML file, or give either --all or --list")
    if list_all:
        _list(catalog.shipped(), as_json)
        return
    scenarios = [catalog.find(name) for name in names or []]
    skipped = []
    for scenario in [each for each in catalog.shipped() if each.in_all] if run_all else []:
        if lacking := lacking_for(scenario):
            skipped.append(scenario.name)
            tell(f"skipped {scenario.name}: it needs {lacking}")
        else:
            scenarios.append(scenario)
    summaries = _run(scenarios, out, parallel, quietly=as_json)
    passed = all(summary.passed for summary in summaries)
    if as_json:
        print_json({"passed": passed, "drills": summaries, "skipped": skipped, "out": str(out)})
    if not passed:
        raise typer.Exit(REJECTED)


def _list(scenarios: list[Scenario], as_json: bool) -> None:
    if as_json:
        fields = ("name", "description", "in_all")
        rows = [{field: getattr(each, field) for field in fields} for each in scenarios]
        print_json({"scenarios": rows})
        return
    for heading, in_all in ("Run by --all:", True), ("Run only by name:", False):
        typer.echo(heading)
        for scenario in scenarios:
            if scenario.in_all == in_all:
                typer.echo(f"  {scenario.name:<22}{scenario.description}")
    typer.echo(f"To write your own, copy a file from {catalog.FOLDER}")


def _run(scenarios: list[Scenario], out: Path, parallel: int, *, quietly: bool) -> list[Summary]:
    from vericlust.deployment.stack import ending_on_signals
    from vericlust.results.outputs import require_writable
    from vericlust_drills.drills.report import Summary, write_report
    from vericlust_drills.drills.runner import run_scenarios

    if len({scenario.name for scenario in scenarios}) < len(scenarios):
        raise InputError("two scenarios have the same name, so one report would replace the other")
    require_writable(out)
    say = tell if quietly else lambda line: typer.echo(printable(line))
    for line in dict.fromkeys(line for each in scenarios for line in _data_notes(each)):
        tell(line)
    tell(f"Running {counted(len(scenarios), 'drill')}, each on a private stack")
    summaries = []
    with (
        ending_on_signals(),
        stages() as show,
        closing(run_scenarios(scenarios, out, parallel, partial(_show_progress, show))) as records,
    ):
        for record in records:
            summaries.append(summary := Summary.of(record))
            page = write_report(record, summary, out)
            verdict = "passed" if summary.passed else "FAILED"
            say(f"{verdict}  {summary.name:<22}{duration(summary.figures.seconds):>8}  {page}")
            for expectation in summary.expectations if len(scenarios) == 1 else summary.failures:
                verdict = "held" if expectation.held else "FAILED"
                say(f"  {verdict:<8}{expectation.name}: {expectation.evidence}")
    if len(summaries) > 1:
        say(f"{sum(each.passed for each in summaries)} of {len(summaries)} drills passed")
    return summaries


def _show_progress(show: Callable[[str], None], scenario: Scenario, ended: int) -> None:
    open_ended = any(batch.outlast_faults for batch in scenario.jobs)
    total = "" if open_ended else f" of {sum(batch.count for batch in scenario.jobs):,}"
    show(f"jobs ended in {scenario.name}: {ended:,}{total}")


def _data_notes(scenario: Scenario) -> Iterator[str]:
    """How the user's files were understood."""
    for batch in scenario.jobs:
        if isinstance(batch.data, DataFile):
            table = batch.data.table
            shape = f"{counted(len(table.rows), 'row')} of {counted(len(table.columns), 'column')}"
            yield f"Read {shape} from {batch.data.path}: {listed(table.columns)}."
            yield from table.notes
