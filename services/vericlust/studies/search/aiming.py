"""Choose the dusts and the bandwidth of the next question from the mixture so far."""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial.distance import cdist

from vericlust.studies.search.mixture import Mixture
from vericlust.studies.search.peaks import Peak, saddles
from vericlust.studies.search.readings import Readings
from vericlust.studies.search.valleys import CERTAINTY, depth
from vericlust_common.protocol.payloads import Array
from vericlust_common.study.questions import BANDWIDTHS, GRID, GROUP, half_side

NARROWEST = BANDWIDTHS[0] / GRID
NARROWING = 0.68
"""A survey's bandwidth is at least this part of the last, unless the mixture has shrunk faster."""
TIGHT = 1.8
"""A component within this many bandwidths could hide clusters from the kernel."""
SIGNAL = 12
"""The kernel stays so wide that a typical dust's mass is this many times the noise."""


def survey(
    mixture: Mixture, count: int, last: Readings | None, noise: float, rng: np.random.Generator
) -> tuple[Array, float]:
    """Dusts spread over the rows, and a bandwidth below the last while that can show more.

    When the rows at large allow no narrower kernel, the survey turns to the tightest components.
    """
    dusts, bandwidth = _cover(mixture, count, last, noise, rng)
    tight = np.sqrt(mixture.variances.sum(axis=1)) < TIGHT * bandwidth
    if last is not None and bandwidth > 0.9 * last.bandwidths[0] and tight.any():
        fewer = min(count, GROUP * math.ceil(3 * tight.sum() / GROUP))
        closer = _cover(Mixture(mixture.table[tight]), fewer, last, noise, rng)
        if closer[1] < 0.8 * bandwidth:
            return closer
    return dusts, bandwidth


def _cover(
    mixture: Mixture, count: int, last: Readings | None, noise: float, rng: np.random.Generator
) -> tuple[Array, float]:
    dusts = _spread(mixture.sample(6 * count, rng), count, rng)
    radius = mixture.radius
    if last is None:
        return dusts, max(radius, NARROWEST)
    # A mixture overrates the mass where it has not been measured, so heed the last answer too.
    faint = np.median(last.sums[-1]) < 0.7 * SIGNAL * noise
    bandwidth = float(last.bandwidths[0]) * (1.1 if faint else NARROWING)
    bandwidth = max(min(bandwidth, 2 * radius if faint else radius), 0.35 * radius, NARROWEST)
    while bandwidth < 2 * radius and np.median(mixture.heights(dusts, bandwidth)) < SIGNAL * noise:
        bandwidth *= 1.1
    return dusts, bandwidth


def probe(
    mixture: Mixture, pairs: list[tuple[Peak, Peak]], finest: float, noise: float
) -> tuple[Array, float]:
    """Dusts on pairs of peaks and between them, and the bandwidth that best shows the valleys."""
    starts, ends = np.array([(peak.top, parent.top) for peak, parent in pairs]).swapaxes(0, 1)
    rows = np.array([peak.components.weights.sum() for peak, _ in pairs])

    def triples(bandwidth: float) -> Array:
        return np.array([starts, ends, saddles(mixture, starts, ends, bandwidth)[1]])

    def shown(bandwidth: float) -> float:
        depths = depth(mixture.heights(triples(bandwidth), bandwidth), noise, mixture.columns)
        # The power puts the plain valleys first, ahead of the many faint ripples of a mixture.
        return float(rows @ np.tanh(depths.clip(0) / (2 * CERTAINTY)) ** 3)

    bandwidth = max((finest * np.geomspace(0.4, 5, 22)).clip(NARROWEST), key=shown)
    return np.unique(triples(bandwidth).reshape(-1, mixture.columns), axis=0), bandwidth


def census(clusters: list[Mixture]) -> tuple[Array, float]:
    """A dust on each cluster, and a bandwidth that takes in most of a typical one."""
    whole = Mixture.joined(each.merged() for each in clusters)
    return whole.means, max(whole.radius, NARROWEST)


def filled(dusts: Array, rng: np.random.Generator) -> Array:
    """The dusts made up to whole groups, in the way that adds least noise.

    Repeating them all costs nothing. Any others go as far from the rest as they can.
    """
    count, columns = GROUP * math.ceil(len(dusts) / GROUP), dusts.shape[1]
    dusts = np.tile(dusts, (count // len(dusts), 1))
    places = rng.uniform(-1, 1, (8 * GROUP, columns)) * half_side(columns)
    while len(dusts) < count:
        dusts = np.vstack([dusts, places[cdist(places, dusts).min(axis=1).argmax()]])
    return dusts


def in_steps(points: Array) -> Array:
    """The nearest points of the grid that lie within the ranges."""
    limit = math.floor(half_side(points.shape[1]) * GRID)
    steps: Array = np.rint(points * GRID).clip(-limit, limit).astype(int)
    return steps


def _spread(points: Array, count: int, rng: np.random.Generator) -> Array:
    """The means of `count` compact groups of the points, seeded as in k-means++."""
    seeds, distances = [], np.ones(len(points))
    for _ in range(count):
        seeds.append(points[rng.choice(len(points), p=distances / distances.sum())])
        distances = np.minimum(distances, np.square(points - seeds[-1]).sum(axis=1))
    members = cdist(seeds, points).argmin(axis=0) == np.arange(count)[:, None]
    means: Array = members @ points / members.sum(axis=1, keepdims=True)
    return means
