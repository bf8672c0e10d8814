"""The owner's view of the rows: outliers set aside, the rest scaled, sampled and dusted."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from vericlust_common.chunks import row_chunks
from vericlust_common.meanshift.geometry import squared_distances
from vericlust_common.protocol.payloads import Array

SAMPLE_ROWS = 1024
MOST_DUSTS = 128
_POLL_ROWS = 16384
_RARE_ROWS = 256
_RIM_ROWS = 2048
_MARGIN = 1.03


@dataclass(frozen=True)
class Frame:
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
class Rim:
    """The outermost points, which bound how far any point can be from a given place."""

    points: Array
    inner_radius: float

    @classmethod
    def of(cls, points: Array) -> Rim:
        if len(points) <= _RIM_ROWS:
            return cls(points, 0.0)
        radii = _norms(points)
        order = np.argpartition(-radii, _RIM_ROWS)
        return cls(points[order[:_RIM_ROWS]], radii[order[_RIM_ROWS]])

    def reach(self, places: Array) -> Array:
        reach: Array = np.sqrt(squared_distances(places, self.points).max(axis=1))
        return np.maximum(reach, _norms(places) + self.inner_radius) if self.inner_radius else reach


@dataclass(frozen=True)
class Scene:
    frame: Frame
    outliers: Array
    """The numbers of the rows that are too far out to encrypt."""
    points: Array
    """All other rows, in order."""
    rim: Rim
    poll: Array
    """Points drawn evenly, enough to stand in for all of them."""
    sample: Array
    """The points on which dusts climb: all of them if they are few."""
    weights: Array
    """How many points each of the sample stands for, relative to the mean."""
    dusts: Array
    """Points of the sample, ordered so that the first few are already well spread."""

    @classmethod
    def of(cls, rows: Array, components: int | None, seed: int) -> Scene:
        rng = np.random.default_rng(seed)
        frame, outliers, points = _framed(rows, components, rng)
        poll = _drawn(points, _POLL_ROWS, rng)
        sample, weights = _sampled(poll, rng)
        diameter = _MARGIN * float(Rim.of(points).reach(sample).max()) or 1.0
        points, poll, sample = points / diameter, poll / diameter, sample / diameter
        frame = Frame(frame.origin, frame.unit * diameter, frame.basis)
        dusts = spread(sample, weights, rng)
        return cls(frame, outliers, points, Rim.of(points), poll, sample, weights, dusts)

    @property
    def sampled(self) -> bool:
        return len(self.points) > len(self.sample)

    @property
    def least_share(self) -> float:
        return least_rows(len(self.points)) / len(self.points)

    def within_reach(self, dusts: Array) -> Array:
        """Put back on the sample any dust that strayed to where the kernel has no bound."""
        nearest = self.sample[squared_distances(dusts, self.sample).argmin(axis=1)]
        return np.where(self.rim.reach(dusts)[:, None] <= 1, dusts, nearest)


def least_rows(rows: int) -> int:
    """The size below which a group of rows is not a cluster."""
    return max(math.ceil(rows / 1000), min(3, 1 + rows // 20))


def spread(sample: Array, weights: Array, rng: np.random.Generator) -> Array:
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


def _framed(
    rows: Array, components: int | None, rng: np.random.Generator
) -> tuple[Frame, Array, Array]:
    """A frame around the bulk of the rows, the numbers of the rest, and the bulk's points."""
    poll = _drawn(rows, _POLL_ROWS, rng).astype(np.float64)
    median = np.median(poll, axis=0)
    extents = np.abs(poll - median).max(axis=1)
    rough = Frame(median, float(np.median(extents[extents > 0])) if extents.any() else 1.0)
    with np.errstate(over="ignore"):
        limit = _outlier_radius(rough.points(poll))
        chunks = list(row_chunks(*rows.shape))
        far = np.concatenate([_norms(rough.points(rows[chunk])) > limit for chunk in chunks])
        bulk = poll[_norms(rough.points(poll)) <= limit]
    if components is None or components >= rows.shape[1]:
        frame = Frame(bulk.min(axis=0) / 2 + bulk.max(axis=0) / 2, rough.unit)
    else:
        frame = Frame(rough.rows(rough.points(bulk).mean(axis=0)), rough.unit)
        axes = np.linalg.svd(frame.points(bulk), full_matrices=False).Vh
        frame = Frame(frame.origin, frame.unit, axes[:components].T)
    points = np.concatenate([frame.points(rows[chunk][~far[chunk]]) for chunk in chunks])
    return frame, np.flatnonzero(far), points


def _outlier_radius(points: Array) -> float:
    """The distance from the median beyond which a few rows would set the scale for all."""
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


def _sampled(poll: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """An even draw, plus the points farthest from it, lest it miss a small cluster."""
    if len(poll) <= SAMPLE_ROWS:
        return poll, np.ones(len(poll))
    even = _drawn(poll, SAMPLE_ROWS - _RARE_ROWS, rng)
    owners, gaps = np.empty(len(poll), np.intp), np.empty(len(poll))
    for chunk in row_chunks(len(poll), len(even)):
        squared = squared_distances(poll[chunk], even)
        owners[chunk], gaps[chunk] = squared.argmin(axis=1), squared.min(axis=1)
    rare = np.argpartition(-gaps, _RARE_ROWS)[:_RARE_ROWS]
    counts = np.bincount(np.delete(owners, rare), minlength=len(even))
    weights = np.concatenate([counts, np.ones(_RARE_ROWS)])
    sample = np.concatenate([even, poll[rare]])[weights > 0]
    return sample, weights[weights > 0] * (len(sample) / len(poll))


def _drawn(rows: Array, count: int, rng: np.random.Generator) -> Array:
    if len(rows) <= count:
        return rows
    drawn: Array = rows[np.sort(rng.choice(len(rows), count, replace=False))]
    return drawn


def _norms(points: Array) -> Array:
    norms: Array = np.sqrt(np.einsum("ij,ij->i", points, points))
    return norms
