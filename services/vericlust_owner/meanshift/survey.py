"""Choose a bandwidth: run exact mean-shift on the sample at many, and see which answer lasts."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from vericlust_common.errors import InputError
from vericlust_common.meanshift.geometry import nearest_center, squared_distances
from vericlust_common.meanshift.kernel import DEPTHS, narrowest
from vericlust_common.parcels import Array
from vericlust_owner.meanshift.modes import converged, gaussian, populous
from vericlust_owner.meanshift.scene import MOST_DUSTS, Scene, spread

MOST_PEAKS = MOST_DUSTS * 5 // 8
"""Beyond this few dusts meet, so other dusts would find other modes."""

_WIDEST = 0.6
_RATIO = 1.15
_TRIALS = 6
_LISTED = 5
_STABLE = 0.85
_STABLE_IF_HINTED = 0.75
_SIGNIFICANT = 2.0
_PULL = 0.05


class NoStableAnswerError(InputError):
    """The message lists the candidates, each with the option that goes ahead with it."""


class Candidate(msgspec.Struct, frozen=True, kw_only=True):
    """One way to cluster the rows."""

    clusters: int
    bandwidth: float
    """In the rows' units."""
    silhouette: float
    stability: float
    """Mean adjusted Rand index against trials with other seeds, which reweight the sample."""
    stable: bool


@dataclass(frozen=True)
class _Rung:
    bandwidth: float
    peaks: int
    """How many modes there were before those without a cluster were dropped."""
    modes: Array
    labels: Array
    silhouettes: Array
    """The mean of each cluster."""
    silhouette: float


