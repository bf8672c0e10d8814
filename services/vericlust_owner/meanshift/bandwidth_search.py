"""Choose a bandwidth: try ever narrower ones, and see which clustering lasts across them."""

import itertools
from collections.abc import Callable, Iterator
from functools import cached_property

import msgspec
import numpy as np

from vericlust_common.errors import InputError, Parts
from vericlust_common.meanshift.geometry import squared_distances
from vericlust_common.protocol.payloads import Array
from vericlust_owner.meanshift.prepared_data import MOST_CLUSTERS, MOST_DUSTS
from vericlust_owner.meanshift.refusals import (
    LEAST_BANDWIDTH,
    NoStableAnswerError,
    limit_passed,
    refusal,
)
from vericlust_owner.meanshift.trials import BandwidthTrial, TrialRunner

_WIDEST = 0.6
_RATIO = 1.15
_LISTED = 5
_STABLE = 0.85
_STABLE_IF_HINTED = 0.75
_SIGNIFICANT = 2.0
_LONG_PLATEAU = 7
_DISTINCT = 0.45
_PULL = 0.05
_CLEAR = 0.5
_SCATTERED = MOST_CLUSTERS / MOST_DUSTS


class Candidate(msgspec.Struct, frozen=True, kw_only=True):
    """One way to cluster the rows."""

    clusters: int
    bandwidth: float
    """In the rows' units."""
    silhouette: float
    stability: float
    """How well runs with other seeds agree with it, from 0 to 1."""
    stable: bool
    doubt: str = ""
    """Why it is not stable."""


