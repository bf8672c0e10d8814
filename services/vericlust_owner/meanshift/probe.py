"""What exact mean-shift finds on the sample at one bandwidth, and measures of how good that is."""

from dataclasses import dataclass

import numpy as np

from vericlust_common.meanshift.geometry import nearest_center, squared_distances
from vericlust_common.protocol.payloads import Array
from vericlust_owner.meanshift.modes import converged, gaussian, populous
from vericlust_owner.meanshift.scene import Scene, spread

_TRIALS = 6
_ALIKE = 0.75


@dataclass(frozen=True)
class Rung:
    """One step on a ladder of bandwidths."""

    bandwidth: float
    peaks: int
    """How many modes there were before those without a cluster were dropped."""
    modes: Array
    labels: Array
    silhouettes: Array
    """The mean of each cluster."""
    silhouette: float


class Probe:
    def __init__(self, scene: Scene, seed: int) -> None:
        self.scene = scene
        self._seed = seed
        self._distances = np.sqrt(squared_distances(scene.sample, scene.sample))

    def rung(self, bandwidth: float) -> Rung:
        scene = self.scene
        peaks = converged(scene.dusts, bandwidth, scene.sample, scene.weights)
        modes = self._clusters(peaks)
        labels = nearest_center(scene.sample, modes)
        return Rung(bandwidth, len(peaks), modes, labels, *self._silhouettes(labels, len(modes)))

    def alike(self, rung: Rung, other: Rung) -> bool:
        return (
            len(rung.modes) == len(other.modes)
            and _adjusted_rand(rung.labels, other.labels, self.scene.weights) >= _ALIKE
        )

    def stability(self, rung: Rung) -> float:
        """The mean adjusted Rand index against trials that reweight the sample and dust it anew."""
        scene, rng = self.scene, np.random.default_rng([self._seed, 1])
        agreements = []
        for _ in range(_TRIALS):
            weights = scene.weights * rng.gamma(4, 1 / 4, len(scene.weights))
            dusts = spread(scene.sample, weights, rng)
            modes = self._clusters(converged(dusts, rung.bandwidth, scene.sample, weights))
            labels = nearest_center(scene.sample, modes)
            agreements.append(_adjusted_rand(rung.labels, labels, scene.weights))
        return float(np.mean(agreements))

    def pull(self, rung: Rung) -> float:
        """How far modes lie from their clusters' means, in radii. A wide kernel drags them in."""
        offsets, weights = self.scene.sample - rung.modes[rung.labels], self.scene.weights
        members = (rung.labels == np.arange(len(rung.modes))[:, None]) * weights
        drift = np.linalg.norm(members @ offsets, axis=1).sum() / weights.sum()
        radius = np.average(np.linalg.norm(offsets, axis=1), weights=weights)
        return float(drift / max(radius, 0.05 * rung.bandwidth))

    def significance(self, rung: Rung) -> float:
        """The typical dip in density from a mode to its neighbor, in standard errors."""
        modes, scene = rung.modes, self.scene
        neighbors = modes[squared_distances(modes, modes).argsort(axis=1)[:, 1]]
        along = np.linspace(0, 1, 9)[:, None, None]
        places = (modes + along * (neighbors - modes)).reshape(-1, modes.shape[1])
        params = gaussian(rung.bandwidth)(squared_distances(places, scene.sample)) * scene.weights
        params = params.reshape(len(along), len(modes), -1)
        dips = params[[0, -1], None] - params[1:-1]
        scores = dips.sum(axis=-1) / np.sqrt(np.square(dips).sum(axis=-1) + 1e-12)
        return float(np.median(scores.min(axis=0).max(axis=0)))

    def _clusters(self, modes: Array) -> Array:
        return populous(modes, self.scene.sample, self.scene.least_share, self.scene.weights)

    def _silhouettes(self, labels: Array, count: int) -> tuple[Array, float]:
        if count == 1:
            return np.zeros(1), 0.0
        weights, rows = self.scene.weights, np.arange(len(labels))
        members = (labels[:, None] == np.arange(count)) * weights[:, None]
        sizes = np.maximum(members.sum(axis=0), 1e-9)
        totals = self._distances @ members
        company = sizes[labels] - weights
        own = totals[rows, labels] / np.maximum(company, 1e-9)
        totals[rows, labels] = np.inf
        other = (totals / sizes).min(axis=1)
        scores = (company > 1e-9) * (other - own) / np.maximum(np.maximum(own, other), 1e-12)
        return scores @ members / sizes, float(np.average(scores, weights=weights))


def _adjusted_rand(labels: Array, others: Array, weights: Array) -> float:
    """Hubert and Arabie's index, for the large population that a weighted sample stands for."""
    table = np.zeros((labels.max() + 1, others.max() + 1))
    np.add.at(table, (labels, others), weights / weights.sum())
    both, first, second = (np.square(each).sum() for each in (table, table.sum(1), table.sum(0)))
    room = (first + second) / 2 - first * second
    return float((both - first * second) / room) if room > 1e-12 else 1.0
