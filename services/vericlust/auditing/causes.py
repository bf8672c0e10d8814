"""Guesses why a result is no fixed point, from the traces that each cause leaves."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from vericlust.arrays import sample_positions
from vericlust_common.kmeans.points import as_points
from vericlust_common.kmeans.problem import Objective
from vericlust_common.protocol.payloads import Array

SINGLE_EPSILON = 2.0**-23
_PROBED_ROWS = 20_000


class Cause(StrEnum):
    """A common reason why another tool's result has not converged."""

    STOPPED_EARLY = "stopped early"
    SUBSAMPLE = "trained on a subsample"
    FLOAT32 = "float32 rounding"
    STALE_LABELS = "stale labels"
    ROUNDED_CENTERS = "rounded centers"
    SCALING = "scaled columns"
    COSINE = "cosine metric"


EXPLANATIONS = {
    Cause.STOPPED_EARLY: "the run stopped early, at a tolerance or an iteration limit",
    Cause.SUBSAMPLE: "the centers were trained on a subsample of the rows",
    Cause.FLOAT32: "float32 rounding, which grows with the data's distance from the origin",
    Cause.STALE_LABELS: "stale labels, made for other centers, other rows, another row order "
    "or another scaling of the columns",
    Cause.ROUNDED_CENTERS: "the centers were rounded when they were written",
    Cause.SCALING: "the tool saw standardized columns; pass --scale standard, or the scaled rows",
    Cause.COSINE: "the tool compared directions alone; pass --metric cosine",
}


