"""Decide which peaks are clusters, by measuring the valleys between them.

A mixture ripples where it imitates a flat or slanted cluster, so its word is not enough. A probe
puts dusts on two peaks and on the line between them. One Gaussian, a uniform box or any other
log-concave density is never lower between two points than at both, at any bandwidth.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from vericlust.studies.search.peaks import SHALLOWEST, Peak
from vericlust.studies.search.readings import Readings, expected_errors
from vericlust_common.protocol.payloads import Array
from vericlust_common.study.questions import GRID

CERTAINTY = 3.3
"""A valley that is measured this many standard errors deep needs no more probes."""
HINT = 1.5
"""A valley that is measured this deep may well be real."""
FALSE_ALARMS = 0.02


def least_depth(components: int) -> float:
    """The depth that shows a valley. It grows with the places at which a fit could suggest one."""
    return min(CERTAINTY, -float(ndtri(FALSE_ALARMS / components)))


def depth(masses: Array, noise: Array | float, columns: int) -> Array:
    """How deep a valley is, in standard errors, from lines for two peaks and the saddle."""
    errors = expected_errors(masses, noise, columns)
    drops = (masses[:2] - masses[2]) / np.hypot(errors[:2], errors[2])
    counted = np.where(masses[2] < SHALLOWEST * masses[:2], drops, drops.clip(max=0))
    return np.asarray(counted.min(axis=0))


def measured_depths(peaks: Sequence[Peak], probes: Sequence[Readings]) -> Array:
    """The depth of the valley between each peak and its parent, or NaN if none was probed."""
    return np.array([_measured(peak, peaks[peak.parent], probes) for peak in peaks])


def _measured(peak: Peak, parent: Peak, probes: Sequence[Readings]) -> float:
    masses, noises = [], []
    for probe in probes:
        if three := _dusts_at(probe, peak, parent):
            masses.append(probe.sums[-1, three])
            noises.append(probe.noises[three])
    if not masses:
        return math.nan
    # The probes' noise averages out. The rows' own unevenness does not, as all see the same rows.
    weights = 1 / np.square(noises).sum(axis=1)
    weights /= weights.sum()
    masses.append(weights @ np.array(masses))
    noises.append(np.sqrt(weights**2 @ np.square(noises)))
    return float(depth(np.transpose(masses), np.transpose(noises), len(peak.top)).max())


def _dusts_at(probe: Readings, peak: Peak, parent: Peak) -> list[int]:
    """The indices of a probe's dusts at both peaks and lowest between, if it has such dusts."""
    dusts = probe.dusts.T
    away = cdist([peak.top, parent.top], dusts)
    start, end = away.argmin(axis=1)
    near = max(probe.bandwidths[0], math.dist(peak.top, parent.top) / 4)
    if start == end or max(away[0, start], away[1, end]) > near:
        return []
    between = _between(dusts, start, end)
    return [start, end, between[probe.sums[-1, between].argmin()]] if len(between) else []


def _between(dusts: Array, start: int, end: int) -> Array:
    """The indices of the dusts on the line between two of them, as nearly as the grid allows."""
    way, apart = dusts[end] - dusts[start], dusts - dusts[start]
    along = apart @ way / (way @ way)
    aside = np.linalg.norm(apart - along[:, None] * way, axis=1)
    return np.flatnonzero((abs(along - 0.5) < 0.48) & (aside <= np.sqrt(len(way)) / GRID))
