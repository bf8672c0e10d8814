"""Lays out the report's histograms of cluster sizes and of distances."""

import math
from typing import NamedTuple

import numpy as np

from vericlust.results.reports.axes import Axis, axis
from vericlust.wording import number
from vericlust_common.protocol.payloads import Array

WIDTH, HEIGHT = 480, 240
LEFT, BOTTOM = 56, 44
_BINS = 40


class Bar(NamedTuple):
    """One bin, at its place on the plot."""

    x: float
    y: float
    width: float
    height: float
    span: str
    values: int


class Histogram(NamedTuple):
    """Everything that the template needs to draw one."""

    bars: list[Bar]
    across: Axis
    up: Axis
    mark: float | None
    """Where on the plot the marked value lies."""
    beyond: int
    """How many values are too large for the plot."""
    quantiles: list[float]
    """The least value, the 5th percentile, the median, the 95th, and the largest."""


def histogram(values: Array, title: str, counting: str, mark: float | None = None) -> Histogram:
    """A few values far above the rest are left off, since they would squeeze it into one bar."""
    least, low, median, high, top, largest = np.quantile(values, [0, 0.05, 0.5, 0.95, 0.99, 1])
    end = min(largest, top + 2 * (top - least)) if top > least else largest
    whole = values.dtype.kind == "i"
    if whole:
        step = math.ceil((end - least + 1) / _BINS)
        edges = np.arange(least, end + step + 0.5, step) - 0.5
    else:
        end = max(end, least + 1e-9 * abs(least)) if end else 1.0
        edges = np.linspace(least, end, _BINS + 1)
    counts = np.histogram(values, edges)[0]
    marks = [] if mark is None else [mark]
    across, xs = axis(title, np.append(edges, marks), LEFT, WIDTH, whole=whole)
    up, (floor, *tops) = axis(counting, np.append(0, counts), HEIGHT - BOTTOM + 16, 0, whole=True)
    lows, highs = (edges[:-1] + 0.5, edges[1:] - 0.5) if whole else (edges[:-1], edges[1:])
    bars = []
    for at in np.flatnonzero(counts).tolist():
        span = " to ".join(dict.fromkeys([number(lows[at]), number(highs[at])]))
        height = max(round(floor - tops[at], 1), 1)
        width = round(xs[at + 1] - xs[at], 1)
        bars.append(Bar(xs[at], round(floor - height, 1), width, height, span, int(counts[at])))
    return Histogram(
        bars,
        across,
        up,
        xs[-1] if marks else None,
        len(values) - int(counts.sum()),
        [float(each) for each in (least, low, median, high, largest)],
    )