class Plateau:
    """Neighboring bandwidths, widest first, that all give the same clusters."""

    def __init__(self, survey: Survey, rungs: list[_Rung]) -> None:
        self._survey = survey
        self.rungs = rungs
        self.middle = rungs[len(rungs) // 2]
        self.clusters = len(self.middle.modes)
        self.silhouette = max(rung.silhouette for rung in rungs)

    @property
    def bandwidths(self) -> list[float]:
        """The good ones in the rows' units, best first. Clusters are about to merge at the edge."""
        inner = self.rungs[1:] if len(self.rungs) > 2 else self.rungs
        ranked = sorted(inner, key=lambda rung: -round(rung.silhouette, 4))
        good = [rung for rung in ranked if rung.silhouette >= ranked[0].silhouette - 0.002]
        pulls = [self._survey.pull(rung) for rung in good]
        good = [rung for rung, pull in zip(good, pulls, strict=True) if pull <= min(pulls) + _PULL]
        return [_short(rung.bandwidth * self._survey.scene.frame.unit) for rung in good]

    @cached_property
    def stability(self) -> float:
        return self._survey.stability(self.middle)

    @cached_property
    def stable(self) -> bool:
        if self.clusters == 1 or len(self.rungs) == 1 or self.stability < _STABLE:
            return False
        # On a line or a plane, even noise has modes that survive the trials. They are shallow.
        return (
            self.middle.modes.shape[1] > 2
            or len(self.rungs) >= 7
            or max(map(self._survey.significance, self.rungs)) >= _SIGNIFICANT
        )

    def candidate(self, bandwidth: float | None = None) -> Candidate:
        return Candidate(
            clusters=self.clusters,
            bandwidth=bandwidth or self.bandwidths[0],
            silhouette=round(self.silhouette, 3),
            stability=round(self.stability, 3),
            stable=self.stable,
        )


class Survey:
    def __init__(self, scene: Scene, seed: int) -> None:
        self.scene = scene
        self._seed = seed
        self._distances = np.sqrt(squared_distances(scene.sample, scene.sample))

    def choose(self, hint: int | None) -> list[Plateau]:
        """The answer, then other candidates worth showing. Raises NoStableAnswerError."""
        plateaus = self._plateaus(_RATIO)
        if hint is None:
            varied = self._distances.any()
            chosen = self._finest_stable(plateaus) if varied else plateaus[0]
            problem = "the rows have no clusters that hold up across bandwidths and seeds"
        else:
            if all(each.clusters != hint for each in plateaus):
                plateaus = self._plateaus(_RATIO ** (1 / 3))
            matching = [each for each in plateaus if each.clusters == hint]
            chosen = max(matching, key=lambda each: len(each.rungs), default=None)
            if chosen and hint > 1 and chosen.stability < _STABLE_IF_HINTED:
                chosen = None
            problem = f"no bandwidth gives {hint} clusters that hold up across seeds"
        ranked = sorted(
            plateaus, key=lambda each: (each is not chosen, each.clusters != hint, -len(each.rungs))
        )
        if chosen is None:
            listed = sorted(ranked[:_LISTED], key=lambda each: each.clusters)
            raise NoStableAnswerError(_refusal(problem, [each.candidate() for each in listed]))
        return ranked[:_LISTED]

    def at(self, bandwidth: float) -> Plateau:
        """What a bandwidth of the user's gives, together with the next ones either side."""
        rungs = [self._rung(bandwidth * _RATIO**power) for power in (1, 0, -1)]
        return Plateau(self, [rung for rung in rungs if self._alike(rung, rungs[1])])

    def stability(self, rung: _Rung) -> float:
        scene, rng = self.scene, np.random.default_rng([self._seed, 1])
        agreements = []
        for _ in range(_TRIALS):
            weights = scene.weights * rng.gamma(4, 1 / 4, len(scene.weights))
            dusts = spread(scene.sample, weights, rng)
            modes = self._clusters(converged(dusts, rung.bandwidth, scene.sample, weights))
            labels = nearest_center(scene.sample, modes)
            agreements.append(_adjusted_rand(rung.labels, labels, scene.weights))
        return float(np.mean(agreements))

    def pull(self, rung: _Rung) -> float:
        """How far modes lie from their clusters' means, in radii. A wide kernel drags them in."""
        offsets, weights = self.scene.sample - rung.modes[rung.labels], self.scene.weights
        members = (rung.labels == np.arange(len(rung.modes))[:, None]) * weights
        drift = np.linalg.norm(members @ offsets, axis=1).sum() / weights.sum()
        radius = np.average(np.linalg.norm(offsets, axis=1), weights=weights)
        return float(drift / max(radius, 0.05 * rung.bandwidth))

    def significance(self, rung: _Rung) -> float:
        """The typical dip in density from a mode to its neighbor, in standard errors."""
        modes, scene = rung.modes, self.scene
        neighbors = modes[squared_distances(modes, modes).argsort(axis=1)[:, 1]]
        along = np.linspace(0, 1, 9)[:, None, None]
        places = (modes + along * (neighbors - modes)).reshape(-1, modes.shape[1])
        terms = gaussian(rung.bandwidth)(squared_distances(places, scene.sample)) * scene.weights
        terms = terms.reshape(len(along), len(modes), -1)
        dips = terms[[0, -1], None] - terms[1:-1]
        scores = dips.sum(axis=-1) / np.sqrt(np.square(dips).sum(axis=-1) + 1e-12)
        return float(np.median(scores.min(axis=0).max(axis=0)))

    def _finest_stable(self, plateaus: list[Plateau]) -> Plateau | None:
        """The best silhouette, unless a finer answer lasts and its every cluster is distinct."""
        ranked = sorted(plateaus, key=lambda each: -each.silhouette)
        # Below the grain of rounded data, every distinct value is a perfect cluster.
        grain = _grain(self.scene.sample)
        coarse = [each for each in ranked if each.rungs[0].bandwidth > grain / 2]
        best = next((each for each in coarse + ranked if each.stable), None)
        if best is None:
            return None
        for each in sorted(coarse, key=lambda each: -each.clusters):
            lasting = len(each.rungs) >= (3 if each.silhouette >= 0.9 * best.silhouette else 5)
            distinct = each.middle.silhouettes.min() >= 0.45
            if each.clusters > best.clusters and lasting and distinct and each.stable:
                return each
        return best

    def _plateaus(self, ratio: float) -> list[Plateau]:
        runs: list[list[_Rung]] = []
        for rung in self._ladder(ratio):
            if runs and self._alike(runs[-1][-1], rung):
                runs[-1].append(rung)
            else:
                runs.append([rung])
        return [Plateau(self, run) for run in runs]

    def _ladder(self, ratio: float) -> Iterator[_Rung]:
        for power in itertools.count():
            rung = self._rung(_WIDEST / ratio**power)
            too_deep = rung.bandwidth < 1.01 * narrowest("chebyshev", DEPTHS[-1])
            if too_deep or rung.peaks > MOST_PEAKS:
                return
            yield rung

    def _rung(self, bandwidth: float) -> _Rung:
        scene = self.scene
        peaks = converged(scene.dusts, bandwidth, scene.sample, scene.weights)
        modes = self._clusters(peaks)
        labels = nearest_center(scene.sample, modes)
        return _Rung(bandwidth, len(peaks), modes, labels, *self._silhouettes(labels, len(modes)))

    def _clusters(self, modes: Array) -> Array:
        return populous(modes, self.scene.sample, self.scene.least_share, self.scene.weights)

    def _alike(self, rung: _Rung, other: _Rung) -> bool:
        return (
            len(rung.modes) == len(other.modes)
            and _adjusted_rand(rung.labels, other.labels, self.scene.weights) >= 0.75
        )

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


def _refusal(problem: str, candidates: list[Candidate]) -> str:
    lines = [
        f"  {each.clusters} cluster{'s' * (each.clusters > 1)} "
        f"(stability {each.stability:.2f}, silhouette {each.silhouette:.2f}): "
        f"--bandwidth {each.bandwidth:g}"
        for each in candidates
    ]
    return "\n".join([f"{problem}, so nothing was encrypted. To go ahead anyway:", *lines])


def _adjusted_rand(labels: Array, others: Array, weights: Array) -> float:
    """Hubert and Arabie's index, for the large population that a weighted sample stands for."""
    table = np.zeros((labels.max() + 1, others.max() + 1))
    np.add.at(table, (labels, others), weights / weights.sum())
    both, first, second = (np.square(each).sum() for each in (table, table.sum(1), table.sum(0)))
    room = (first + second) / 2 - first * second
    return float((both - first * second) / room) if room > 1e-12 else 1.0


def _grain(sample: Array) -> float:
    """The spacing of the grid that the points lie on, or 0."""
    distinct = np.unique(sample, axis=0)
    if not 5 < len(distinct) <= len(sample) / 2:
        return 0.0
    gaps = np.sqrt(np.partition(squared_distances(distinct, distinct), 1, axis=1)[:, 1])
    return float(gaps.min()) if np.median(gaps) < 1.01 * gaps.min() else 0.0


def _short(value: float) -> float:
    """Three digits, so that a bandwidth as printed is the bandwidth as used."""
    return float(f"{value:.3g}")
