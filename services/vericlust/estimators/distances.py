"""The distance from every row to every center, for `transform`."""

import numpy as np
from scipy.spatial.distance import cdist

from vericlust_common.protocol.payloads import Array

_BLOCK_CELLS = 2**20
_FEW_COLUMNS = 8
_CANCELLED = 1e-6
"""Below this share of its terms, a difference of squares has lost too many digits."""


def distances_to(rows: Array, centers: Array, *, l1: bool = False) -> Array:
    """Euclidean or L1 distances, of the rows' type."""
    distances = np.empty((len(rows), len(centers)), rows.dtype)
    step = max(1, _BLOCK_CELLS // max(centers.shape))
    for begin in range(0, len(rows), step):
        block = rows[begin : begin + step]
        if l1 or rows.shape[1] <= _FEW_COLUMNS:
            found = cdist(block, centers, "cityblock" if l1 else "euclidean")
        else:
            found = _by_products(block, centers)
        distances[begin : begin + step] = found
    return distances


def _by_products(rows: Array, centers: Array) -> Array:
    """A matrix product is many times as fast as `cdist`, which mends what it leaves inexact."""
    near_rows, near_centers = rows - centers[0], centers - centers[0]
    terms = np.add.outer(*(np.einsum("ij,ij->i", each, each) for each in (near_rows, near_centers)))
    squares = near_rows @ (-2 * near_centers.T)
    squares += terms
    inexact = squares < _CANCELLED * terms
    for center in np.flatnonzero(inexact.any(axis=0)):
        picks = inexact[:, center]
        squares[picks, center] = cdist(rows[picks], centers[[center]], "sqeuclidean")[:, 0]
    distances: Array = np.sqrt(squares, out=squares)
    return distances
