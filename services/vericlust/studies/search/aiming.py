"""Choose the dusts and the bandwidth of the next question from the mixture so far."""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial.distance import cdist

from vericlust.studies.search import peaks
from vericlust.studies.search.mixture import Mixture
from vericlust_common.protocol.payloads import Array
from vericlust_common.study.questions import GROUP

NARROWEST = 0.0135
"""Narrower kernels have sidelobes, which a mixture's response leaves out."""
NARROWING = 0.68
SIGNAL = 10
"""The kernel stays so wide that a typical dust's mass is this many times the noise."""


def survey(
    mixture: Mixture, count: int, last: float, noise: float, rng: np.random.Generator
) -> tuple[Array, float]:
    """Dusts spread over the rows, and a bandwidth below the last while that can show more."""
    dusts = _spread(mixture.sample(6 * count, rng), count, rng)
    radius = math.sqrt(mixture.typical_variances.sum())
    bandwidth = max(min(NARROWING * last, radius), 0.35 * radius, NARROWEST)
    while bandwidth < 2 * radius:
        if np.median(mixture.masses(dusts, bandwidth).sum(axis=1)) > SIGNAL * noise:
            break
        bandwidth *= 1.1
    return dusts, bandwidth


def probe(
    mixture: Mixture, most: int, last: float, noise: float, rng: np.random.Generator
) -> tuple[Array, float]:
    """Dusts on the peaks and in the valleys, and the bandwidth that best tells them apart."""
    found = peaks.valleys(mixture, last / 2)
    tops, bottoms = peaks.drops(mixture, found, last / 2)
    found = [
        found[each] for each in np.argsort(-bottoms / tops) if bottoms[each] < 0.9 * tops[each]
    ]
    if not found:
        return survey(mixture, most, last, noise, rng)

    def clarity(bandwidth: float) -> float:
        tops, bottoms = peaks.drops(mixture, found, bandwidth)
        depths = (peaks.SHALLOWEST * tops - bottoms).clip(0) / np.sqrt(noise**2 + tops / 4)
        return float(-np.exp(-depths / 4).sum())

    bandwidth = max((last * np.geomspace(1.5, 0.4, 12)).clip(NARROWEST), key=clarity)
    summits = peaks.summits(mixture, last / 2)
    highest = summits[mixture.masses(summits, last / 2).sum(axis=1).argmax()]
    wanted = [highest, *(each.peak for each in found), *(each.saddle for each in found)][:most]
    spare = _spread(mixture.sample(6 * GROUP, rng), GROUP, rng)[: -len(wanted) % GROUP]
    return np.vstack([wanted, spare]), bandwidth


def census(clusters: list[Mixture], count: int) -> tuple[Array, float]:
    """A dust on each cluster, and a bandwidth that takes in most of a typical one."""
    whole = Mixture(np.vstack([each.merged().table for each in clusters]))
    radius = math.sqrt(whole.typical_variances.sum())
    return np.resize(whole.means, (count, whole.columns)), max(radius, NARROWEST)


def _spread(points: Array, count: int, rng: np.random.Generator) -> Array:
    """The means of `count` compact groups of the points, seeded as in k-means++."""
    seeds, distances = [], np.ones(len(points))
    for _ in range(count):
        seeds.append(points[rng.choice(len(points), p=distances / distances.sum())])
        distances = np.minimum(distances, np.square(points - seeds[-1]).sum(axis=1))
    members = cdist(seeds, points).argmin(axis=0) == np.arange(count)[:, None]
    means: Array = members @ points / members.sum(axis=1, keepdims=True)
    return means
