"""`vericlust simulate`."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vericlust.cli import REJECTED
from vericlust.cli.options import Json, option, print_json, printable, tell
from vericlust.wording import counted, duration, number
from vericlust_common.errors import InputError

if TYPE_CHECKING:
    from vericlust_drills.drills.report import Summary
    from vericlust_drills.simulation import CostBook, Simulation

_MAX_REPORTED_FAILURES = 10
_PROGRESS_SECONDS = 10


def simulate(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME|FILE.toml]", help="A shipped question or drill, or a file."),
    ] = None,
    list_all: Annotated[bool, option("List the shipped questions.", "--list")] = False,
    random: Annotated[
        int | None,
        option("Try so many random scenarios, from --seed on.", metavar="N", min=1, max=10**9),
    ] = None,
    seed: Annotated[int | None, option("In place of the scenario's.", min=0, max=2**60)] = None,
    out: Annotated[
        Path, option("Write the report, or a sweep's table and plot, here.", metavar="DIR")
    ] = Path("simulations"),
    costs: Annotated[
        Path | None,
        option("Keep measured costs in this file. By default DIR/costs.json.", metavar="FILE"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Run a drill's scenario on a virtual clock, at any size. Exits with 1 if it fails."""
    from msgspec.structs import replace

    from vericlust.deployment.stack import ending_on_signals
    from vericlust.results.outputs import require_writable
    from vericlust_drills import simulation

    if bool(name) + list_all + bool(random) != 1:
        raise InputError("name a scenario or a TOML file, or give either --random or --list")
    if list_all:
        answer = _list()
    elif random:
        require_writable(out)
        answer = _try_random(range(seed or 0, (seed or 0) + random), out)
    else:
        scenario = simulation.find(str(name))
        scenario = scenario if seed is None else replace(scenario, seed=seed)
        require_writable(out)
        book_path = costs or out / "costs.json"
        if book_path.resolve() == (out / f"{scenario.name}.json").resolve():
            raise InputError(f"the report would replace {book_path}; name another file in --costs")
        book = simulation.CostBook(book_path, lambda subject: tell(f"Measuring {subject}"))
        with ending_on_signals():
            answer = (_sweep if scenario.sweep else _run)(scenario, book, out)
    fields, lines = answer
    print_json(fields) if as_json else typer.echo("\n".join(map(printable, lines)))
    if not fields.get("passed", True):
        raise typer.Exit(REJECTED)


_Answer = tuple[dict[str, Any], list[str]]
"""For programs, and for people."""


def _list() -> _Answer:
    from vericlust_drills.simulation import catalog

    rows = [{"name": each.name, "description": each.description} for each in catalog.shipped()]
    lines = [f"  {row['name']:<16}{row['description']}" for row in rows]
    lines += ["Most of `vericlust drill --list` can be simulated too."]
    return {"scenarios": rows}, [*lines, f"To write your own, copy a file from {catalog.FOLDER}"]


def _run(scenario: Simulation, book: CostBook, out: Path) -> _Answer:
    from vericlust_drills import simulation

    total = sum(batch.count for batch in scenario.jobs)
    book.assumptions(scenario)  # Any measuring comes before the progress is shown.
    with _progress("jobs") as show:
        record = simulation.simulate(scenario, book, lambda done: show(done, max(done, total)))
    summary = simulation.Summary.of(record)
    page = simulation.write_report(record, summary, out)
    verdict = "passed" if summary.passed else "FAILED"
    lines = [f"{verdict}  {summary.name}  {duration(summary.figures.seconds)} simulated  {page}"]
    lines += [
        f"  {'held' if each.held else 'FAILED':<8}{each.name}: {each.evidence}"
        for each in summary.shown
    ]
    fields = {"passed": summary.passed, "simulation": summary, "out": str(out)}
    return fields, [*lines, *_figures(summary), *_idle_slots(scenario)]


