"""One picture for each kind of experiment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vericlust_drills.experiments.records import Record


def _distinct(records: Sequence[Record], field: str) -> list[Any]:
    return list(dict.fromkeys(record[field] for record in records))


def _where(records: Sequence[Record], **wanted: Any) -> list[Record]:
    return [each for each in records if all(each[key] == wanted[key] for key in wanted)]


def detection(records: Sequence[Record]) -> Figure:
    """A table of rejection rates for each data set."""
    sets, checks, cheats = (_distinct(records, field) for field in ("data", "check", "cheat"))
    size = 3.5 + len(sets) * (0.5 + 0.7 * len(checks)), 2 + 0.3 * len(cheats)
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(1, len(sets), sharey=True, squeeze=False)[0]
    for name, axes in zip(sets, panels, strict=True):
        rates = np.zeros((len(cheats), len(checks)))
        for record in _where(records, data=name):
            row, column = cheats.index(record["cheat"]), checks.index(record["check"])
            rates[row, column] = record["rate"]
            text = f"{record['rate']:.0%}{'*' if record['released_wrong'] else ''}"
            color = "white" if record["rate"] > 0.6 else "black"
            axes.text(column, row, text, ha="center", va="center", color=color, fontsize=9)
        axes.imshow(rates, cmap="Blues", vmin=0, vmax=1.15, aspect="auto")
        axes.set_title(name)
        axes.set_xticks(range(len(checks)), checks, rotation=30, ha="right")
        axes.set_yticks(range(len(cheats)), cheats)
    figure.suptitle("Results rejected (* a wrong one was released)")
    return figure


def robustness(records: Sequence[Record]) -> Figure:
    """Detection over beta, beside the alpha that was asked for."""
    sets, checks = _distinct(records, "data"), _distinct(records, "check")
    figure = Figure(figsize=(1.5 + 4.2 * len(checks), 3.8 * len(sets)), layout="constrained")
    panels = figure.subplots(len(sets), len(checks), sharey=True, squeeze=False)
    for (row, column), axes in np.ndenumerate(panels):
        for alpha in _distinct(records, "alpha"):
            points = _where(records, data=sets[row], check=checks[column], alpha=alpha)
            betas, rates, lows, highs = (
                [point[field] for point in points]
                for field in ("beta", "rate", "rate_low", "rate_high")
            )
            (line,) = axes.plot(betas, rates, marker="o", markersize=4, label=f"{alpha:g}")
            axes.fill_between(betas, lows, highs, color=line.get_color(), alpha=0.25, linewidth=0)
            axes.axhline(alpha, color=line.get_color(), linestyle=":", linewidth=1)
        axes.set(
            title=f"{checks[column]} on {sets[row]}", xlabel="beta: share of labels left alone"
        )
    for axes in panels[:, 0]:
        axes.set_ylabel("share of trials caught")
    figure.legend(
        *panels[0, 0].get_legend_handles_labels(),
        title="alpha (dotted)",
        loc="outside right center",
    )
    return figure


def traps(records: Sequence[Record]) -> Figure:
    """The three costs of traps, over theta."""
    costs = {
        "extra_rows": ("extra rows, %", 100),
        "extra_time": ("extra time for the worker, %", 100),
        "check_ms": ("check, ms", 1),
    }
    figure = Figure(figsize=(13, 3.8), layout="constrained")
    panels = figure.subplots(1, len(costs))
    for axes, (field, (label, scale)) in zip(panels, costs.items(), strict=True):
        for name in _distinct(records, "data"):
            points = [(each["theta"], scale * each[field]) for each in _where(records, data=name)]
            axes.scatter(*zip(*points, strict=True), s=18, label=name)
        axes.set(xlabel="theta", ylabel=label, xscale="log")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    return figure
