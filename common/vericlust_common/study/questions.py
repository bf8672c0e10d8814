"""What an analyst may ask about a study's rows.

An answer has a line for each dust x: the sums over rows p of K (p - x) / h, and then the sum of K,
where h is the bandwidth and K the kernel's value at |p - x|. Each has independent Gaussian noise.
"""

from __future__ import annotations

import math

import msgspec
import numpy as np

from vericlust_common.errors import InputError
from vericlust_common.meanshift.kernel import Kernel, narrowest
from vericlust_common.protocol.payloads import Array

RADIUS = 0.49
"""Rows and dusts lie this near to 0, because the kernel is bounded only up to distance 1."""
DEPTH = 7
"""The squarings in every study's kernel."""
GROUP = 16
"""Dusts are asked in groups of this many."""
MOST_DUSTS = 128
MOST_COLUMNS = 16
SHARES = 10_000
"""The whole privacy budget."""
GRID = 2048
"""Dusts and bandwidths are whole steps of 1 / GRID, so that they reveal no exact sum."""
BANDWIDTHS = range(math.ceil(narrowest("chebyshev", DEPTH) * GRID), 16 * GRID + 1)
"""In steps. The widest kernel is flat, so it counts the rows."""


class Question(msgspec.Struct, frozen=True):
    """A request for the noisy kernel sums at some dusts."""

    dusts: tuple[tuple[int, ...], ...]
    """Coordinates in steps of 1 / GRID. Repeats are allowed."""
    bandwidth: int
    """In steps of 1 / GRID."""
    share: int
    """The part of the budget that it spends, out of SHARES."""
    stride: int = 1
    """Only the first ceil(blocks / stride) blocks of each site are asked."""

    @property
    def points(self) -> Array:
        """The dusts in the ball."""
        return np.array(self.dusts, dtype=np.float64) / GRID

    @property
    def kernel(self) -> Kernel:
        return Kernel.of("chebyshev", self.bandwidth / GRID, DEPTH)

    def check(self, columns: int) -> None:
        """Raise InputError unless a study of so many columns can answer this privately."""
        count = len(self.dusts)
        if count % GROUP or not 0 < count <= MOST_DUSTS:
            raise InputError(
                f"a question needs a multiple of {GROUP} dusts, from {GROUP} to {MOST_DUSTS}, "
                f"but this has {count}"
            )
        if any(len(dust) != columns for dust in self.dusts):
            raise InputError(f"each dust needs {columns} coordinates, one for each column")
        if any(sum(step * step for step in dust) > (RADIUS * GRID) ** 2 for dust in self.dusts):
            raise InputError(
                f"a dust is out of range: each must lie within {int(RADIUS * GRID)} steps of 0"
            )
        if not BANDWIDTHS[0] <= self.bandwidth <= BANDWIDTHS[-1]:
            raise InputError(
                f"the bandwidth is out of range: it must be {BANDWIDTHS[0]} to {BANDWIDTHS[-1]} "
                f"steps, not {self.bandwidth}"
            )
        if not 1 <= self.share <= SHARES:
            raise InputError(
                f"a question's share of the budget must be 1 to {SHARES}, not {self.share}"
            )
        if self.stride < 1:
            raise InputError(f"the stride must be at least 1, not {self.stride}")


def blocks_asked(blocks: int, stride: int) -> int:
    """How many of a site's blocks a question with this stride covers."""
    return -(-blocks // stride)


def half_side(columns: int) -> float:
    """Each column's range maps to this much on either side of 0, so that rows lie in the ball."""
    return RADIUS / math.sqrt(columns)
