"""Exact sums of each cluster's rows, which can be kept in parts on several machines."""

import numpy as np

from vericlust_common.protocol.payloads import Array

from .kernels import screening, sums
from .kernels.arrays import Doubles, Indices, Rows
from .spec import Metric


class ClusterSums:
    """Sums on the grid of a whole table, and the centers that follow from them.

    They never round, so the centers are those of `lloyd.fit` however the rows are divided.
    """

    def __init__(
        self, centers: Array, tops: Doubles, weights: Doubles, rows: int, metric: Metric
    ) -> None:
        """`tops` are the largest magnitudes of the table's columns. `weights` are all its rows'."""
        self.centers: Doubles = np.array(centers, np.float64, order="C")
        """Changed in place by `take_means`."""
        self.targets = screening.targets_around(self.centers)
        self.sums = sums.make_sums(tops, weights, (1, len(centers), rows), metric)

    def move(self, points: Rows, weights: Doubles, routes: Indices) -> None:
        """Apply each (point, source, target). A source past the last cluster is none."""
        sums.transfer(self.sums, np.int64(0), points, weights, routes)

    def take_means(self) -> None:
        sums.take_means(self.sums, self.targets)

    def export(self) -> tuple[Array, Array]:
        """The clusters that rows have joined or left, and their sums, in a form for any machine."""
        clusters = np.flatnonzero(self.sums.touched[0])
        limbs = self.sums.limbs[0, :, :, : self.centers.shape[1] + 1]
        depth = limbs.shape[1]
        while depth > 1 and not np.count_nonzero(
            limbs[:, depth - 1]
        ):  # float32 rows seldom need the last.
            depth -= 1
        return clusters, limbs[clusters, :depth]

    def add(self, clusters: Array, limbs: Array) -> None:
        """Add what another's `export` gave."""
        width, own = self.centers.shape[1], self.sums.limbs[0, :, : limbs.shape[1]]
        where = slice(None) if len(clusters) == len(own) else clusters  # A slice copies nothing.
        own[where, :, :width] += limbs[:, :, :width]
        own[where, :, width:] += limbs[:, :, width:]  # Every padding column sums the weights.
        self.sums.touched[0, clusters] = True
