"""Group a mixture's components by the peaks of its density. Each group may be a cluster."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from vericlust.studies.search.mixture import Mixture
from vericlust_common.protocol.payloads import Array

SHALLOWEST = 0.85
"""A valley between clusters is at most this part of the lower peak's height."""


@dataclass(frozen=True)
class Peak:
    """Some components, and the highest point of their density."""

    components: Mixture
    top: Array
    parent: int
    """The index of the larger peak that is least parted from it. The largest has its own."""


def find_peaks(mixture: Mixture, bandwidth: float) -> list[Peak]:
    """The peaks of the density at this bandwidth, with the most rows first."""
    groups = sorted(_groups(mixture, bandwidth), key=lambda group: -group.weights.sum())
    # A wider kernel smooths a group's ripples, so its top stays put from one fit to the next.
    tops = np.array([_top(group, 2 * bandwidth) for group in groups])
    levels, _ = saddles(mixture, tops[:, None], tops, bandwidth)
    parents = [0, *(int(levels[index, :index].argmax()) for index in range(1, len(groups)))]
    return list(map(Peak, groups, tops, parents))


def saddles(mixture: Mixture, starts: Array, ends: Array, bandwidth: float) -> tuple[Array, Array]:
    """The least height on the line from each start to each end, and where it is."""
    along = np.linspace(0, 1, 17)[1:-1, None]
    lines = starts[..., None, :] * (1 - along) + ends[..., None, :] * along
    heights = mixture.heights(lines, bandwidth)
    return heights.min(axis=-1), starts + along[heights.argmin(axis=-1)] * (ends - starts)


def _groups(mixture: Mixture, bandwidth: float) -> list[Mixture]:
    """The components, in groups that valleys part."""
    tops = _climb(mixture, bandwidth)
    heights = mixture.heights(tops, bandwidth)
    levels, _ = saddles(mixture, tops[:, None], tops, bandwidth)
    # Go down through the levels. When two groups of components meet, the lower stays a peak of its
    # own only if the valley between them is deep enough.
    highest, peak_of = np.arange(len(mixture)), np.arange(len(mixture))
    pairs = np.transpose(np.triu_indices(len(mixture), 1))
    for pair in pairs[np.argsort(-levels[*pairs.T])]:
        near, far = sorted(pair, key=lambda end: heights[highest[end]])
        if (lower := highest[near]) != highest[far]:
            if levels[near, far] > SHALLOWEST * heights[lower]:
                peak_of[peak_of == lower] = peak_of[far]
            highest[highest == lower] = highest[far]
    return [Mixture(mixture.table[peak_of == each]) for each in np.unique(peak_of)]


def _top(mixture: Mixture, bandwidth: float) -> Array:
    tops = _climb(mixture, bandwidth)
    top: Array = tops[mixture.heights(tops, bandwidth).argmax()]
    return top


def _climb(mixture: Mixture, bandwidth: float) -> Array:
    """Where mean-shift takes each component's mean."""
    points, precisions = mixture.means, 1 / (mixture.variances + bandwidth**2)
    for _ in range(40):
        masses = mixture.masses(points, bandwidth)
        points = masses @ (mixture.means * precisions) / (masses @ precisions)
    return points