@dataclass(frozen=True)
class Evidence:
    """What the audit computed about a result, from which it guesses the cause."""

    objective: Objective
    labels: Array
    given: Array | None
    """The tool's centers."""
    recomputed: Array
    centers_stray: bool
    next_centers: Array
    """Where the centers go when the misplaced rows have moved."""

    def likely_cause(self) -> Cause:
        # A tool's last step leaves labels that fit its centers, or centers that fit its labels.
        basis = self.recomputed if self.given is None else np.asarray(self.given, np.float64)
        nearest = self.objective.assign(basis)
        own, other = (self.objective.distances(each, basis) for each in (self.labels, nearest))
        astray = np.flatnonzero(own > other * (1 + 1e-9))
        gaps = own[astray] ** 2 - other[astray] ** 2
        if self.centers_stray and self._rounded_when_written():
            return Cause.ROUNDED_CENTERS
        if self._fit_directions(len(astray) / len(own)):
            return Cause.COSINE
        if len(astray) > len(own) / 100 and self._fit_standardized_rows(len(astray) / len(own)):
            return Cause.SCALING
        if len(astray) and not self._within_float32_error(astray, gaps):
            apart = basis[self.labels[astray]] - basis[nearest[astray]]
            # A row on the boundary has depth 0, and one at the other center has depth 1.
            depth = np.median(gaps / np.square(apart).sum(axis=1))
            deep = len(astray) >= 10 and depth > 0.5 and self.objective.algorithm == "kmeans"
            return Cause.STALE_LABELS if self.centers_stray or deep else Cause.STOPPED_EARLY
        if not self.centers_stray:
            return Cause.FLOAT32 if len(astray) and self._single() else Cause.STOPPED_EARLY
        if len(astray) > len(own) / 100:
            return Cause.FLOAT32
        return self._why_centers_stray(basis, own.mean())

    def _why_centers_stray(self, given: Array, radius: float) -> Cause:
        offsets = np.linalg.norm(given - self.recomputed, axis=1)
        drift = np.linalg.norm(self.next_centers - self.recomputed) / np.linalg.norm(offsets)
        # Storing a center rounds once, and summing its rows rounds once for each.
        stored = 16 * SINGLE_EPSILON * (np.linalg.norm(given, axis=1) + radius)
        summed = self._counts() * (np.linalg.norm(given - given.mean(axis=0), axis=1) + radius)
        if self._single() and (offsets <= stored).all():
            return Cause.FLOAT32
        # An unfinished run is still drifting, so its next step is about as long as its last.
        if drift < 0.6 and self._as_far_off_as_a_sample(offsets):
            return Cause.SUBSAMPLE
        if drift < 0.1 and self._single() and (offsets <= stored + SINGLE_EPSILON * summed).all():
            return Cause.FLOAT32
        return Cause.STOPPED_EARLY

    def _fit_directions(self, astray_share: float) -> bool:
        """Whether the centers were given unit length, or hardly a row is astray by its angle."""
        if self.objective.metric == "cosine" or self.objective.algorithm != "kmeans":
            return False
        if self.given is not None and _unit_length(self.given) and self.given.shape[1] > 1:
            return self.centers_stray and not _unit_length(self.recomputed)
        probed = sample_positions(len(self.labels), _PROBED_ROWS)
        rows, labels = as_points(self.objective.rows[probed], "cosine"), self.labels[probed]
        if astray_share * len(rows) < 5 or not np.ptp(labels) or not np.isfinite(rows).all():
            return False
        directions = Objective(rows, metric="cosine")
        misfits = directions.assign(directions.update(labels, self.recomputed)) != labels
        # Labels that fit the rows as they are too say nothing about the metric.
        as_is = self.objective.restricted_to(probed).assign(self.recomputed) != labels
        return bool(as_is.sum() >= 5 and misfits.mean() < min(0.02, as_is.mean() / 10))

    def _fit_standardized_rows(self, astray_share: float) -> bool:
        """Whether hardly a row is astray once each column has variance 1."""
        probed = sample_positions(len(self.labels), _PROBED_ROWS)
        rows = self.objective.rows[probed].astype(np.float64)
        spread = rows.std(axis=0)
        spread[spread == 0] = 1
        if self.objective.metric == "cosine":  # These rows are no longer in their own units.
            return False
        # Rows that are standardized already prove nothing, and a few may fit by chance.
        if np.allclose(spread, 1, rtol=0.1) or astray_share * len(rows) < 5:
            return False
        scaled = Objective(rows / spread, None, self.objective.algorithm)
        misfits = scaled.assign(self.recomputed / spread) != self.labels[probed]
        if misfits.mean() >= min(0.02, astray_share / 10):
            return False
        # Labels that fit the rows as they are too leave only the centers to tell by.
        as_is = Objective(rows, None, self.objective.algorithm).assign(self.recomputed)
        if (as_is != self.labels[probed]).mean() > astray_share / 10:
            return True
        means = (self.recomputed - rows.mean(axis=0)) / spread
        return self.given is not None and np.allclose(
            np.sort(self.given, axis=0), np.sort(means, axis=0), atol=0.1
        )

    def _counts(self) -> Array:
        return np.bincount(self.labels, minlength=len(self.recomputed))

    def _single(self) -> bool:
        """Whether the tool can have worked in float32. Its centers may have been saved wider."""
        if self.given is None:
            return bool(self.objective.rows.dtype == np.float32)
        with np.errstate(over="ignore"):
            return bool((self.given.astype(np.float32) == self.given).all())

    def _within_float32_error(self, astray: Array, gaps: Array) -> bool:
        """Whether float32 rounding could explain the wrong labels.

        Tools expand |x - c|^2, whose rounding error grows with |x|^2.
        """
        squares = np.square(self.objective.rows[astray], dtype=np.float64).sum(axis=1)
        return self._single() and bool((gaps <= 16 * SINGLE_EPSILON * squares).all())

    def _rounded_when_written(self) -> bool:
        assert self.given is not None
        with np.errstate(over="ignore"):
            halves = self.given.astype(np.float16)
        if (halves == self.given).all() and np.allclose(self.recomputed, halves, 2**-10, 2**-24):
            return True
        return any(
            np.allclose(np.round(self.recomputed, decimals), self.given, rtol=1e-14, atol=0)
            for decimals in range(13)
        )

    def _as_far_off_as_a_sample(self, offsets: Array) -> bool:
        """Whether the centers look trained on a sample of the rows.

        Sampling puts every center off, whereas an early stop leaves many in place.
        """
        counts = self._counts()
        squares = self.objective.distances(self.labels, self.recomputed) ** 2
        spreads = np.bincount(self.labels, squares, len(offsets))
        varied = spreads > 0
        if self.objective.algorithm != "kmeans" or not varied.any() or np.median(counts) < 50:
            return False
        # A mean of s of a cluster's n rows is off by about variance * (1/s - 1/n), squared.
        unused_per_used = np.median((offsets * counts)[varied] ** 2 / spreads[varied])
        return bool(unused_per_used > 0.1)


def _unit_length(centers: Array) -> bool:
    return np.allclose(np.linalg.norm(centers.astype(np.float64), axis=1), 1, 0, 2e-3)
