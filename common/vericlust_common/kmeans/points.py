"""The points that k-means works on, made from rows as they are stored.

float16 rows are widened. Under the cosine metric each row is given unit length, and then the
nearest center of unit length is the one with the largest inner product.
"""

from collections.abc import Mapping

import numpy as np

from vericlust_common.kmeans.kernels import lengths
from vericlust_common.kmeans.kernels.arrays import Doubles, Rows, as_rows, as_weights
from vericlust_common.kmeans.spec import Metric
from vericlust_common.protocol.payloads import Array, Blob
from vericlust_common.shards import Shards, take_rows


def as_points(rows: Array, metric: Metric = "euclidean") -> Rows:
    """Rows as the kernels take them. Each point depends on its own row alone."""
    if rows.dtype == np.float16:
        bits, rows = np.ascontiguousarray(rows).view(np.uint16), np.empty(rows.shape, np.float32)
        bits.flags.writeable = False
        lengths.widen(bits, rows)
        if metric == "cosine":
            lengths.normalize(as_rows(rows), rows)
    elif metric == "cosine":
        given = as_rows(rows)
        rows = np.empty_like(given)
        lengths.normalize(given, rows)
    return as_rows(rows)


class Points(Shards):
    """Shards whose rows become points as they are asked for, so that few are held at a time."""

    def __init__(
        self, blobs: Mapping[str, Blob], metric: Metric, weights: Array | None = None
    ) -> None:
        """`weights` begin with that of the first row. None, or none at all, count each row once."""
        super().__init__(blobs)
        self.metric = metric
        self._weights = np.empty(0) if weights is None else weights

    def whole(self) -> Rows:
        return as_points(super().whole(), self.metric)

    def __getitem__(self, rows: slice | Array) -> Rows:
        return as_points(super().__getitem__(rows), self.metric)

    def weighted(self, rows: slice | Array, shard: int | None = None) -> tuple[Rows, Doubles]:
        """These points and their weights, as the kernels take them.

        Positions within a given shard are counted from its first row, and may be in any order.
        """
        if shard is None:
            points, weights = self[rows], self._weights
        else:
            points = as_points(take_rows(self.arrays[shard], rows), self.metric)
            weights = self._weights[self.edges[shard] :]
        return points, as_weights(weights[rows] if len(weights) else None, points)
