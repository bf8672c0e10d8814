"""A sweep's picture: a panel for each metric, and a line for each value of the later keys."""

import math
from collections.abc import Sequence
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from vericlust_drills.simulation.metrics import METRICS, Metric, plotted
from vericlust_drills.simulation.scenario import Simulation

_COLUMNS = 3
_WIDE_RANGE = 12
"""An axis whose ends differ by this factor is logarithmic."""


def save_plot(scenario: Simulation, rows: Sequence[dict[str, Any]], path: Path) -> None:
    assert scenario.sweep
    across, *others = scenario.sweep.axes
    metrics = plotted(scenario.sweep.plot, rows)
    if _are_numbers([row[across] for row in rows]):
        rows = sorted(rows, key=lambda row: row[across])
    lines: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        lines.setdefault(", ".join(str(row[key]) for key in others), []).append(row)
    columns = 2 if len(metrics) == 4 else min(_COLUMNS, len(metrics))
    height = math.ceil(len(metrics) / columns)
    with rc_context({"text.parse_math": False, "font.size": 9}):
        figure = Figure(figsize=(3.6 * columns, 0.9 + 2.6 * height), layout="constrained")
        for place, metric in enumerate(metrics, 1):
            axes = figure.add_subplot(height, columns, place)
            _draw(axes, metric, across, lines)
        figure.suptitle(fill(scenario.description or scenario.name, 48 * columns), fontsize=10)
        if others:
            figure.legend(
                *axes.get_legend_handles_labels(),
                title=", ".join(others),
                loc="outside lower center",
                ncols=min(len(lines), 2 * columns),
                frameon=False,
            )
        figure.savefig(path, dpi=110)


def _draw(axes: Axes, metric: Metric, across: str, lines: dict[str, list[dict[str, Any]]]) -> None:
    values = [row[across] for row in next(iter(lines.values()))]
    numeric = _are_numbers(values)
    places = values if numeric else list(range(len(values)))
    for label, rows in lines.items():
        middle, low, high = (
            np.array([row[metric + end] for row in rows], float) for end in ("", "_low", "_high")
        )
        margins = np.nan_to_num([middle - low, high - middle])
        style = "o-" if numeric else "o"
        axes.errorbar(places, middle, margins, fmt=style, markersize=3.5, capsize=2, label=label)
    if numeric and 0 < _WIDE_RANGE * min(values) <= max(values):
        axes.set_xscale("log")
        axes.minorticks_off()
    if axes.get_xscale() == "log" or not numeric:
        axes.set_xticks(places, [f"{each:,g}" if numeric else str(each) for each in values])
    if METRICS[metric].is_share:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(title=METRICS[metric].title, xlabel=across, ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)


def _are_numbers(values: list[Any]) -> bool:
    return all(type(each) in (int, float) for each in values)
