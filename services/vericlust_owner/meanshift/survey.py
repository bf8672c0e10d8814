"""Choose a bandwidth: go down a ladder of them, and see which clustering lasts."""

import itertools
from collections.abc import Callable, Iterator
from functools import cached_property

import msgspec
import numpy as np

from vericlust_common.errors import InputError
from vericlust_common.meanshift.geometry import squared_distances
from vericlust_common.meanshift.kernel import DEPTHS, narrowest
from vericlust_common.protocol.payloads import Array
from vericlust_owner.meanshift.probe import Probe, Rung
from vericlust_owner.meanshift.scene import MOST_DUSTS

_WIDEST = 0.6
_RATIO = 1.15
_LISTED = 5
_STABLE = 0.85
_STABLE_IF_HINTED = 0.75
_SIGNIFICANT = 2.0
_LONG_PLATEAU = 7
_DISTINCT = 0.45
_PULL = 0.05
_SCATTERED = 5 / 8


class NoStableAnswerError(InputError):
    """The message lists the candidates, each with the option that goes ahead with it."""


class Candidate(msgspec.Struct, frozen=True, kw_only=True):
    """One way to cluster the rows."""

    clusters: int
    bandwidth: float
    """In the rows' units."""
    silhouette: float
    stability: float
    """How well trials with other seeds agree with it, from 0 to 1."""
    stable: bool
    doubt: str = ""
    """Why it is not stable."""


