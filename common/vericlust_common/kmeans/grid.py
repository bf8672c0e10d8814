"""The fixed grids on which Lloyd's algorithm sums a column without rounding.

Three limbs hold 90 bits below the column's largest magnitude at 5,000,000 rows, and more with
fewer rows. Any ordinary float64 fits whole, and then a mean depends on its cluster's rows alone.
"""

import numpy as np
from numpy.typing import NDArray

LIMBS = 3

_DEPTHS = np.arange(1, LIMBS + 1, dtype=np.intc)[:, None]
_SMALLEST_TOP = 1e-200
"""Keeps the finest step a normal float64."""


def steps(tops: NDArray[np.float64], rows: int) -> NDArray[np.float64]:
    """By limb and column, the steps on which `rows` values no larger than `tops` add exactly."""
    limb_bits = 53 - max(rows.bit_length(), 2)
    _, exponents = np.frexp(np.maximum(tops, _SMALLEST_TOP))
    return np.ldexp(1.0, exponents - limb_bits * _DEPTHS)
