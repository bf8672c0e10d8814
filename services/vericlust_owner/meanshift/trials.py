"""Try exact mean-shift on the sample at one bandwidth, and measure how good the clusters are."""

from dataclasses import dataclass

import numpy as np

from vericlust_common.meanshift.geometry import nearest_center, squared_distances
from vericlust_common.protocol.payloads import Array
from vericlust_owner.meanshift.modes import cluster_modes, converged, gaussian
from vericlust_owner.meanshift.prepared_data import PreparedData, pick_dusts

_RESAMPLES = 6
_ALIKE = 0.75


@dataclass(frozen=True)
class BandwidthTrial:
    """The clusters that exact mean-shift finds on the sample at one bandwidth."""

    bandwidth: float
    peaks: int
    """How many modes there were before those without a cluster were dropped."""
    modes: Array
    labels: Array
    silhouettes: Array
    """The mean silhouette of each cluster."""
    silhouette: float


class TrialRunner:
    """Runs trials on one job's sample, and measures their clusters."""

    def __init__(self, data: PreparedData, seed: int) -> None:
        self.data = data
        self._seed = seed
        self._distances = np.sqrt(squared_distances(data.sample, data.sample))

    def trial(self, bandwidth: float) -> BandwidthTrial:
        data = self.data
        peaks = converged(data.dusts, bandwidth, data.sample, data.weights)
        modes = self._clusters(peaks)
        labels = nearest_center(data.sample, modes)
        return BandwidthTrial(
            bandwidth, len(peaks), modes, labels, *self._silhouettes(labels, len(modes))
        )

    def alike(self, trial: BandwidthTrial, other: BandwidthTrial) -> bool:
        """Whether two trials found as many clusters, with much the same members."""
        return (
            len(trial.modes) == len(other.modes)
            and _adjusted_rand(trial.labels, other.labels, self.data.weights) >= _ALIKE
        )

    def stability(self, trial: BandwidthTrial) -> float:
        """Repeat a trial with random weights and new dusts; return the mean adjusted Rand index."""
        data, rng = self.data, np.random.default_rng([self._seed, 1])
        agreements = []
        for _ in range(_RESAMPLES):
            weights = data.weights * rng.gamma(4, 1 / 4, len(data.weights))
            dusts = pick_dusts(data.sample, weights, rng)
            modes = self._clusters(converged(dusts, trial.bandwidth, data.sample, weights))
            labels = nearest_center(data.sample, modes)
            agreements.append(_adjusted_rand(trial.labels, labels, data.weights))
        return float(np.mean(agreements))

    def pull(self, trial: BandwidthTrial) -> float:
        """How far modes lie from their clusters' means, in radii. A wide kernel drags them in."""
        offsets, weights = self.data.sample - trial.modes[trial.labels], self.data.weights
        members = (trial.labels == np.arange(len(trial.modes))[:, None]) * weights
        drift = np.linalg.norm(members @ offsets, axis=1).sum() / weights.sum()
        radius = np.average(np.linalg.norm(offsets, axis=1), weights=weights)
        return float(drift / max(radius, 0.05 * trial.bandwidth))

    def significance(self, trial: BandwidthTrial) -> float:
        """Measure the typical dip in density from a mode to its neighbor, in standard errors."""
        modes, data = trial.modes, self.data
        neighbors = modes[squared_distances(modes, modes).argsort(axis=1)[:, 1]]
        along = np.linspace(0, 1, 9)[:, None, None]
        places = (modes + along * (neighbors - modes)).reshape(-1, modes.shape[1])
        terms = gaussian(trial.bandwidth)(squared_distances(places, data.sample)) * data.weights
        terms = terms.reshape(len(along), len(modes), -1)
        dips = terms[[0, -1], None] - terms[1:-1]
        scores = dips.sum(axis=-1) / np.sqrt(np.square(dips).sum(axis=-1) + 1e-12)
        return float(np.median(scores.min(axis=0).max(axis=0)))

    def _clusters(self, modes: Array) -> Array:
        return cluster_modes(modes, self.data.sample, self.data.least_share, self.data.weights)

    def _silhouettes(self, labels: Array, count: int) -> tuple[Array, float]:
        if count == 1:
            return np.zeros(1), 0.0
        weights, rows = self.data.weights, np.arange(len(labels))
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
