"""The peaks of a mixture's density, and which of them the evidence shows to be clusters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from vericlust.studies.search.fitting import Fit
from vericlust.studies.search.mixture import Mixture
from vericlust_common.protocol.payloads import Array

SHALLOWEST = 0.75
"""A valley between clusters is at most this part of the lower peak's height."""
CERTAINTY = 3.5
"""A valley between clusters is at least this many standard errors deep."""


@dataclass(frozen=True)
class Valley:
    """The highest way from one component's peak to a higher peak, and its lowest point."""

    component: int
    neighbour: int
    """A component on the far side."""
    peak: Array
    saddle: Array


def summits(mixture: Mixture, bandwidth: float) -> Array:
    """Where mean-shift takes each component's mean."""
    points, precisions = mixture.means, 1 / (mixture.variances + bandwidth**2)
    for _ in range(40):
        masses = mixture.masses(points, bandwidth)
        points = masses @ (mixture.means * precisions) / (masses @ precisions)
    return points


def valleys(mixture: Mixture, bandwidth: float) -> list[Valley]:
    """A valley for each component but the highest. Those that share a peak get a flat one."""
    peaks, count = summits(mixture, bandwidth), len(mixture)
    heights = mixture.masses(peaks, bandwidth).sum(axis=1)
    first, second = np.triu_indices(count, 1)
    along = np.linspace(0, 1, 17)[:, None]
    ways = peaks[first, None] * (1 - along) + peaks[second, None] * along
    levels = mixture.masses(ways.reshape(-1, mixture.columns), bandwidth).sum(axis=1)
    levels = levels.reshape(len(ways), len(along))
    highest, found = np.arange(count), []
    for way in np.argsort(-levels.min(axis=1)):
        low, high = sorted((first[way], second[way]), key=lambda end: heights[highest[end]])
        if (top := highest[low]) != highest[high]:
            found.append(Valley(top, high, peaks[top], ways[way, levels[way].argmin()]))
            highest[highest == top] = highest[high]
    return found


def drops(mixture: Mixture, found: list[Valley], bandwidth: float) -> tuple[Array, Array]:
    """The mass at each valley's peak, and at its saddle."""
    points = np.array([(each.peak, each.saddle) for each in found]).reshape(-1, mixture.columns)
    masses = mixture.masses(points, bandwidth).sum(axis=1)
    return masses[::2], masses[1::2]


def clusters(fit: Fit, finest: float) -> list[Mixture]:
    """Each cluster's components, at whichever bandwidth near the finest asked parts the most."""
    labels = max((_labels(fit, finest * factor) for factor in (2, 1.4, 1, 0.7)), key=np.max)
    return [Mixture(fit.mixture.table[labels == each]) for each in range(labels.max() + 1)]


def _labels(fit: Fit, bandwidth: float) -> Array:
    """Each component's cluster, numbered from 0."""
    mixture = fit.mixture
    found, labels = valleys(mixture, bandwidth), np.arange(len(mixture))
    for valley, top, bottom in zip(found, *drops(mixture, found, bandwidth), strict=True):
        slope = _slope(mixture, valley.peak, bandwidth) - _slope(mixture, valley.saddle, bandwidth)
        error = np.linalg.norm(fit.whitener @ slope)
        if bottom > SHALLOWEST * top or top - bottom < CERTAINTY * error:
            labels[labels == labels[valley.component]] = labels[valley.neighbour]
    return np.unique(labels, return_inverse=True)[1]


def _slope(mixture: Mixture, point: Array, bandwidth: float) -> Array:
    """The derivative of the mass at a point by each entry of the mixture."""
    spread, apart = mixture.variances + bandwidth**2, point - mixture.means
    by_variance = mixture.variances / spread * (apart**2 / spread - 1) / 2
    relative = np.column_stack([1 / mixture.weights, apart / spread, by_variance])
    slope: Array = (relative * mixture.masses(point[None], bandwidth).T).ravel()
    return slope
