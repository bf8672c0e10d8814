"""A search's result, and the judgement whether the evidence supports one."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from vericlust.studies.search.aiming import NARROWEST, in_steps
from vericlust.studies.search.evidence import Evidence
from vericlust.studies.search.mixture import Mixture, Response
from vericlust.studies.search.readings import Readings
from vericlust.studies.search.refusals import (
    MOST_CLUSTERS,
    RangesTooWide,
    TooFewRows,
    TooManyClusters,
    rounded,
)
from vericlust_common.protocol.payloads import Array
from vericlust_common.study.questions import GRID

RESOLUTION = 3.3 * NARROWEST
"""The narrowest kernel shows no valley between peaks that are closer than about this."""
PLENTY = 12
"""With this many times the rows that a cluster needs, a valley that stays faint is not there."""


@dataclass(frozen=True)
class Modes:
    """The clusters that a search found, largest first. Every figure is noisy and rounded."""

    centers: Array
    """In the ball, in whole steps of 1 / GRID."""
    sizes: tuple[int, ...]
    rows: int
    bandwidth: float
    """That of the narrowest survey, in the ball."""
    caveats: tuple[str, ...]


def conclude(evidence: Evidence, rows: float, needed: int, census: Readings | None) -> Modes:
    """The result, or a refusal. If the evidence is of a sample, `census` is of all `rows`."""
    clusters, mixture = evidence.clusters(), evidence.mixture
    if census is not None:
        needed = round(needed * rows / mixture.weights.sum())
    # Nearly every component is a peak, and not just a ripple, so the mixture ran out of room.
    if len(evidence.peaks) > 1.15 * MOST_CLUSTERS and len(clusters) > MOST_CLUSTERS / 3:
        raise TooManyClusters
    # Clusters too small to tell apart show as a few peaks that each take several components.
    parts = min(len(mixture), 2 * len(evidence.peaks))
    if rows < 0.8 * parts * needed and (parts > len(clusters) or evidence.doubts()):
        raise TooFewRows(rows, 2 * parts * needed)
    if len(clusters) == 1 and evidence.faint_peaks() and rows < PLENTY * needed:
        raise TooFewRows(rows, 2 * PLENTY * needed)
    # Rows that all lie within a few resolutions of each other could hide anything.
    extent = mixture.merged().radius / RESOLUTION
    if (len(clusters) == 1 and extent < 0.8) or (_crowded(evidence) and extent < 1.5):
        raise RangesTooWide
    sizes = _sizes(clusters, census)
    sizes *= rows / sizes.sum()
    order = np.argsort(-sizes)
    centers = Mixture.joined(each.merged() for each in clusters).means
    return Modes(
        centers=in_steps(centers[order]) / GRID,
        sizes=tuple(map(rounded, sizes[order])),
        rows=rounded(rows),
        bandwidth=evidence.finest,
        caveats=tuple(_caveats(evidence, sizes, needed, sampled=census is not None)),
    )


def _sizes(clusters: list[Mixture], census: Readings | None) -> Array:
    sizes = np.array([each.weights.sum() for each in clusters])
    if census is not None:
        sums = np.column_stack([Response(each, census).total.ravel() for each in clusters])
        # A cluster has at least the rows that it has in the sample.
        sizes *= lsq_linear(sums, (census.sums / census.errors).ravel(), bounds=(1, np.inf)).x
    return sizes


def _crowded(evidence: Evidence) -> bool:
    """Whether some peak is too near its parent for a probe to show the valley."""
    return any(math.dist(peak.top, parent.top) < RESOLUTION for peak, parent in evidence.doubts())


def _caveats(evidence: Evidence, sizes: Array, needed: int, sampled: bool) -> Iterator[str]:
    if sampled or len(sizes) == 1 or sizes.min() < 2 * needed:
        cause = "The search saw a sample of the rows, so" if sampled else "Because of the noise,"
        yield (
            f"{cause} a cluster of fewer than about {float(f'{needed:.2g}'):,.0f} rows may have "
            "been missed, or joined to a neighbour."
        )
    if evidence.faint_peaks():
        yield "There are signs of more clusters, too faint to confirm. More rows would settle it."
    # Where clusters are much narrower than any kernel, a close pair of them looks like one.
    narrow = evidence.mixture.radius < 0.7 * NARROWEST
    if narrow or _crowded(evidence) or evidence.mixture.merged().radius < 2 * RESOLUTION:
        yield (
            "Some rows lie so close together, for the width of the ranges, that clusters among "
            "them may have been joined. Narrower ranges would show them."
        )
