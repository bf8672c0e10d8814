"""Places rows and centers on the report's plot, which the template draws as SVG."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vericlust.results.result import Result
from vericlust.wording import number
from vericlust_common.protocol.payloads import Array

WIDTH, HEIGHT = 660, 440
LEFT, BOTTOM = 78, 46
_PADDING = 16
_MAX_CENTERS = 1000


class Mark(NamedTuple):
    """A row or a center at its place on the plot."""

    x: float
    y: float
    cluster: int | None
    name: str
    wrong: bool = False


class Axis(NamedTuple):
    """An axis's title and ticks."""

    title: str
    ticks: list[tuple[float, str]]
    """Where on the plot, and the text."""


@dataclass(frozen=True)
class Scatter:
    """Everything that the template needs to draw the plot."""

    rows: list[Mark]
    centers: list[Mark]
    across: Axis
    up: Axis
    projected: bool


def scatter(result: Result) -> Scatter | None:
    """Lay out the plot, or return None if there is neither a row nor a center to show."""
    origin = result.origin
    nothing = np.empty((0, len(origin.description.columns)))
    sample = nothing if origin.sample is None else origin.sample
    sampled = np.empty(0, int) if origin.sampled is None else origin.sampled
    centers = nothing if result.centers is None else result.centers[:_MAX_CENTERS]
    points = np.vstack([sample, centers]).astype(np.float64)
    if not len(points):
        return None

    titles = origin.description.columns
    projected = len(titles) > 2
    if projected:
        points, titles = _principal_plane(points, len(sample))
    else:
        points = origin.in_input_units(points)
    across, xs = _axis(titles[0], points[:, 0], LEFT, WIDTH)
    if len(titles) > 1:
        up, ys = _axis(titles[1], points[:, 1], HEIGHT - BOTTOM, 0)
    else:  # One column: scatter the rows upward at random, so that they do not hide each other.
        heights = np.random.default_rng(0).uniform(0.2, 0.8, len(sample))
        up = Axis("", [])
        ys = (np.append(heights, [0.5] * len(centers)) * (HEIGHT - BOTTOM)).round(1).tolist()

    clusters = [None] * len(sampled) if result.labels is None else result.labels[sampled].tolist()
    wrong = np.isin(sampled, [] if result.moves is None else result.moves.rows).tolist()
    rows = list(map(Mark, xs, ys, clusters, origin.name_rows(sampled), wrong))
    rows.sort(key=lambda mark: mark.wrong)  # Drawn last, they lie on top.
    marks = map(Mark, xs[len(sample) :], ys[len(sample) :], range(len(centers)), result.names)
    return Scatter(rows, list(marks), across, up, projected)


def _principal_plane(points: Array, rows: int) -> tuple[Array, list[str]]:
    """The two directions in which the points spread most, in the units that were clustered.

    The first `rows` points are rows, and the rest are centers.
    """
    centered = points - points.mean(axis=0)
    size = np.abs(centered).max() or 1.0
    left, spreads, _ = np.linalg.svd(centered / size, full_matrices=False)
    spreads[spreads < 1e-10 * spreads[0]] = 0  # Rounding noise would be stretched over an axis.
    places = np.column_stack([left * spreads, np.zeros(len(points))])
    if rows:
        variances = places[:rows].var(axis=0)
        # Rounded down, so that 100% means that the plot hides nothing.
        percents = np.floor(100 * variances / (variances.sum() or 1.0) + 1e-9)
        endings = [f"({percent:.0f}% of the spread)" for percent in percents[:2]]
    else:  # A plane holds any three centers, however much of the rows' spread it misses.
        endings = ["of the centers"] * 2
    return places[:, :2] * size, [f"principal component {at + 1} {endings[at]}" for at in (0, 1)]


def _axis(title: str, values: Array, begin: int, end: int) -> tuple[Axis, list[float]]:
    """An axis from `begin` to `end` on the plot, and where the values lie along it."""
    low, high = float(values.min()), float(values.max())
    if high - low <= 1e-14 * abs(high) + 1e-300:
        low, high = low - (abs(low) or 1), high + (abs(high) or 1)
    padding = math.copysign(_PADDING, end - begin)

    def place(numbers: Array) -> list[float]:
        shares = (numbers - low) / (high - low)
        return list((begin + padding + shares * (end - begin - 2 * padding)).round(1).tolist())

    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= (high - low) / 6)
    ticks = np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step
    digits = 2 + int(math.log10(max(abs(low), abs(high)) / step))
    texts = [number(tick, max(digits, 4)) for tick in ticks.tolist()]
    return Axis(title, list(zip(place(ticks), texts, strict=True))), place(values)
