"""Prepare the rows for encryption: set outliers aside, scale the rest, and draw samples."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from vericlust_common.chunks import row_chunks
from vericlust_common.meanshift.geometry import squared_distances
from vericlust_common.protocol.payloads import Array

SAMPLE_ROWS = 1024
MOST_DUSTS = 128
MOST_CLUSTERS = 80
"""With more, too few dusts meet at each to show that none was missed."""
_UNIFORM_ROWS = 16384
_RARE_ROWS = 256
_OUTER_ROWS = 2048
_MARGIN = 1.03


@dataclass(frozen=True)
class Transform:
    """Maps rows to points, any two of which are less than 1 apart."""

    origin: Array
    unit: float
    basis: Array | None = None
    """Principal components, as columns."""

    def points(self, rows: Array) -> Array:
        points: Array = (rows - self.origin) / self.unit
        return points if self.basis is None else points @ self.basis

    def rows(self, points: Array) -> Array:
        spanned = points if self.basis is None else points @ self.basis.T
        rows: Array = spanned * self.unit + self.origin
        return rows


@dataclass(frozen=True)
class OuterPoints:
    """The outermost points, which bound how far any point can be from a given place."""

    points: Array
    inner_radius: float

    @classmethod
    def of(cls, points: Array) -> OuterPoints:
        if len(points) <= _OUTER_ROWS:
            return cls(points, 0.0)
        radii = _norms(points)
        order = np.argpartition(-radii, _OUTER_ROWS)
        return cls(points[order[:_OUTER_ROWS]], radii[order[_OUTER_ROWS]])

    def reach(self, places: Array) -> Array:
        """For each place, an upper bound on its distance to any point."""
        reach: Array = np.sqrt(squared_distances(places, self.points).max(axis=1))
        return np.maximum(reach, _norms(places) + self.inner_radius) if self.inner_radius else reach


@dataclass(frozen=True)
class PreparedData:
    """A job's rows as scaled points, with the samples and dusts that were drawn from them."""

    transform: Transform
    outliers: Array
    """The numbers of the rows that are too far out to encrypt."""
    points: Array
    """All other rows, in order."""
    outer: OuterPoints
    uniform_sample: Array
    """Points drawn uniformly at random, enough to stand in for all of them."""
    sample: Array
    """A smaller, weighted sample, on which dusts climb. All the points, if they are few."""
    weights: Array
    """How many points each of the sample stands for, relative to the mean."""
    dusts: Array
    """The starting points, from the sample. The first few are already well spread."""

    @classmethod
    def of(cls, rows: Array, components: int | None, seed: int) -> PreparedData:
        rng = np.random.default_rng(seed)
        transform, outliers, points = _fit_transform(rows, components, rng)
        uniform_sample = _draw(points, _UNIFORM_ROWS, rng)
        sample, weights = _weighted_sample(uniform_sample, rng)
        diameter = _MARGIN * float(OuterPoints.of(points).reach(sample).max()) or 1.0
        points, uniform_sample, sample = (
            points / diameter,
            uniform_sample / diameter,
            sample / diameter,
        )
        transform = Transform(transform.origin, transform.unit * diameter, transform.basis)
        dusts = pick_dusts(sample, weights, rng)
        return cls(
            transform,
            outliers,
            points,
            OuterPoints.of(points),
            uniform_sample,
            sample,
            weights,
            dusts,
        )

    @property
    def sampled(self) -> bool:
        """Whether the sample is smaller than the data."""
        return len(self.points) > len(self.sample)

    @property
    def least_share(self) -> float:
        """The share of the points below which a group is not a cluster."""
        return least_rows(len(self.points)) / len(self.points)

    def within_reach(self, dusts: Array) -> Array:
        """Move each dust that is over 1 from some point back to the nearest point of the sample.

        Beyond that distance the polynomial kernel has no bound.
        """
        nearest = self.sample[squared_distances(dusts, self.sample).argmin(axis=1)]
        return np.where(self.outer.reach(dusts)[:, None] <= 1, dusts, nearest)


