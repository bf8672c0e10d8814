"""How well a clustering divides a sample of the rows: its silhouette, stability and gaps."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from vericlust.arrays import sample_positions
from vericlust_common.protocol.payloads import Array

SCORED_ROWS = 10_000
"""The silhouette is exact up to here, and past it the mean over so many rows."""
_ROWS_PER_CLUSTER = 10
_MOST_ROWS = 50_000
_BLOCK_ROWS = 64
_MOST_PAIRS = 64
_SLAB = 0.2
"""Rows count as at a point if they are this near it, as a share of the way between two means."""


class Gap(NamedTuple):
    """How much the rows thin out between neighboring clusters."""

    depth: float
    """1 if no row lies midway, and 0 if as many do as at the means, or more."""
    significance: float
    """The shortfall of rows midway, in standard errors of the counts."""
    weakest: float
    """The same for the pair of clusters where it is least."""


def sample_size(largest_k: int) -> int:
    return min(max(SCORED_ROWS, _ROWS_PER_CLUSTER * largest_k), _MOST_ROWS)


class Sample:
    """Rows with positive weights, on which clusterings are scored.

    `metric` is "euclidean", "cosine" or "cityblock". The methods take these rows' labels.
    """

    def __init__(self, rows: Array, weights: Array | None, metric: str) -> None:
        rows = np.array(rows, np.float64)
        if metric == "cosine":
            lengths = np.linalg.norm(rows, axis=1, keepdims=True)
            rows /= np.where(lengths > 0, lengths, 1)  # The first job refuses a zero row by name.
        # No score depends on offset or scale. Without them, distances neither cancel nor overflow.
        rows -= np.median(rows[:: -(-len(rows) // 100)], axis=0)
        rows /= np.abs(rows).max() or 1.0
        self._rows, self._metric = rows, metric
        self._squares = np.einsum("ij,ij->i", rows, rows)
        self._weights = np.ones(len(rows)) if weights is None else weights / weights.max()

    def count_distinct(self) -> int:
        return len({row.tobytes() for row in self._rows + 0.0})

    def silhouettes(self, labellings: Sequence[Array]) -> list[float | None]:
        """The mean silhouette of each labelling, or None if it has only one cluster.

        The distances are the costly part, so they are computed once for all.
        """
        weights, count = self._weights, len(self._rows)
        codes = np.array([_codes(labels) for labels in labellings])
        ends = np.cumsum(sizes := codes.max(axis=1) + 1)
        firsts = ends - sizes
        codes += firsts[:, None]  # Now each cluster of each labelling has a number of its own.
        places = codes.ravel(), np.tile(np.arange(count), len(codes))
        members = csr_array((weights[places[1]], places))
        masses = members.sum(axis=1)
        members = members.astype(np.float32).tocsc()  # In this layout it reads a block only once.

        scored = sample_positions(count, SCORED_ROWS)
        totals = np.zeros(len(codes))
        for block in np.array_split(scored, -(-len(scored) // _BLOCK_ROWS)):
            sums, own = members @ self._distances(block), (codes[:, block], np.arange(len(block)))
            others = masses[own[0]] - weights[block]
            means = sums / masses[:, None]
            means[own] = np.inf
            outer = np.minimum.reduceat(means, firsts)
            with np.errstate(divide="ignore", invalid="ignore"):
                inner = sums[own] / others
                scores = (outer - inner) / np.maximum(outer, inner)
            # By convention, a row that is alone in its cluster scores 0.
            totals += np.where((others > 0) & np.isfinite(scores), scores, 0) @ weights[block]
        totals /= weights[scored].sum()
        return [float(each) if size > 1 else None for each, size in zip(totals, sizes, strict=True)]

    def gap(self, labels: Array) -> Gap:
        """Compare the rows midway between neighboring clusters with those at their means.

        In a single cloud, whether even, bell-shaped or skewed, no place between two others is
        emptier than both. So a shortfall is evidence of groups, which a silhouette is not: that
        of evenly spread rows can reach 0.6.
        """
        labels, weights = _codes(labels), self._weights
        members = csr_array((weights, (labels, np.arange(len(labels)))))
        means = members @ self._rows / members.sum(axis=1)[:, None]
        counts = np.array([self._count_along(labels, means, *pair) for pair in _neighbors(means)])
        if not (total := counts.reshape(-1, 3).sum(axis=0))[0]:
            return Gap(0.0, 0.0, 0.0)
        ends, midway, variances = np.vstack([total, counts]).T
        errors = (ends - midway) / np.sqrt(np.where(variances > 0, variances, np.inf))
        depth = max(0.0, 1 - midway[0] / ends[0])
        return Gap(float(depth), float(errors[0]), float(errors[1:].min()))

    def _distances(self, block: Array) -> Array:
        """From every row to each of these, in float32."""
        rows, squares = self._rows, self._squares
        if self._metric == "cityblock":
            from scipy.spatial.distance import cdist

            return np.asarray(cdist(rows, rows[block], "cityblock"), np.float32)
        products = self._extended @ np.vstack(
            [-2 * rows[block].T, np.ones(len(block)), squares[block]]
        )
        distances: Array = products.astype(np.float32)
        np.abs(distances, out=distances)  # Rounding can leave a zero negative.
        distances[block, np.arange(len(block))] = 0
        # Between rows of unit length, the cosine distance is half the squared one.
        return distances if self._metric == "cosine" else np.sqrt(distances, out=distances)

    @cached_property
    def _extended(self) -> Array:
        """The rows, with two more columns that let one product give squared distances."""
        return np.column_stack([self._rows, self._squares, np.ones(len(self._rows))])

    def _count_along(
        self, labels: Array, means: Array, first: int, second: int
    ) -> tuple[float, float, float]:
        """Weigh the rows in a tube through two means.

        Returns the weight at the emptier mean, the weight midway, and their summed variance.
        """
        rows, weights = self._rows, self._weights
        line = means[second] - means[first]
        if not (length := line @ line):
            return 0.0, 0.0, 0.0
        along, toward_first = (rows @ np.column_stack([line, means[first]])).T
        along = along - means[first] @ line
        squares = self._squares - 2 * toward_first + means[first] @ means[first]
        places, aside = along / length, squares - along**2 / length

        # A row pulls its own mean toward it, which in many columns would part even noise. So each
        # is placed on the line from where that mean would be without it.
        for cluster, end in (first, 0), (second, 1):
            own = np.flatnonzero(labels == cluster)
            if len(own) < 2:
                return 0.0, 0.0, 0.0
            inward = length - along[own] if end else along[own]
            square = squares[own] + end * (length - 2 * along[own])
            with np.errstate(divide="ignore", invalid="ignore"):
                pull = weights[own] / (weights[own].sum() - weights[own])
                longer = length + 2 * pull * inward + pull**2 * square
                share = (1 + pull) * (inward + pull * square) / longer
            places[own] = 1 - share if end else share

        radius = np.quantile(aside[(labels == first) | (labels == second)], 0.9) + 1e-9 * length
        at_first, midway, at_second = (
            weights[(aside <= radius) & (np.abs(places - place) < _SLAB)] for place in (0, 0.5, 1)
        )
        emptier = min(at_first, at_second, key=np.sum)
        return emptier.sum(), midway.sum(), emptier @ emptier + midway @ midway


def adjusted_rand_index(first: Array, second: Array) -> float:
    """1 if two labellings group the rows alike, and near 0 if they agree only by chance.

    scikit-learn has this too, but takes longer to import than a small sweep takes to run.
    """

    def pairs(labels: Array) -> int:
        counts = np.unique_counts(labels).counts
        return int(counts @ (counts - 1)) // 2

    both = pairs(first.astype(np.int64) * (int(second.max()) + 1) + second)
    in_first, in_second = pairs(first), pairs(second)
    if both == in_first == in_second:
        return 1.0
    expected = in_first * in_second / math.comb(len(first), 2)
    return (both - expected) / ((in_first + in_second) / 2 - expected)


def _codes(labels: Array) -> Array:
    """The labels, renumbered to leave out the clusters that have none of these rows."""
    codes: Array = (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
    return codes


def _neighbors(means: Array) -> list[tuple[int, int]]:
    """Each cluster with its nearest, as distinct pairs. Of many clusters, a sample stands in."""
    pairs = set()
    for cluster in sample_positions(len(means), _MOST_PAIRS).tolist():
        distances = np.square(means - means[cluster]).sum(axis=1)
        distances[cluster] = np.inf
        nearest = int(distances.argmin())
        pairs.add((min(cluster, nearest), max(cluster, nearest)))
    return sorted(pairs)
