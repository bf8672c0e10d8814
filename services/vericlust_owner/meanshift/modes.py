"""Turn dusts and their kernel sums into modes. This divides and compares, which CKKS cannot."""

import numpy as np

from vericlust_common.meanshift.geometry import (
    Weighting,
    kernel_sums,
    nearest_center,
    squared_distances,
)
from vericlust_common.protocol.payloads import Array

# Distances, in bandwidths.
_STILL = 0.04
_SAME_DUST = 0.1
_SAME_MODE = 1.5
_SAME_MODE_IF_MOVING = 2.5

_MINOR = 0.2
_APART = 0.55


def gaussian(bandwidth: float) -> Weighting:
    """The Gaussian kernel, which the polynomial kernel approximates."""
    return lambda squared: np.exp(np.maximum(squared * (-0.5 / bandwidth**2), -60))


def mean_shifts(sums: Array) -> Array:
    """Compute each dust's next step from its kernel sums.

    The kernel's sidelobes can cancel a lone dust's weight, so the divisor has a floor.
    """
    steps: Array = sums[:, :-1] / np.maximum(sums[:, -1:], 0.5)
    return steps


def merged(dusts: Array, sums: Array, bandwidth: float) -> Array:
    """Take one last step, and keep each dust that has no denser one nearby."""
    steps = mean_shifts(sums)
    moving = np.linalg.norm(steps, axis=1) > _STILL * bandwidth
    radii = np.where(moving, _SAME_MODE_IF_MOVING, _SAME_MODE) * bandwidth
    return _densest(dusts + steps, sums[:, -1], radii)


def cluster_modes(
    modes: Array, points: Array, least_share: float, weights: Array | None = None
) -> Array:
    """Keep the modes that stand for clusters, the largest cluster first.

    A mode needs `least_share` of the points. A minor one must also stand apart, or it is only a
    bump on the flank of another. Bumps go one at a time, since two may make up one cluster.
    """
    squared = squared_distances(points, modes)
    while True:
        labels = squared.argmin(axis=1)
        sizes = np.bincount(labels, weights, minlength=len(modes))
        order = np.argsort(-sizes, kind="stable")
        kept = order[: max(1, np.sum(sizes >= 0.999 * least_share * sizes.sum()))]
        if len(kept) == len(modes):
            minor = order[sizes[order] < _MINOR * sizes.max()][::-1]
            bump = next((mode for mode in minor if not _apart(squared[labels == mode])), None)
            if bump is None:
                ordered: Array = modes[order]
                return ordered
            kept = order[order != bump]
        modes, squared = modes[kept], squared[:, kept]


class MeanShiftIteration:
    """The state of a mean-shift run. Call `step` with the sums at `dusts` until it is `done`."""

    def __init__(
        self, dusts: Array, bandwidth: float, *, most_rounds: int = 100, tolerance: float = 0.01
    ) -> None:
        self.dusts = dusts
        self.rounds = 0
        self.done = False
        self._bandwidth = bandwidth
        self._most_rounds = most_rounds
        self._tolerance = tolerance

    def step(self, sums: Array) -> None:
        """Move the dusts and drop those that have met. After the last step they are the modes."""
        steps = mean_shifts(sums)
        self.rounds += 1
        still = np.linalg.norm(steps, axis=1).max() < self._tolerance * self._bandwidth
        self.done = still or self.rounds == self._most_rounds
        if self.done:
            self.dusts = merged(self.dusts, sums, self._bandwidth)
        else:
            radii = np.full(len(steps), _SAME_DUST * self._bandwidth)
            self.dusts = _densest(self.dusts + steps, sums[:, -1], radii)


def converged(dusts: Array, bandwidth: float, points: Array, weights: Array | None = None) -> Array:
    """Run exact mean-shift in plaintext, and return its modes."""
    iteration = MeanShiftIteration(dusts, bandwidth)
    while not iteration.done:
        iteration.step(kernel_sums(gaussian(bandwidth), iteration.dusts, points, weights))
    return iteration.dusts


def disagreement(modes: Array, others: Array, points: Array) -> float:
    """The share of points that two sets of modes label differently; 1 if they do not pair up."""
    partners = nearest_center(modes, others)
    if not len(set(partners)) == len(modes) == len(others):
        return 1.0
    return float(np.mean(partners[nearest_center(points, modes)] != nearest_center(points, others)))


def _densest(dusts: Array, density: Array, radii: Array) -> Array:
    """Drop each dust that has a denser one within its radius."""
    order = np.argsort(-density, kind="stable")
    dusts, radii = dusts[order], radii[order]
    covered = np.tril(squared_distances(dusts, dusts) < radii[:, None] ** 2, -1).any(axis=1)
    kept: Array = dusts[~covered]
    return kept


def _apart(squared: Array) -> bool:
    """Whether most of a cluster's points are much nearer to their mode than to the next."""
    own, other = np.partition(squared, 1, axis=1)[:, :2].T
    return bool(np.mean(own < _APART**2 * other) > 0.5)