def least_rows(rows: int) -> int:
    """The size below which a group of rows is not a cluster."""
    return max(math.ceil(rows / 1000), min(3, 1 + rows // 20))


def pick_dusts(sample: Array, weights: Array, rng: np.random.Generator) -> Array:
    """Pick dusts by k-means++, and every other one as the farthest, to reach small clusters."""
    picked = [int(rng.choice(len(sample), p=weights / weights.sum()))]
    gaps = np.full(len(sample), np.inf)
    while len(picked) < MOST_DUSTS:
        gaps = np.minimum(gaps, np.square(sample - sample[picked[-1]]).sum(axis=1))
        odds = gaps * weights
        if not odds.any():
            break
        farthest = len(picked) % 2
        picked.append(
            int(gaps.argmax() if farthest else rng.choice(len(odds), p=odds / odds.sum()))
        )
    return sample[picked]


def _fit_transform(
    rows: Array, components: int | None, rng: np.random.Generator
) -> tuple[Transform, Array, Array]:
    """Fit a transform to all rows but outliers. Return it, the outliers and the points."""
    uniform_sample = _draw(rows, _UNIFORM_ROWS, rng).astype(np.float64)
    median = np.median(uniform_sample, axis=0)
    extents = np.abs(uniform_sample - median).max(axis=1)
    rough = Transform(median, float(np.median(extents[extents > 0])) if extents.any() else 1.0)
    with np.errstate(over="ignore"):
        limit = _outlier_radius(rough.points(uniform_sample))
        chunks = list(row_chunks(*rows.shape))
        far = np.concatenate([_norms(rough.points(rows[chunk])) > limit for chunk in chunks])
        bulk = uniform_sample[_norms(rough.points(uniform_sample)) <= limit]
    if components is None or components >= rows.shape[1]:
        transform = Transform(bulk.min(axis=0) / 2 + bulk.max(axis=0) / 2, rough.unit)
    else:
        transform = Transform(rough.rows(rough.points(bulk).mean(axis=0)), rough.unit)
        axes = np.linalg.svd(transform.points(bulk), full_matrices=False).Vh
        transform = Transform(transform.origin, transform.unit, axes[:components].T)
    points = np.concatenate([transform.points(rows[chunk][~far[chunk]]) for chunk in chunks])
    return transform, np.flatnonzero(far), points


def _outlier_radius(points: Array) -> float:
    """Find the distance from the median beyond which rows are outliers.

    Left in, a few such rows would set the scale for all.
    """
    radii = _norms(points)
    order = np.argsort(radii)
    count = len(points)

    def without(outermost: int) -> float:
        return float(radii[order[-1 - outermost]])

    suspects = max(count // 40, min(8, count // 10))
    core = without(suspects)
    ceiling = min(5 * without(count // 100), 30 * without(min(8, count // 20)))
    # Beyond the core, a row with enough close company belongs to a small cluster.
    within = points[radii <= ceiling]
    for index in order[::-1][:suspects]:
        if radii[index] <= ceiling:
            company = _norms(within - points[index]) <= min(radii[index] / 2, 2 * core)
            if company.sum() >= least_rows(count):
                return float(min(2 * radii[index], ceiling))
    return float(min(2 * core, ceiling))


def _weighted_sample(uniform_sample: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw points at random, add those farthest from them, and return all with their weights.

    A random draw alone would often miss a small cluster.
    """
    if len(uniform_sample) <= SAMPLE_ROWS:
        return uniform_sample, np.ones(len(uniform_sample))
    even = _draw(uniform_sample, SAMPLE_ROWS - _RARE_ROWS, rng)
    owners, gaps = np.empty(len(uniform_sample), np.intp), np.empty(len(uniform_sample))
    for chunk in row_chunks(len(uniform_sample), len(even)):
        squared = squared_distances(uniform_sample[chunk], even)
        owners[chunk], gaps[chunk] = squared.argmin(axis=1), squared.min(axis=1)
    rare = np.argpartition(-gaps, _RARE_ROWS)[:_RARE_ROWS]
    counts = np.bincount(np.delete(owners, rare), minlength=len(even))
    weights = np.concatenate([counts, np.ones(_RARE_ROWS)])
    sample = np.concatenate([even, uniform_sample[rare]])[weights > 0]
    return sample, weights[weights > 0] * (len(sample) / len(uniform_sample))


def _draw(rows: Array, count: int, rng: np.random.Generator) -> Array:
    if len(rows) <= count:
        return rows
    drawn: Array = rows[np.sort(rng.choice(len(rows), count, replace=False))]
    return drawn


def _norms(points: Array) -> Array:
    norms: Array = np.sqrt(np.einsum("ij,ij->i", points, points))
    return norms
