"""The report on one job or audit."""

from typing import NamedTuple

import numpy as np

from vericlust.results.reports import scatter
from vericlust.results.reports.pages import render
from vericlust.results.result import NO_ISOLATION, Result, caveats_of
from vericlust.wording import duration, number

_MAX_CLUSTERS = 100
_MAX_COLUMNS = 30
_MAX_MOVES = 10
# Neighbors differ in lightness as well as hue, for readers who confuse red and green.
_PALETTE = (
    *("#3f7fd0", "#ee9432", "#2fa085", "#b765b5", "#7cc0e8"),
    *("#9a6b45", "#a9b83a", "#f08fa8", "#5a54a8", "#7f8b99"),
)


class _Cluster(NamedTuple):
    name: str
    size: int
    center: list[tuple[str, float]]
    """Each coordinate, and how high it is among the clusters, from -1 to 1."""


def job_report(result: Result) -> str:
    receipt = result.receipt
    return render(
        "job.html",
        result=result,
        receipt=receipt,
        source=result.origin.description,
        audit=result.moves is not None,
        tone=_tone(result),
        no_isolation=NO_ISOLATION,
        figures=_figures(result),
        plot=scatter.scatter(result),
        frame=scatter,
        color=_color,
        clusters=_clusters(result),
        columns=result.origin.description.columns[:_MAX_COLUMNS],
        moves=result.first_moves(_MAX_MOVES),
        longest=max(each.compute_seconds + each.check_seconds for each in receipt.attempts) or 1,
    )


def _tone(result: Result) -> str:
    """The style of the verdict, which is green only if nothing qualifies it."""
    if result.accepted:
        return "warn" if caveats_of(result.receipt) else "good"
    return "bad" if result.moves is None else "warn"


def _color(cluster: int | None) -> str:
    if cluster is None:
        return "#9aa3af"
    if cluster < len(_PALETTE):
        return _PALETTE[cluster]
    return f"hsl({cluster * 137.5 % 360:.0f} 55% {42 + cluster % 3 * 11}%)"  # The golden angle.


def _figures(result: Result) -> dict[str, str]:
    attempts = result.receipt.attempts
    figures = {
        "Rows": f"{result.row_count:,}",
        "Columns": f"{len(result.origin.description.columns):,}",
    }
    if sizes := result.sizes:
        occupied = np.count_nonzero(sizes)
        figures["Clusters"] = f"{occupied:,}" + (f" of {len(sizes):,}" if 0 in sizes else "")
    figures |= {name.capitalize(): number(value) for name, value in result.figures.items()}
    if result.moves is None:
        figures["Computing"] = duration(sum(each.compute_seconds for each in attempts))
    figures["Checking"] = duration(sum(each.check_seconds for each in attempts))
    return figures


def _clusters(result: Result) -> list[_Cluster]:
    if result.centers is None:
        return []
    centers = result.origin.in_input_units(result.centers)[:_MAX_CLUSTERS, :_MAX_COLUMNS]
    low, high = centers.min(axis=0), centers.max(axis=0)
    ranges = np.where(high > low, high - low, np.inf)
    levels = (2 * centers - low - high) / ranges
    # Three digits of a column's range tell the centers apart, however far from 0 they lie.
    steps = np.where(high > low, high - low, np.where(high == 0, 1, abs(high)))
    decimals = (2 - np.floor(np.log10(steps))).astype(int).tolist()
    texts = [list(map(_coordinate, center, decimals)) for center in centers.tolist()]
    return [
        _Cluster(name, size, list(zip(text, level, strict=True)))
        for name, size, text, level in zip(result.names, result.sizes, texts, levels, strict=False)
    ]


def _coordinate(value: float, decimals: int) -> str:
    return f"{value:z,.{max(decimals, 0)}f}" if abs(decimals) < 10 else number(value)
