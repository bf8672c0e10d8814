"""Rows on a line that Lloyd's algorithm needs exactly theta iterations to settle.

The line holds an upper half, falling from 1 toward 0, and its mirror image. The upper cluster
starts with only the rows at 1. Each next row lies between the boundary that the means have now
and the one they had a step ago, so every iteration hands that cluster exactly one more row.
"""

import math
from typing import NamedTuple

import numpy as np

from vericlust_common.protocol.payloads import Array


class Chain(NamedTuple):
    """Points on a line, between two clusters, that settle only after a known number of passes."""

    positions: Array
    """The upper half, then the lower."""
    start: tuple[float, float]
    """The upper cluster's starting center, and the lower one's."""
    clearance: float
    """No row ever comes nearer than this to the boundary between the clusters."""


def chain(theta: int, least_rows: int) -> Chain:
    """It has 2 * (theta + 1) rows, and more at its ends, where they cost least, if asked."""
    at_end = max(1, math.ceil(least_rows / 2) - theta)
    count = 2 * (at_end + theta)
    upper_half = [1.0] * at_end
    upper_sum, last_boundary, clearance = float(at_end), 1.0, 1.0
    for held in range(at_end, at_end + theta):
        # All rows sum to 0, so the lower cluster's sum is the negative of the upper one's.
        boundary = (upper_sum / held - upper_sum / (count - held)) / 2
        upper_half.append((last_boundary + boundary) / 2)
        clearance = min(clearance, (last_boundary - boundary) / 2, boundary)
        upper_sum, last_boundary = upper_sum + upper_half[-1], boundary
    positions = np.outer([1, -1], upper_half).ravel()
    return Chain(positions, (1.0, -at_end / (count - at_end)), clearance)