class Plateau:
    """Neighboring bandwidths, widest first, that all give the same clusters."""

    def __init__(self, probe: Probe, rungs: list[Rung], typical: Rung | None = None) -> None:
        self._probe = probe
        self.rungs = rungs
        self.typical = typical or rungs[len(rungs) // 2]
        self.clusters = len(self.typical.modes)
        self.silhouette = max(rung.silhouette for rung in rungs)

    @property
    def bandwidths(self) -> list[float]:
        """The good ones in the rows' units, best first. Clusters are about to merge at the edge."""
        inner = self.rungs[1:] if len(self.rungs) > 2 else self.rungs
        ranked = sorted(inner, key=lambda rung: -round(rung.silhouette, 4))
        good = [rung for rung in ranked if rung.silhouette >= ranked[0].silhouette - 0.002]
        pulls = [self._probe.pull(rung) for rung in good]
        good = [rung for rung, pull in zip(good, pulls, strict=True) if pull <= min(pulls) + _PULL]
        return [_short(rung.bandwidth * self._probe.scene.frame.unit) for rung in good]

    @cached_property
    def stability(self) -> float:
        return self._probe.stability(self.typical)

    @property
    def stable(self) -> bool:
        return self.clusters > 1 and not self.doubt

    @cached_property
    def doubt(self) -> str:
        """Why these clusters may be arbitrary, or nothing."""
        if self.clusters == 1:
            return ""
        if len(self.rungs) == 1:
            return "only at this bandwidth"
        if self.stability < _STABLE:
            return "other seeds disagree"
        # On a line or a plane, even noise has modes that survive the trials. They are shallow.
        deep = (
            self.typical.modes.shape[1] > 2
            or len(self.rungs) >= _LONG_PLATEAU
            or max(map(self._probe.significance, self.rungs)) >= _SIGNIFICANT
        )
        return "" if deep else "noise would look the same"

    @property
    def scattered(self) -> bool:
        """Whether so few dusts meet that other dusts would find other modes."""
        peaks, dusts = self.typical.peaks, len(self._probe.scene.dusts)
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


def survey(
    probe: Probe, hint: int | None, options_for: Callable[[Candidate], str]
) -> list[Plateau]:
    """The answer, then other candidates worth showing.

    Raises NoStableAnswerError, which lists each candidate with the options that go ahead with it.
    """
    plateaus = _plateaus(probe, _RATIO)
    if hint is None:
        varied = len(probe.scene.dusts) > 1
        chosen = _finest_stable(plateaus, _grain(probe.scene.sample)) if varied else plateaus[0]
        problem = "the rows have no clusters that hold up across bandwidths and seeds"
    else:
        if all(each.clusters != hint for each in plateaus):
            plateaus = _plateaus(probe, _RATIO ** (1 / 3))
        chosen = _longest_by_count(plateaus).get(hint)
        if chosen and hint > 1 and chosen.stability < _STABLE_IF_HINTED:
            chosen = None
        problem = f"no bandwidth gives {hint} clusters that hold up across seeds"
    ranked = sorted(
        _longest_by_count(plateaus).values(),
        key=lambda each: (each.clusters != hint, -len(each.rungs)),
    )
    if chosen is None:
        listed = sorted(ranked[:_LISTED], key=lambda each: each.clusters)
        raise NoStableAnswerError(
            _refusal(problem, [each.candidate() for each in listed], options_for)
        )
    return [chosen, *(each for each in ranked if each.clusters not in (1, chosen.clusters))][
        :_LISTED
    ]


def plateau_at(probe: Probe, bandwidth: float) -> Plateau:
    """The plateau around a bandwidth that the user gave, as far as it matters."""
    given = probe.rung(bandwidth)

    def onward(ratio: float) -> list[Rung]:
        rungs = (probe.rung(bandwidth * ratio**power) for power in range(1, _LONG_PLATEAU))
        return list(itertools.takewhile(lambda rung: probe.alike(rung, given), rungs))

    return Plateau(probe, [*onward(_RATIO)[::-1], given, *onward(1 / _RATIO)], given)


def _finest_stable(plateaus: list[Plateau], grain: float) -> Plateau | None:
    """The best silhouette, unless a finer answer lasts and its every cluster is distinct."""
    ranked = sorted(plateaus, key=lambda each: -each.silhouette)
    # Below the grain of rounded data, every distinct value is a perfect cluster.
    coarse = [each for each in ranked if each.rungs[0].bandwidth > grain / 2]
    best = next((each for each in coarse + ranked if each.stable), None)
    if best is None:
        return None
    for each in sorted(coarse, key=lambda each: -each.clusters):
        lasting = len(each.rungs) >= (3 if each.silhouette >= 0.9 * best.silhouette else 5)
        distinct = each.typical.silhouettes.min() >= _DISTINCT
        if each.clusters > best.clusters and lasting and distinct and each.stable:
            return each
    return best


def _plateaus(probe: Probe, ratio: float) -> list[Plateau]:
    runs: list[list[Rung]] = []
    for rung in _ladder(probe, ratio):
        if runs and probe.alike(runs[-1][-1], rung):
            runs[-1].append(rung)
        else:
            runs.append([rung])
    return [Plateau(probe, run) for run in runs]


def _ladder(probe: Probe, ratio: float) -> Iterator[Rung]:
    least, unit = narrowest("chebyshev", DEPTHS[-1]), probe.scene.frame.unit
    for power in itertools.count():
        rung = probe.rung(_short(unit * _WIDEST / ratio**power) / unit)
        if rung.bandwidth < least or rung.peaks > _SCATTERED * MOST_DUSTS:
            return
        yield rung


def _longest_by_count(plateaus: list[Plateau]) -> dict[int, Plateau]:
    return {each.clusters: each for each in sorted(plateaus, key=lambda each: len(each.rungs))}


def _refusal(
    problem: str, candidates: list[Candidate], options_for: Callable[[Candidate], str]
) -> str:
    lines = [
        f"  {each.clusters} cluster{'s' * (each.clusters > 1)} "
        f"(stability {each.stability:.2f}, silhouette {each.silhouette:.2f}): "
        f"{options_for(each)}"
        for each in candidates
    ]
    return "\n".join([f"{problem}, so nothing was encrypted. To go ahead anyway:", *lines])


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
