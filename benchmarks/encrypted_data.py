"""Labelled data for encrypted mean-shift, and the score that it is judged by."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from vericlust_common.protocol.payloads import Array

OUTLIER = -1

_STAND_INS = {"hepta": (212, 3, 7), "tetra": (400, 3, 4), "twodiamonds": (800, 2, 2)}


class Labelled(NamedTuple):
    """A named data set, with each row's true cluster."""

    name: str
    rows: Array
    truth: Array

    @property
    def clusters(self) -> int:
        return int(self.truth.max()) + 1

    def right(self, labels: Array) -> int:
        """Rows right under the best pairing of clusters, so that an extra cluster is all wrong."""
        scored = self.truth != OUTLIER
        table = np.zeros((labels.max() + 1, self.clusters), int)
        np.add.at(table, (labels[scored], self.truth[scored]), 1)
        return int(table[linear_sum_assignment(-table)].sum())

    def share_right(self, labels: Array) -> float:
        return self.right(labels) / np.count_nonzero(self.truth != OUTLIER)


def shape(name: str, data: Path | None) -> Labelled:
    """A set from the folder `shapes`. The three smallest have generated stand-ins."""
    if data is not None and (path := data / "shapes" / f"{name}.data").exists():
        return Labelled(name, np.loadtxt(path), np.loadtxt(path.with_suffix(".labels"), int) - 1)
    rows, columns, clusters = _STAND_INS[name]
    corners = np.vstack([np.zeros(columns), np.eye(columns), -np.eye(columns)])
    return gaussians(f"{name} stand-in", 9 * corners[:clusters], rows)


def gaussians(name: str, centers: Array, rows: int) -> Labelled:
    rng = np.random.default_rng(0)
    truth = rng.integers(len(centers), size=rows)
    return Labelled(name, centers[truth] + rng.normal(size=(rows, centers.shape[1])), truth)


def large() -> Labelled:
    return gaussians("Large", 8.6 * np.eye(4), 262_144)


def wide() -> Labelled:
    centers = np.random.default_rng(0).normal(scale=4, size=(6, 12))
    return gaussians("20,000 x 12", centers, 20_000)


def separated_blobs(
    seed: int, *, most_columns: int = 16, most_clusters: int = 20, largest: int = 3000
) -> Labelled:
    """Gaussians 8 to 16 deviations apart, as uneven as 50 to 1, perhaps with outliers or offset."""
    rng = np.random.default_rng(seed)
    columns, clusters = rng.integers([1, 2], [most_columns, most_clusters], endpoint=True)
    ratio = rng.choice([1, 5, 20, 50])
    smallest = rng.integers(8, max(8, min(200, largest // ratio)), endpoint=True)
    sizes = np.rint(smallest * ratio ** np.r_[0, 1, rng.random(clusters - 2)]).astype(int)
    truth = np.repeat(np.arange(clusters), sizes)
    centers = _scattered(clusters, columns, rng) * rng.uniform(8, 16)
    deviations = rng.uniform(0.5, 1, (clusters, 1))
    rows = centers[truth] + deviations[truth] * rng.normal(size=(len(truth), columns))

    outliers = min(rng.choice([0, 0, 1, 3, 6]), len(rows) // 30)
    directions = rng.normal(size=(outliers, columns))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    span = np.linalg.norm(np.ptp(rows, axis=0))
    rows = np.vstack([rows, directions * span * 10 ** rng.uniform(0.5, 4, (outliers, 1))])
    truth = np.r_[truth, np.full(outliers, OUTLIER)]

    rows = (rows + rng.choice([0, 1e3, 1e7]) * rng.normal(size=columns)) * 10 ** rng.uniform(-3, 3)
    order = rng.permutation(len(rows))
    name = f"seed {seed}: {len(rows):,} x {columns}, {clusters} clusters, {ratio} to 1"
    return Labelled(name, rows[order], truth[order])


def _scattered(count: int, columns: int, rng: np.random.Generator) -> Array:
    """Random places at least 1 apart, in a cube that grows until they fit."""
    places, side = np.zeros((1, columns)), 0.5
    while len(places) < count:
        place = rng.uniform(-side, side, columns)
        if np.linalg.norm(places - place, axis=1).min() >= 1:
            places = np.vstack([places, place])
        else:
            side *= 1.02
    return places
