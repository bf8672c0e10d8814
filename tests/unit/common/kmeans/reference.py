"""Lloyd's algorithm as plainly as it can be written, and awkward jobs to compare it on."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st


class Job(NamedTuple):
    rows: np.ndarray
    start: np.ndarray
    weights: np.ndarray | None


def squared_distances(rows, centers):
    total = np.zeros((len(rows), len(centers)))
    for values, coordinates in zip(rows.astype(float).T, centers.T, strict=True):
        total += (values[:, None] - coordinates) ** 2
    return total


def exact_mean(rows, weights):
    weights = [Fraction(weight) for weight in weights.tolist()]
    return [
        float(sum(map(Fraction.__mul__, map(Fraction, column), weights)) / sum(weights))
        for column in rows.T.tolist()
    ]


def plain_lloyd(rows, start, weights=None):
    """Labels, centers and iterations, with every distance taken and means in exact fractions."""
    weights = np.ones(len(rows)) if weights is None else weights
    centers, labels, iterations = start.astype(float), None, 0
    while True:
        iterations += 1
        before, labels = labels, squared_distances(rows, centers).argmin(axis=1)
        if np.array_equal(before, labels):
            return labels, centers, iterations
        for cluster in np.unique(labels[weights > 0]):
            centers[cluster] = exact_mean(rows[labels == cluster], weights[labels == cluster])


def make_rows(random, texture, shape):
    if texture == "ties":
        return random.integers(-3, 4, shape).astype(float)
    if texture == "duplicates":
        return random.normal(size=(shape[0] // 8 + 1, shape[1]))[
            random.integers(shape[0] // 8 + 1, size=shape[0])
        ]
    rows = random.normal(size=shape)
    if texture == "blobs":
        rows += 30 * random.normal(size=(6, shape[1]))[random.integers(6, size=shape[0])]
    elif texture == "far groups":
        rows[::2] += 3000
    elif texture == "collinear":
        rows = rows[:, :1] * random.normal(size=shape[1])
    elif texture == "constant column":
        rows[:, 0] = 0.1
    elif texture == "sphere":
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    elif texture == "outlier":
        rows[0] = 1e12
    return rows


TEXTURES = [
    "smooth",
    "ties",
    "duplicates",
    "blobs",
    "far groups",
    "collinear",
    "constant column",
    "sphere",
    "outlier",
]


@st.composite
def jobs(draw, sizes=(1, 2, 7, 65, 150), widths=(1, 2, 3, 8, 17), ks=(1, 2, 3, 6, 21)):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.sampled_from(sizes)), draw(st.sampled_from(widths))
    rows = make_rows(random, draw(st.sampled_from(TEXTURES)), shape)
    rows = (rows + draw(st.sampled_from([0, 0, 5.4e6, -1.7e12]))) * draw(
        st.sampled_from([1, 1, 2.0**-300, 2.0**300])
    )
    start = rows[random.integers(len(rows), size=draw(st.sampled_from(ks)))]
    if draw(st.booleans()):
        start[-1] += 100 * np.ptp(rows, axis=0)  # This cluster stays empty.
    weights = draw(st.sampled_from([None, None, "whole", "real"]))
    if weights:
        counts = random.integers(0, 4, len(rows)).astype(float)
        counts[0] = 1
        weights = counts * random.lognormal(size=len(rows)) if weights == "real" else counts
    return Job(rows, start, weights)
