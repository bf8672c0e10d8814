"""One run of k-means, k-medians or k-medoids: what it is given, its two steps, and its answer."""

from __future__ import annotations

import hashlib
import itertools
from dataclasses import dataclass, replace

import numpy as np

from vericlust_common.errors import MalformedError
from vericlust_common.kmeans import lloyd, robust, statistics
from vericlust_common.kmeans.kernels.arrays import as_rows
from vericlust_common.kmeans.lloyd import Run
from vericlust_common.kmeans.params import ResultParams, TaskParams, run_blob
from vericlust_common.kmeans.points import Points, as_points
from vericlust_common.kmeans.spec import Algorithm, KMeansSpec, Metric
from vericlust_common.kmeans.validation import LARGEST_VALUE
from vericlust_common.protocol.payloads import Array, Payload


@dataclass(frozen=True)
class Objective:
    """Weighted rows, and the algorithm whose cost is to be made small on them."""

    rows: Array
    weights: Array | None = None
    algorithm: Algorithm = "kmeans"
    threads: int = 1
    metric: Metric = "euclidean"
    """Under cosine, the rows have unit length already: see `as_points`."""

    @classmethod
    def of(cls, payload: Payload, terms: KMeansSpec | TaskParams, threads: int = 1) -> Objective:
        """Read the rows and, if they are there, the weights."""
        rows = Points(payload.blobs, terms.metric).whole()
        return cls(rows, read_weights(payload), terms.algorithm, threads, terms.metric)

    def restricted_to(self, picks: Array) -> Objective:
        weights = None if self.weights is None else self.weights[picks]
        return replace(self, rows=as_rows(self.rows[picks]), weights=weights)

    def means(self, labels: Array, k: int) -> statistics.ClusterMeans:
        """The centers that k-means gives these labels, and how far rounding can move them."""
        means = statistics.cluster_means(self.rows, labels, k, self.weights)
        return means.of_unit_length() if self.metric == "cosine" else means

    def assign(self, centers: Array) -> Array:
        """Each row's nearest center. Ties go to the lowest index."""
        if self.algorithm == "kmedians":
            return robust.nearest_by_l1(self.rows, centers)
        return lloyd.assign(self.rows, centers, self.threads)

    def update(self, labels: Array, centers: Array) -> Array:
        """Each cluster's best center. A cluster without weight keeps the one it has."""
        if self.algorithm == "kmeans":
            means = self.means(labels, len(centers))
            return np.where(means.occupied[:, None], means.centers, centers)
        centers = np.array(centers)
        for cluster, members, weights in robust.weighty_clusters(self.rows, labels, self.weights):
            if self.algorithm == "kmedians":
                low, high = robust.median_range(members, weights)
                centers[cluster] = (low + high) / 2
            else:
                tied = robust.tied_medoids(members, weights)
                if not (tied == centers[cluster]).all(axis=1).any():
                    centers[cluster] = tied[0]
        return centers

    def distances(self, labels: Array, centers: Array) -> Array:
        """Each row's distance to the center of its label."""
        return robust.own_distances(self.rows, labels, centers, l1=self.algorithm == "kmedians")

    def inertia(self, labels: Array, centers: Array) -> float:
        if self.algorithm == "kmeans":
            return statistics.inertia(self.rows, labels, centers, self.weights)
        distances = self.distances(labels, centers)
        return float(distances.sum() if self.weights is None else distances @ self.weights)

    def fit(self, start: Array, max_iter: int | None = None, tolerance: float = 0.0) -> Run:
        """Alternate the two steps until no label changes. A capped run ends by assigning."""
        if self.algorithm == "kmeans":
            return lloyd.fit(
                self.rows,
                start,
                weights=self.weights,
                max_iter=max_iter,
                tolerance=tolerance,
                metric=self.metric,
                threads=self.threads,
            )
        centers, previous, seen = np.array(start, np.float64), b"", set()
        for passes in itertools.count(1):
            labels = self.assign(centers)
            digest = hashlib.sha256(labels.data).digest()
            converged, capped = digest == previous, passes - 1 == max_iter
            if not (converged or capped):
                centers = self.update(labels, centers)
            # Rounding can lead tied rows in a circle, which ends the run unconverged.
            if digest in seen or capped:
                break
            seen.add(previous := digest)
        return Run(labels, centers, min(passes, max_iter or passes), converged)


def read_weights(payload: Payload) -> Array | None:
    return np.asarray(payload.array("weights"), np.float64) if "weights" in payload.blobs else None


def read_tolerance(job: Payload) -> float:
    """The job's `tol`, in the units of its data."""
    return float(job.array("tolerance")[0]) if "tolerance" in job.blobs else 0.0


def read_starts(job: Payload, metric: Metric = "euclidean") -> Array:
    """The centers that a job's runs begin at, as one array, whether it has one start or several."""
    start = np.asarray(job.array("start"), np.float64)
    return as_points(start.reshape(-1, start.shape[-1]), metric).reshape(-1, *start.shape[-2:])


def read_labels(payload: Payload, rows: int, k: int, name: str = "labels") -> Array:
    """A pool's labels, made safe to index with. Raises MalformedError."""
    labels = payload.array(name, "int32", (rows,))
    if labels.view(np.uint32).max() >= k:
        raise MalformedError(f"its labels do not all lie between 0 and {k - 1}")
    return labels


def read_run(
    payload: Payload, params: ResultParams, shape: tuple[int, int, int], index: int = 0
) -> Run:
    """A pool's result for this many (rows, clusters, columns). Raises MalformedError."""
    rows, k, columns = shape
    labels = read_labels(payload, rows, k, run_blob("labels", index))
    centers = payload.array(name := run_blob("centers", index), "float64", (k, columns))
    if not -LARGEST_VALUE <= centers.min() <= centers.max() <= LARGEST_VALUE:
        raise MalformedError(f"{name!r} holds NaN, infinity or a value too large for any data")
    return Run(labels, centers, params.iterations, params.converged)
