"""Label rows from their distances to the dusts, when the modes were not yet known to the pool.

If a mode m is the sum of a_j x_j over the dusts, with coefficients that add up to 1, then

    |p - m|^2 = sum of a_j (|p - x_j|^2 - |m - x_j|^2)

for every row p. Taking the nearest dust instead would move each border by the dusts' last step.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from vericlust_common.meanshift.geometry import nearest_center, squared_distances
from vericlust_common.protocol.payloads import Array

_RIDGE = 0.02
"""In bandwidths. Dusts that differ by less in some direction would only magnify noise there."""


@dataclass(frozen=True)
class Combination:
    """The modes as affine combinations of the dusts, as nearly as the dusts allow."""

    dusts: Array
    coefficients: Array
    """Modes x dusts."""

    @classmethod
    def of(cls, modes: Array, dusts: Array, bandwidth: float) -> Combination:
        """Start from each mode's nearest dust, and make up the rest by ridge regression."""
        nearest = nearest_center(modes, dusts)
        left, spreads, right = np.linalg.svd(dusts - dusts.mean(axis=0), full_matrices=False)
        inverses = spreads / (spreads**2 + (_RIDGE * bandwidth) ** 2)
        corrections = (modes - dusts[nearest]) @ right.T * inverses @ left.T
        return cls(dusts, np.eye(len(dusts))[nearest] + corrections)

    @classmethod
    def identity(cls, modes: Array) -> Combination:
        """For distances to the modes themselves."""
        return cls(modes, np.eye(len(modes)))

    def labels(self, squared: Array) -> Array:
        """Each row's nearest mode, from its squared distance to each dust."""
        apart = squared_distances(self.coefficients @ self.dusts, self.dusts)
        to_modes = squared @ self.coefficients.T - (self.coefficients * apart).sum(axis=1)
        labels: Array = to_modes.argmin(axis=1).astype(np.int32)
        return labels
