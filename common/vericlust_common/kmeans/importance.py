"""Weighted samples of the rows, for choosing a start.

They are priority samples (Duffield, Lund and Thorup): an important row is sure to be taken, and
each of the others stands for those like it that were left out.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vericlust_common.protocol.payloads import Array

from .kernels import lengths
from .kernels.arrays import Doubles, Rows, as_rows
from .kernels.nearest import label_rows
from .kernels.products import Targets
from .kernels.screening import targets_around
from .validation import Table

_BLOCK_VALUES, _BLOCK_ROWS = 2**19, (2**10, 2**15)


class Sample(NamedTuple):
    """Some rows, in ascending order."""

    picks: Array
    masses: Doubles
    """The weight that each stands for."""
    importance: Doubles
    """For each unit of its mass."""
    labels: Array
    squares: Doubles
    """The squared distance to the center of its label, in a sample by cost."""

    def restricted_to(self, places: Array) -> "Sample":
        return Sample(*(field[places] for field in self))

    def thinned(self, size: int, random: np.random.Generator) -> "Sample":
        """A sample of this one, of at most so many rows."""
        return _highest(self, self.masses * self.importance / _chances(self, random), size)


def sample_by_weight(
    count: int, weights: Rows | None, size: int, random: np.random.Generator
) -> Sample:
    """Up to `size` rows with positive weight, chosen without a look at their values."""
    if weights is not None:
        picks = np.flatnonzero(weights)
        return _unlabelled(picks, np.asarray(weights[picks], np.float64)).thinned(size, random)
    picks = np.arange(count) if count <= size else random.choice(count, size, replace=False)
    return _unlabelled(np.sort(picks), np.ones(len(picks)))


def sample_by_cost(
    rows: Table,
    weights: Rows | None,
    rough: tuple[Rows, Sample],
    size: int,
    random: np.random.Generator,
) -> Sample:
    """Up to `size` rows. Those far from some centers, or in a small cluster, are likelier.

    `rough` has those centers, and a sample by weight that shows the usual distance. This reads all
    rows once, a block at a time.
    """
    centers, pilot = rough
    targets = targets_around(np.array(centers, np.float64))
    labels, squares = _measure(rows[pilot.picks], targets)
    usual = max(float(np.average(squares, weights=pilot.masses)), 1e-60 / targets.scale**2)
    # A far row that has become a center costs nothing, so the rows of a small cluster count too.
    sizes = np.maximum(np.bincount(labels, pilot.masses, len(centers)), pilot.masses.min())
    rarity = 0.5 + 0.5 * sizes.mean() / sizes
    step = np.clip(_BLOCK_VALUES // rows.shape[1], *_BLOCK_ROWS)
    parts, priorities, threshold = list[Sample](), list[Doubles](), 0.0
    for first, end in pairwise([*range(0, len(rows), step), len(rows)]):
        labels, squares = _measure(rows[first:end], targets)
        masses = np.ones(end - first) if weights is None else np.array(weights[first:end], float)
        importance = rarity[labels] + np.minimum(squares, usual * 1e15) / usual
        block = Sample(np.arange(first, end), masses, importance, labels, squares)
        priority = masses * importance / _chances(block, random)
        parts.append(block.restricted_to(kept := np.flatnonzero(priority > threshold)))
        priorities.append(priority[kept])
        if sum(map(len, priorities)) > 4 * size or end == len(rows):
            held, priority = (
                Sample(*map(np.concatenate, zip(*parts, strict=True))),
                np.concatenate(priorities),
            )
            if len(priority) > size + 1:  # The last one in sets the others' masses.
                kept = np.sort(np.argpartition(priority, -size - 1)[-size - 1 :])
                held, priority = held.restricted_to(kept), priority[kept]
                threshold = priority.min()
            parts, priorities = [held], [priority]
    return _highest(parts[0], priorities[0], size)


def _unlabelled(picks: Array, masses: Doubles) -> Sample:
    return Sample(picks, masses, np.ones(len(picks)), np.zeros(len(picks), np.uint32), 0 * masses)


def _chances(sample: Sample, random: np.random.Generator) -> Doubles:
    return 1 - random.random(len(sample.picks))


def _highest(sample: Sample, priorities: Doubles, size: int) -> Sample:
    """The rows of the highest priorities, with the masses that make up for the rest."""
    if len(priorities) <= size:
        return sample
    order = np.argpartition(priorities, -size - 1)
    kept = sample.restricted_to(np.sort(order[-size:]))
    least = priorities[order[-size - 1]] / kept.importance
    return kept._replace(masses=np.maximum(kept.masses, least))


def _measure(rows: Rows, targets: Targets) -> tuple[Array, Doubles]:
    """Each row's nearest center, and its squared distance."""
    labels, _ = label_rows(points := as_rows(rows), targets, 1)
    lengths.squared_distances(points, labels, targets.exact, squares := np.empty(len(points)))
    return labels, squares
