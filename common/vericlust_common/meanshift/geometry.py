"""Distances and weighted sums in plaintext."""

from collections.abc import Callable

import numpy as np

from vericlust_common.chunks import row_chunks
from vericlust_common.protocol.payloads import Array

Weighting = Callable[[Array], Array]
"""Maps squared distances to weights."""


def squared_distances(these: Array, those: Array) -> Array:
    """For points near the origin: far from it, the expanded formula loses its digits."""
    squared: Array = these @ (-2 * those.T)
    squared += np.einsum("ij,ij->i", these, these)[:, None]
    squared += np.einsum("ij,ij->i", those, those)
    np.maximum(squared, 0, out=squared)
    return squared


def kernel_sums(
    kernel: Weighting, dusts: Array, points: Array, weights: Array | None = None
) -> Array:
    """For each dust x, the sum of K (p - x) over the points p, and then the sum of K."""
    sums = np.zeros((len(dusts), dusts.shape[1] + 1))
    for chunk in row_chunks(len(points), len(dusts)):
        values = kernel(squared_distances(dusts, points[chunk]))
        if weights is not None:
            values *= weights[chunk]
        sums[:, :-1] += values @ points[chunk]
        sums[:, -1] += values.sum(axis=1)
    sums[:, :-1] -= sums[:, -1:] * dusts
    return sums


def nearest_center(rows: Array, centers: Array) -> Array:
    """Label rows, old or new, as a job does: each by its nearest center.

    Centers found among principal components lie in their span, so they need no projection.
    """
    origin = centers.mean(axis=0)
    size = np.abs(centers - origin).max() or 1.0
    scaled = (centers - origin) / size
    half_norms = np.einsum("ij,ij->i", scaled, scaled) * (size / 2)
    labels = np.empty(len(rows), np.int32)
    for chunk in row_chunks(len(rows), max(centers.shape)):
        labels[chunk] = ((rows[chunk] - origin) @ scaled.T - half_norms).argmax(axis=1)
    return labels
