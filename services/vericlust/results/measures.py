"""How a job measures the distance from a row to a center, and when that is far."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import msgspec
import numpy as np

from vericlust_common.errors import MalformedError
from vericlust_common.kmeans.spec import Algorithm, Metric
from vericlust_common.meanshift.geometry import nearest_center
from vericlust_common.protocol.payloads import Array
from vericlust_common.protocol.receipts import Receipt

if TYPE_CHECKING:  # Importing the kernels takes a third of a second.
    from vericlust_common.kmeans.problem import Objective

_BLOCK_VALUES = 2**24


@dataclass(frozen=True)
class Measure:
    """An algorithm's own rule for the nearest center. It takes rows as they were clustered."""

    algorithm: Algorithm | Literal["meanshift"] = "kmeans"
    metric: Metric = "euclidean"

    @classmethod
    def of(cls, receipt: Receipt) -> Measure:
        """Raises MalformedError."""
        if receipt.kind == "meanshift":
            return cls("meanshift")
        try:
            return msgspec.convert(receipt.parameters, cls)
        except msgspec.ValidationError as error:
            raise MalformedError(f"its parameters cannot be read: {error}") from error

    @property
    def name(self) -> str:
        if self.algorithm == "kmedians":
            return "city-block distance"
        return "distance, at unit length," if self.metric == "cosine" else "distance"

    def points(self, rows: Array) -> Array:
        """The rows as they are measured: under cosine, of unit length."""
        from vericlust_common.kmeans.points import as_points

        return as_points(rows, self.metric)

    def nearest(self, rows: Array, centers: Array, threads: int) -> Array:
        """Label rows with the very function that labelled the job's, so that ties fall alike."""
        if self.algorithm == "meanshift":
            return nearest_center(rows, centers)
        parts = self._objectives(rows, centers, threads)
        return np.concatenate([objective.assign(centers) for _, objective in parts])

    def distances(self, rows: Array, labels: Array, centers: Array) -> Array:
        """Each row's distance to the center of its label."""
        parts = self._objectives(rows, centers)
        return np.concatenate([each.distances(labels[block], centers) for block, each in parts])

    def inertia(self, distances: Array) -> float:
        """What these distances of unweighted rows add up to."""
        return float(distances @ distances if self.algorithm == "kmeans" else distances.sum())

    def _objectives(
        self, rows: Array, centers: Array, threads: int = 1
    ) -> Iterator[tuple[slice, Objective]]:
        """Points may be a copy of the rows, so they are made a block at a time."""
        from vericlust_common.kmeans.problem import Objective

        algorithm = "kmeans" if self.algorithm == "meanshift" else self.algorithm
        step = max(_BLOCK_VALUES // rows.shape[1], len(centers))
        for begin in range(0, len(rows), step):
            points = self.points(rows[(block := slice(begin, begin + step))])
            yield block, Objective(points, None, algorithm, threads, self.metric)


def far_limit(distances: Array, sampled: Array, outliers: Array | None) -> float:
    """The distance past which a row is far, given those of the `sampled` rows of the job.

    It lies beyond their 99th percentile by half the way from their median to it. Their maximum
    would let one wild row hide all others, and a multiple of their mean flags no embedding.
    """
    if outliers is not None:
        distances = distances[~np.isin(sampled, outliers)]
    median, high = np.quantile(distances, [0.5, 0.99], method="lower")
    return float(high + (high - median) / 2)
