"""Places rows and centers on the report's plot, which the template draws as SVG."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vericlust.results.reports.axes import Axis, axis
from vericlust.results.result import Result
from vericlust_common.protocol.payloads import Array

WIDTH, HEIGHT = 660, 440
LEFT, BOTTOM = 78, 46
_MAX_CENTERS = 1000


class Mark(NamedTuple):
    """A row or a center at its place on the plot."""

    x: float
    y: float
    cluster: int | None
    name: str
    wrong: bool = False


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
    sample, sampled = origin.sample, origin.sampled
    if sample is None or sampled is None or not origin.show_rows:
        sample, sampled = nothing, np.empty(0, int)
    elif result.measure.metric == "cosine":
        sample = result.measure.points(sample)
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
    across, xs = axis(titles[0], points[:, 0], LEFT, WIDTH)
    if len(titles) > 1:
        up, ys = axis(titles[1], points[:, 1], HEIGHT - BOTTOM, 0)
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