def _figures(summary: Summary) -> Iterator[str]:
    figures, fleet = summary.figures, summary.figures.fleet
    assert fleet
    if figures.throughput and figures.latency_median and figures.latency_p95:
        median, most = duration(figures.latency_median), duration(figures.latency_p95)
        rate = number(figures.throughput, 3)
        yield f"{rate} jobs a second. Latency: {median} at the median, and 95% in {most}."
    yield (
        f"Busy: workers {fleet.workers_busy:.0%}, verifiers {fleet.verifiers_busy:.0%}, "
        f"owner {fleet.owner_busy:.0%}. Work wasted: {fleet.wasted:.1%}."
        + f" Cost: {number(fleet.cost, 3)}."
        * bool(fleet.cost)
    )
    if fleet.time_to_catch is not None:
        yield f"Catching a cheating pool took {duration(fleet.time_to_catch)} on average."


def _idle_slots(scenario: Simulation) -> Iterator[str]:
    """A drill's default of a few jobs at a time would leave a fleet idle, for no visible reason."""
    slots = sum(pool.copies * pool.most_workers * pool.slots for pool in scenario.pools)
    at_once = sum(batch.at_once for batch in scenario.jobs)
    if at_once < min(slots, sum(batch.count for batch in scenario.jobs)):
        yield f"`at_once` kept only {counted(at_once, 'job')} open at a time, for {slots:,} slots."


def _sweep(scenario: Simulation, book: CostBook, out: Path) -> _Answer:
    from vericlust_drills import simulation
    from vericlust_drills.simulation.metrics import plotted
    from vericlust_drills.simulation.sweeping import Row, write_table

    assert scenario.sweep
    rows: list[Row] = []
    try:
        with _progress("runs") as show:
            rows += simulation.sweep(scenario, book, show)
    except KeyboardInterrupt:
        if rows:
            write_table(rows, partial := out / f"{scenario.name}.partial.csv")
            tell(f"{partial} has the {counted(len(rows), 'point')} that had ended")
        raise
    files = [str(path) for path in simulation.write_sweep(scenario, rows, out)]
    columns = [*scenario.sweep.axes, *plotted(scenario.sweep.plot, rows)]
    cells = [columns, *([_cell(row[column]) for column in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    table = ["  ".join(map(str.rjust, line, widths)) for line in cells]
    return {"rows": rows, "files": files}, [*table, *files]


def _cell(value: object) -> str:
    return "-" if value is None else number(value, 3) if isinstance(value, float) else str(value)


def _try_random(seeds: range, out: Path) -> _Answer:
    from vericlust_drills import simulation

    failed, lines = [], []
    with _progress("scenarios") as show:
        for done, (record, failures) in enumerate(simulation.try_random(seeds), 1):
            show(done, len(seeds))
            seed = record.scenario.seed
            if failures:
                failed.append({"seed": seed, "failures": failures})
            if (failures and len(failed) <= _MAX_REPORTED_FAILURES) or len(seeds) == 1:
                summary = simulation.Summary.of(record, only_invariants=True)
                page = simulation.write_report(record, summary, out)
                lines += [f"{'FAILED' if failures else 'passed'}  seed {seed}  {page}"]
                lines += [f"  {each.name}: {each.evidence}" for each in failures]
    kept = len(seeds) - len(failed)
    lines += [f"{kept:,} of {counted(len(seeds), 'random scenario')} kept every invariant"]
    if failed:
        lines += [f"To replay one: vericlust simulate --random 1 --seed {failed[0]['seed']}"]
    return {"passed": not failed, "scenarios": len(seeds), "failed": failed}, lines


@contextmanager
def _progress(things: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and otherwise a line now and then."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True) as display:
            task = display.add_task(f"Simulating {things}", total=None)
            yield lambda done, total: display.update(task, completed=done, total=total)
        return
    next_line = time.monotonic() + _PROGRESS_SECONDS

    def show(done: int, total: int) -> None:
        nonlocal next_line
        if time.monotonic() >= next_line:
            next_line = time.monotonic() + _PROGRESS_SECONDS
            tell(f"{done:,} of {total:,} {things}")

    yield show
