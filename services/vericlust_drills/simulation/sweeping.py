"""Runs a scenario at each point of its sweep with several seeds, and tabulates the figures."""

import csv
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import msgspec
from msgspec.structs import replace

from vericlust.wording import listed
from vericlust_common.errors import InputError
from vericlust_drills.drills.data_file import DataFile
from vericlust_drills.drills.measures import Figures, measure
from vericlust_drills.simulation import catalog, runner
from vericlust_drills.simulation.costs import CostBook
from vericlust_drills.simulation.metrics import METRICS
from vericlust_drills.simulation.scenario import SimulatedBatch, SimulatedPool, Simulation

Row = dict[str, Any]
"""The varied keys, and each metric with the ends of its interval as NAME_low and NAME_high."""
_KEYS_IN_LISTS = {*SimulatedPool.__struct_fields__, *SimulatedBatch.__struct_fields__}


def points(scenario: Simulation) -> list[tuple[Row, Simulation]]:
    """Each combination of values, and the scenario with them. Raises InputError."""
    if not scenario.sweep:
        raise InputError("the scenario has no [sweep] table")
    axes = [
        [_settings(keys, value) for value in values] for keys, values in scenario.sweep.vary.items()
    ]
    found = []
    for combination in product(*axes):
        settings = {key: value for each in combination for key, value in each.items()}
        document = _document(scenario)
        try:
            for key, value in settings.items():
                _assign(document, key.split("."), value)
            found.append((settings, catalog.from_document(document)))
        except InputError as error:
            shown = ", ".join(f"{key} = {value!r}" for key, value in settings.items())
            raise InputError(f"the sweep cannot set {shown}: {error}") from error
    return found


def sweep(
    scenario: Simulation,
    costs: CostBook | None = None,
    on_progress: Callable[[int, int], object] = lambda done, total: None,
) -> Iterator[Row]:
    """One row for each point. `on_progress` counts runs. Raises InputError or UnfinishedError."""
    grid, costs = points(scenario), costs or CostBook()
    assert scenario.sweep
    repeats = scenario.sweep.repeats
    # A measurement that fails should do so before the first run.
    assumed = [costs.assumptions(point) for _, point in grid]
    for index, ((settings, point), assumptions) in enumerate(zip(grid, assumed, strict=True)):
        runs = []
        for repeat in range(repeats):
            record = runner.run(replace(point, seed=point.seed + repeat), assumptions)
            runs.append(_metrics(measure(record), sum(batch.count for batch in point.jobs)))
            on_progress(index * repeats + repeat + 1, len(grid) * repeats)
        row = settings | {"repeats": repeats}
        for metric, meaning in METRICS.items():
            values = [each[metric] for each in runs if each[metric] is not None]
            names = metric, f"{metric}_low", f"{metric}_high"
            row.update(zip(names, _interval(values, 1 if meaning.is_share else None), strict=True))
        yield row


def write_sweep(scenario: Simulation, rows: Sequence[Row], out: Path) -> list[Path]:
    """Write NAME.csv and NAME.png, and return their paths."""
    from vericlust_drills.simulation.plots import save_plot

    table, picture = out / f"{scenario.name}.csv", out / f"{scenario.name}.png"
    write_table(rows, table)
    save_plot(scenario, rows, picture)
    return [table, picture]


def write_table(rows: Sequence[Row], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def _document(scenario: Simulation) -> Any:
    """The scenario's tables, without a shape that came from `data`, which a point may change."""
    document = _without_none(msgspec.to_builtins(replace(scenario, sweep=None)))
    for batch, table in zip(scenario.jobs, document["jobs"], strict=True):
        if isinstance(batch.data, DataFile):
            del table["columns"]
            if batch.rows == len(batch.data.table.rows):
                del table["rows"]
    return document


def _settings(keys: str, value: object) -> Row:
    """Keys that are written with commas between them change together."""
    names = [name.strip() for name in keys.split(",")]
    if len(names) == 1:
        return {names[0]: value}
    if not isinstance(value, list) or len(value) != len(names):
        raise InputError(f"each value of the sweep's {keys!r} must be a list of {len(names)}")
    return dict(zip(names, value, strict=True))


def _assign(node: Any, path: list[str], value: object) -> None:
    """In a list of tables, a name or a number from 1 picks one. Otherwise all get the value."""
    key, *rest = path
    if isinstance(node, list | tuple) and all(isinstance(each, dict) for each in node):
        picked = [
            table
            for number, table in enumerate(node, 1)
            if rest and key in (str(number), table.get("name"))
        ]
        if not node:
            raise InputError(f"there is no table to put {key!r} in")
        if rest and not picked and key not in _KEYS_IN_LISTS:
            names = [table.get("name", str(number)) for number, table in enumerate(node, 1)]
            raise InputError(f"there is no table {key!r}; choose from {listed(names, 20)}")
        for table in picked or node:
            _assign(table, rest if picked else path, value)
    elif not isinstance(node, dict):
        raise InputError(f"what comes before {key!r} is not a table")
    elif rest:
        _assign(node.setdefault(key, {}), rest, value)
    else:
        node[key] = value


def _without_none(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _without_none(value) for key, value in node.items() if value is not None}
    return [_without_none(each) for each in node] if isinstance(node, list | tuple) else node


def _metrics(figures: Figures, wanted: int) -> dict[str, Any]:
    fleet = figures.fleet
    assert fleet
    derived = {
        "cost": 1000 * fleet.cost / figures.accepted if fleet.cost and figures.accepted else None,
        "unfinished": max(wanted, figures.jobs) - figures.accepted,
    }
    return vars(figures) | vars(fleet) | derived


def _interval(values: list[float], most: float | None) -> Sequence[float | None]:
    """The mean, and Student's 95% interval for it within the values that are possible."""
    from scipy.special import stdtrit

    if not values:
        return None, None, None
    middle = mean(values)
    if len(values) < 2:
        return _rounded(middle), None, None
    margin = stdtrit(len(values) - 1, 0.975) * stdev(values) / len(values) ** 0.5
    high = middle + margin if most is None else min(most, middle + margin)
    return [_rounded(each) for each in (middle, max(0.0, middle - margin), high)]


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")
