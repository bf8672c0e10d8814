"""Rows on a line that Lloyd's algorithm needs exactly theta iterations to settle.

The line holds an upper half, falling from 1 toward 0, and its mirror image. The upper cluster
starts with the top row alone. Each next row lies between the boundary that the means have now
and the one they had a step ago, so every iteration hands that cluster exactly one more row.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vericlust_common.parcels import Array


class Chain(NamedTuple):
    upper_half: Array
    start: tuple[float, float]
    """The upper cluster's starting center, and the lower one's."""
    clearance: float
    """No row ever comes nearer than this to the boundary between the clusters."""

    def positions(self, copies: int = 1) -> Array:
        """The upper half, then the lower. Copies of every row move no mean."""
        half = np.repeat(self.upper_half, copies)
        return np.concatenate([half, -half])


@lru_cache(maxsize=8)
def chain(theta: int) -> Chain:
    count = 2 * (theta + 1)
    upper_half = [1.0]
    upper_sum, last_boundary, clearance = 1.0, 1.0, 1.0
    for held in range(1, theta + 1):
        # All rows sum to 0, so the lower cluster's sum is the negative of the upper one's.
        boundary = (upper_sum / held - upper_sum / (count - held)) / 2
        upper_half.append((last_boundary + boundary) / 2)
        clearance = min(clearance, (last_boundary - boundary) / 2, boundary)
        upper_sum, last_boundary = upper_sum + upper_half[-1], boundary
    return Chain(np.array(upper_half), (1.0, -1 / (count - 1)), clearance)