class Plateau:
    """Neighboring bandwidths, widest first, that all give the same clusters."""

    def __init__(
        self,
        runner: TrialRunner,
        trials: list[BandwidthTrial],
        typical: BandwidthTrial | None = None,
    ) -> None:
        self._runner = runner
        self.trials = trials
        self.typical = typical or trials[len(trials) // 2]
        self.clusters = len(self.typical.modes)
        self.silhouette = max(trial.silhouette for trial in trials)

    @property
    def bandwidths(self) -> list[float]:
        """The plateau's good bandwidths in the rows' units, best first.

        The widest is left out, since clusters are about to merge there.
        """
        inner = self.trials[1:] if len(self.trials) > 2 else self.trials
        ranked = sorted(inner, key=lambda trial: -round(trial.silhouette, 4))
        good = [trial for trial in ranked if trial.silhouette >= ranked[0].silhouette - 0.002]
        pulls = [self._runner.pull(trial) for trial in good]
        good = [
            trial for trial, pull in zip(good, pulls, strict=True) if pull <= min(pulls) + _PULL
        ]
        return [_short(trial.bandwidth * self._runner.data.transform.unit) for trial in good]

    @cached_property
    def stability(self) -> float:
        return self._runner.stability(self.typical)

    @property
    def stable(self) -> bool:
        return self.clusters > 1 and not self.doubt

    @cached_property
    def doubt(self) -> str:
        """Why these clusters may be arbitrary, or nothing."""
        if self.clusters == 1:
            return ""
        if len(self.trials) == 1:
            return "only at this bandwidth"
        if self.stability < _STABLE:
            return "other seeds disagree"
        # On a line or a plane, even noise has modes that survive other seeds. They are shallow.
        deep = (
            self.typical.modes.shape[1] > 2
            or len(self.trials) >= _LONG_PLATEAU
            or max(map(self._runner.significance, self.trials)) >= _SIGNIFICANT
        )
        return "" if deep else "noise would look the same"

    @property
    def scattered(self) -> bool:
        """Whether so few dusts meet that other dusts would find other modes."""
        peaks, dusts = self.typical.peaks, len(self._runner.data.dusts)
        return peaks > _SCATTERED * (dusts if peaks > self.clusters else MOST_DUSTS)

    def candidate(self, bandwidth: float | None = None) -> Candidate:
        return Candidate(
            clusters=self.clusters,
            bandwidth=bandwidth or self.bandwidths[0],
            silhouette=round(self.silhouette, 3),
            stability=round(self.stability, 3),
            stable=not self.doubt,
            doubt=self.doubt,
        )


def search_bandwidths(
    runner: TrialRunner, hint: int | None, options_for: Callable[[Candidate], Parts]
) -> list[Plateau]:
    """Return the best plateau, followed by other candidates that are worth showing.

    Raises InputError if the clusters are past a limit, and else NoStableAnswerError, which lists
    the candidates that `options_for` has a way to go ahead with.
    """
    if hint is not None and hint > MOST_CLUSTERS:
        problem = f"{hint:,} clusters are past encrypted mean-shift's limit of {MOST_CLUSTERS}"
        raise InputError(*refusal(problem, clusters=hint))
    plateaus = _plateaus(runner, _RATIO)
    if hint is None:
        varied = len(runner.data.dusts) > 1
        chosen = _finest_stable(plateaus, _grain(runner.data.sample)) if varied else plateaus[0]
        # Among very many clusters, chance makes a few broad hills that pass for stable ones.
        if (chosen is None or chosen.silhouette < _CLEAR) and (limit := limit_passed(runner.data)):
            raise InputError(*refusal(limit.problem, clusters=limit.clusters))
        problem = (
            f"the search, which covers up to {MOST_CLUSTERS} clusters, found none that hold up "
            "across bandwidths and seeds"
        )
    else:
        if all(each.clusters != hint for each in plateaus):
            plateaus = _plateaus(runner, _RATIO ** (1 / 3))
        chosen = _longest_by_count(plateaus).get(hint)
        if chosen and hint > 1 and chosen.stability < _STABLE_IF_HINTED:
            chosen = None
        problem = f"the search found no bandwidth whose {hint} clusters hold up across seeds"
        if chosen is None and (limit := limit_passed(runner.data)):
            problem += f"; {limit.problem}"
    ranked = sorted(
        (each for each in _longest_by_count(plateaus).values() if each.clusters > 1),
        key=lambda each: (each.clusters != hint, -len(each.trials)),
    )
    if chosen is None:
        raise NoStableAnswerError(*refusal(problem, _offers(ranked[:_LISTED], options_for), hint))
    return [chosen, *(each for each in ranked if each.clusters != chosen.clusters)][:_LISTED]


def plateau_at(runner: TrialRunner, bandwidth: float) -> Plateau:
    """Find the plateau around a given bandwidth, looking a few steps to each side."""
    given = runner.trial(bandwidth)

    def onward(ratio: float) -> list[BandwidthTrial]:
        trials = (runner.trial(bandwidth * ratio**power) for power in range(1, _LONG_PLATEAU))
        return list(itertools.takewhile(lambda trial: runner.alike(trial, given), trials))

    return Plateau(runner, [*onward(_RATIO)[::-1], given, *onward(1 / _RATIO)], given)


def _finest_stable(plateaus: list[Plateau], grain: float) -> Plateau | None:
    """Pick the stable plateau with the best silhouette, or a finer one with distinct clusters."""
    ranked = sorted(plateaus, key=lambda each: -each.silhouette)
    # Below the grain of rounded data, every distinct value is a perfect cluster.
    coarse = [each for each in ranked if each.trials[0].bandwidth > grain / 2]
    best = next((each for each in coarse + ranked if each.stable), None)
    if best is None:
        return None
    for each in sorted(coarse, key=lambda each: -each.clusters):
        lasting = len(each.trials) >= (3 if each.silhouette >= 0.9 * best.silhouette else 5)
        distinct = each.typical.silhouettes.min() >= _DISTINCT
        if each.clusters > best.clusters and lasting and distinct and each.stable:
            return each
    return best


def _plateaus(runner: TrialRunner, ratio: float) -> list[Plateau]:
    runs: list[list[BandwidthTrial]] = []
    for trial in _descending_trials(runner, ratio):
        if runs and runner.alike(runs[-1][-1], trial):
            runs[-1].append(trial)
        else:
            runs.append([trial])
    return [Plateau(runner, run) for run in runs]


def _descending_trials(runner: TrialRunner, ratio: float) -> Iterator[BandwidthTrial]:
    unit = runner.data.transform.unit
    for power in itertools.count():
        trial = runner.trial(_short(unit * _WIDEST / ratio**power) / unit)
        if trial.bandwidth < LEAST_BANDWIDTH or trial.peaks > MOST_CLUSTERS:
            return
        yield trial


def _longest_by_count(plateaus: list[Plateau]) -> dict[int, Plateau]:
    return {each.clusters: each for each in sorted(plateaus, key=lambda each: len(each.trials))}


def _offers(plateaus: list[Plateau], options_for: Callable[[Candidate], Parts]) -> list[Parts]:
    candidates = sorted((each.candidate() for each in plateaus), key=lambda each: each.clusters)
    return [
        (
            f"{each.clusters} clusters "
            f"(stability {each.stability:.2f}, silhouette {each.silhouette:.2f}): ",
            *options,
        )
        for each in candidates
        if (options := options_for(each))
    ]


def _grain(sample: Array) -> float:
    """The spacing of the grid that the points lie on, or 0."""
    distinct = np.unique(sample, axis=0)
    if not 5 < len(distinct) <= len(sample) / 2:
        return 0.0
    gaps = np.sqrt(np.partition(squared_distances(distinct, distinct), 1, axis=1)[:, 1])
    return float(gaps.min()) if np.median(gaps) < 1.01 * gaps.min() else 0.0


def _short(value: float) -> float:
    """Round to three digits, so that a bandwidth as printed is the bandwidth as used."""
    return float(f"{value:.3g}")
