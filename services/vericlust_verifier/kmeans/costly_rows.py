"""Finds the rows on which a wrong label, or a move left out, would do the most harm."""

import numpy as np

from vericlust_common.kmeans.kernels.arrays import Doubles, Rows
from vericlust_common.kmeans.kernels.compiling import kernel
from vericlust_common.kmeans.kernels.screening import quick_square
from vericlust_common.protocol.payloads import Array
from vericlust_verifier.kmeans.pass_kernel import Shard

_HEAVY_SHARE, _HEAVY_FACTOR = 1e-3, 16
"""A heavy row has at least this share of all weight, and so many times the mean weight."""


def heavy_rows(weights: Doubles, first: int, count: int) -> Array:
    """The heavy rows among `count` from `first` on, given the weights of the whole job."""
    if not len(weights):
        return np.empty(0, np.uint32)
    least = weights.sum() * max(_HEAVY_SHARE, _HEAVY_FACTOR / len(weights))
    return np.flatnonzero(weights[first : first + count] >= least).astype(np.uint32)


@kernel
def list_costliest(shard: Shard, points: Rows, weights: Doubles, centers: Doubles) -> None:
    """Refill the shard's lasting list with the rows of the largest weighted squared distance."""
    costs, least = shard.costs, 0
    for slot in range(costs.shape[1]):
        costs[1, slot] = -1.0
    for row in range(len(shard.labels)):
        cost = quick_square(points, row, centers, shard.labels[row])
        if len(weights):
            cost *= weights[row]
        if cost > costs[1, least]:
            shard.costly[1, least], costs[1, least] = row, cost
            for slot in range(costs.shape[1]):
                if costs[1, slot] < costs[1, least]:
                    least = slot
