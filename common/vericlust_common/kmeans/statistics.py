"""Means and inertia of a labelling, computed independently of `lloyd`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import grid
from .kernels import moments
from .kernels.arrays import (
    Doubles,
    Rows,
    aligned,
    as_centers,
    as_labels,
    as_rows,
    as_weights,
    round_up,
)
from .kernels.simd import DOUBLES

EPSILON = 2.0**-52


@dataclass(frozen=True)
class ClusterMeans:
    """Every field is by cluster."""

    centers: Doubles
    """The means; NaN for a cluster without rows, or whose rows have no weight."""
    counts: NDArray[np.int64]
    weights: Doubles
    radii: Doubles
    """No row with weight is farther from its mean."""
    tolerances: Doubles
    """The most that rounding can put between this mean and an honest worker's, as a length."""

    @property
    def occupied(self) -> NDArray[np.bool_]:
        """Which clusters have a mean."""
        return self.weights > 0

    def of_unit_length(self) -> "ClusterMeans":
        """The means' directions. A mean that is 0 within rounding has none, as if it were empty."""
        lengths = _lengths(self.centers)
        directed = lengths > 2 * self.tolerances
        lengths = np.where(directed, lengths, np.nan)
        rounding = (self.centers.shape[1] + 4) * EPSILON
        return ClusterMeans(
            centers=self.centers / lengths[:, None],
            counts=self.counts,
            weights=np.where(directed, self.weights, 0.0),
            radii=self.radii + np.nan_to_num(np.abs(1 - lengths) + rounding),
            tolerances=np.nan_to_num(2 * self.tolerances / lengths + rounding),
        )


def cluster_means(
    rows: Rows, labels: NDArray[Any], k: int, weights: Rows | None = None
) -> ClusterMeans:
    """Take each mean about a row of its cluster, so that a large offset costs no accuracy."""
    rows = as_rows(rows)
    weights, width = as_weights(weights, rows), rows.shape[1]
    tally = moments.Tally(
        counts=np.zeros(k + 1, np.int64),
        weights=np.zeros(k + 1),
        columns=aligned((k + 1, 2, round_up(width, DOUBLES)), np.float64),
        ranges=aligned((k + 1, 2, DOUBLES), np.float64),
    )
    moments.add_up(rows, as_labels(labels, rows, k), weights, tally)

    origins, sums = tally.columns[:, :, :width].transpose(1, 0, 2)
    lows, highs = tally.ranges[:, :, np.arange(width) % DOUBLES].transpose(1, 0, 2)
    occupied = tally.weights > 0
    masses = np.where(occupied, tally.weights, 1.0)
    offsets = sums / masses[:, None]
    centers = origins + offsets
    radii = _lengths(np.maximum(highs - offsets, offsets - lows))

    # Storing either mean rounds it once, and each term of the sums here rounds once.
    tolerances = 2 * EPSILON * (_lengths(centers) + (tally.counts + 2) * radii)
    # Lloyd's own sums round only what lies below their finest grid.
    tops = np.maximum(np.abs(origins + lows), np.abs(origins + highs)).max(axis=0)
    finest = grid.steps(2 * tops * weights.max(initial=0 if len(weights) else 1), len(rows))[-1]
    tolerances += 2 * np.sqrt(finest @ finest) * tally.counts / masses
    centers[~occupied], tolerances[~occupied] = np.nan, 0.0
    return ClusterMeans(centers[:k], tally.counts[:k], tally.weights[:k], radii[:k], tolerances[:k])


def inertia(rows: Rows, labels: NDArray[Any], centers: Rows, weights: Rows | None = None) -> float:
    """The weighted sum of squared distances from each row to the center of its label."""
    rows = as_rows(rows)
    centers = as_centers(centers, rows)
    labels = as_labels(labels, rows, len(centers))
    return moments.sum_of_squares(rows, labels, as_weights(weights, rows), centers)


def _lengths(vectors: Doubles) -> Doubles:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))  # type: ignore[no-any-return]
