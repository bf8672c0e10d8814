"""Both halves of the fixed-point test, for means, medians and medoids alike."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from vericlust_common.kmeans import robust
from vericlust_common.kmeans.problem import Objective
from vericlust_common.kmeans.spec import Algorithm, Method, Metric
from vericlust_common.kmeans.statistics import EPSILON
from vericlust_common.protocol.payloads import Array
from vericlust_verifier import fixed_point
from vericlust_verifier.fixed_point import Misplaced

CENTER_NAMES: dict[Algorithm, str] = {"kmeans": "mean", "kmedians": "median", "kmedoids": "medoid"}


def center_name(algorithm: Algorithm, metric: Metric) -> str:
    directed = algorithm == "kmeans" and metric == "cosine"
    return "mean direction" if directed else CENTER_NAMES[algorithm]


class Labelling(Protocol):
    """Labels, and what follows from them alone. Only rounding and `slack` are forgiven."""

    counts: Array
    has_weight: Array

    def stray_centers(self, centers: Array) -> Array:
        """The clusters whose center is not one of their best."""

    def misplaced(self, centers: Array, picks: Array | None, method: Method) -> Misplaced:
        """Which of the picked rows, or of all, are nearer to another cluster than to their own.

        `centers` settles what the labels leave open: empty clusters, tied medians and medoids.
        """


def examine(objective: Objective, labels: Array, k: int, slack: float = 0.0) -> Labelling:
    kind = Means if objective.algorithm == "kmeans" else MediansOrMedoids
    return kind(objective, labels, k, slack)


@dataclass
class Means:
    """A labelling whose centers are its clusters' means."""

    objective: Objective
    labels: Array
    k: int
    slack: float

    def __post_init__(self) -> None:
        self.means = self.objective.means(self.labels, self.k)
        self.counts: Array = self.means.counts
        self.has_weight: Array = self.means.occupied

    def stray_centers(self, centers: Array) -> Array:
        return fixed_point.stray_centers(self.means, centers, self.slack)

    def misplaced(self, centers: Array, picks: Array | None, method: Method) -> Misplaced:
        chosen = slice(None) if picks is None else picks
        return fixed_point.find_misplaced(
            self.objective.rows[chosen],
            self.labels[chosen],
            self.means,
            centers=centers,
            method=method,
            slack=self.slack,
            threads=self.objective.threads,
        )


@dataclass
class MediansOrMedoids:
    """A labelling whose centers are medians or medoids, any of which may be tied."""

    objective: Objective
    labels: Array
    k: int
    slack: float

    def __post_init__(self) -> None:
        self.counts: Array = np.bincount(self.labels, minlength=self.k)
        self.has_weight: Array = np.bincount(self.labels, self.objective.weights, self.k) > 0
        objective = self.objective
        self.best_boxes: dict[int, tuple[Array, Array]] = {}
        """Each cluster's best centers, as the low and high corners of the boxes that they fill."""
        for cluster, members, weights in robust.weighty_clusters(
            objective.rows, self.labels, objective.weights
        ):
            if objective.algorithm == "kmedians":
                low, high = robust.median_range(members, weights)
                self.best_boxes[cluster] = low[None], high[None]
            else:
                tied = np.unique(robust.tied_medoids(members, weights), axis=0)
                self.best_boxes[cluster] = tied, tied

    def stray_centers(self, centers: Array) -> Array:
        stray = []
        for cluster, (low, high) in self.best_boxes.items():
            outside = np.abs(centers[cluster] - np.clip(centers[cluster], low, high))
            if np.hypot.reduce(outside, axis=1).min() > self.slack:
                stray.append(cluster)
        return np.array(stray, np.intp)

    def misplaced(self, centers: Array, picks: Array | None, method: Method) -> Misplaced:
        objective = self.objective if picks is None else self.objective.restricted_to(picks)
        nearest = objective.assign(centers)
        own = objective.distances(self.labels if picks is None else self.labels[picks], centers)
        rows = np.flatnonzero(self._farther(own, objective.distances(nearest, centers)))
        return Misplaced(rows, nearest[rows].astype(np.intp), "brute")

    def misplaced_whatever_the_ties(self, picks: Array) -> Array:
        """Which of these rows no choice among tied centers could keep where they are."""
        norm = 1 if self.objective.algorithm == "kmedians" else 2
        rows, labels = self.objective.rows[picks].astype(np.float64), self.labels[picks]
        own, other = np.full(len(picks), np.inf), np.full(len(picks), np.inf)
        for cluster, boxes in self.best_boxes.items():
            nearest, farthest = np.full(len(picks), np.inf), np.zeros(len(picks))
            for low, high in zip(*boxes, strict=True):
                to_box = np.linalg.norm(rows - np.clip(rows, low, high), norm, axis=1)
                to_corner = np.linalg.norm(np.maximum(rows - low, high - rows), norm, axis=1)
                nearest, farthest = np.minimum(nearest, to_box), np.maximum(farthest, to_corner)
            own = np.where(labels == cluster, nearest, own)
            other = np.where(labels == cluster, other, np.minimum(other, farthest))
        return self._farther(own, other)

    def _farther(self, own: Array, other: Array) -> Array:
        rounding = (self.objective.rows.shape[1] + 4) * EPSILON
        return np.asarray(own * (1 - rounding) > other + self.slack)
