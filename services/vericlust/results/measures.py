"""How a job measures the distance from a row to a center, and when that is far."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np

from vericlust_common.errors import MalformedError
from vericlust_common.kmeans.spec import Algorithm
from vericlust_common.machine import usable_cores
from vericlust_common.meanshift.geometry import nearest_center
from vericlust_common.protocol.payloads import Array
from vericlust_common.protocol.receipts import Receipt

Metric = Literal["euclidean", "cosine"]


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
            return "city-block"
        return "cosine" if self.metric == "cosine" else "Euclidean"

    def nearest(self, rows: Array, centers: Array, threads: int | None = None) -> Array:
        """Label rows with the very function that labelled the job's, so that ties fall alike."""
        if self.algorithm == "meanshift":
            return nearest_center(rows, centers)
        from vericlust_common.kmeans.problem import Objective

        objective = Objective(_kernel_rows(rows), None, self.algorithm, threads or usable_cores())
        return objective.assign(centers)

    def distances(self, rows: Array, labels: Array, centers: Array) -> Array:
        """Each row's distance to the center of its label."""
        from vericlust_common.kmeans.problem import Objective

        algorithm = "kmeans" if self.algorithm == "meanshift" else self.algorithm
        return Objective(_kernel_rows(rows), None, algorithm).distances(labels, centers)

    def inertia(self, distances: Array) -> float:
        """What these distances of unweighted rows add up to."""
        return float(distances @ distances if self.algorithm == "kmeans" else distances.sum())


def far_limit(distances: Array) -> float:
    """The distance past which a row is far, given those of a sample of the job's rows.

    It lies beyond their 99th percentile by half the way from their median to it. Their maximum
    would let one wild row hide all others, and a multiple of their mean flags no embedding.
    """
    median, high = np.quantile(distances, [0.5, 0.99])
    return float(high + (high - median) / 2)


def _kernel_rows(rows: Array) -> Array:
    from vericlust_common.kmeans.kernels.arrays import as_rows

    return as_rows(rows)
