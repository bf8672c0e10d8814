"""The report's account of single clusters: how each stands out, and its most typical rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vericlust.results.profiles import Profiles
from vericlust.results.result import Result
from vericlust.wording import number
from vericlust_common.protocol.payloads import Array

FEW_CLUSTERS = 30
"""Up to so many, each cluster has its own color and its own card."""
FULL_DEVIATION = 3.0
"""In standard deviations: the end of a bar's track, and the deepest shade of a cell."""
_TYPICAL_ROWS = 3
_TRAITS = 6
_EXTREMES = 5
_MAX_COLUMNS = 100
_CLUSTERS_ACROSS = 12


class Cell(NamedTuple):
    """A value in the input's units, and its distance from the whole in standard deviations."""

    text: str
    deviation: float


class Trait(NamedTuple):
    """One column of a cluster's card."""

    column: str
    center: Cell
    whole: str
    typical: list[str]


class Cluster(NamedTuple):
    """All that the report says of one cluster."""

    at: int
    size: int
    description: str
    distance: float | None
    """The mean, from its rows to its center."""
    typical: list[str]
    """The ids, or else the places, of the rows that are nearest to its center."""
    traits: list[Trait]


class Centers(NamedTuple):
    """The table of centers."""

    columns: list[str]
    whole: list[str]
    cells: list[list[Cell]]
    """By cluster, and then by column."""
    clusters_across: bool


class Measured(NamedTuple):
    """The rows whose distances are known: all of them, or the sample."""

    positions: Array | None
    """None for all."""
    rows: Array
    labels: Array
    distances: Array


@dataclass(frozen=True)
class Clusters:
    """The clusters of a result that has labels and centers."""

    result: Result

    @property
    def many(self) -> bool:
        return len(self.result.sizes) > FEW_CLUSTERS

    @cached_property
    def profiles(self) -> Profiles | None:
        return Profiles.of(self.result)

    @cached_property
    def measured(self) -> Measured | None:
        result, origin = self.result, self.result.origin
        if result.labels is None or not origin.show_rows:
            return None
        if origin.table is not None and result.distances is not None:
            return Measured(None, origin.table.rows, result.labels, result.distances)
        if origin.sample is None or result.sample_distances is None:
            return None
        labels = result.labels[origin.sampled]
        return Measured(origin.sampled, origin.sample, labels, result.sample_distances)

    @cached_property
    def each(self) -> list[Cluster]:
        """Every cluster, if they are few."""
        return [] if self.many else self._described(list(range(len(self.result.sizes))))

    @cached_property
    def extremes(self) -> dict[str, list[Cluster]]:
        """Among many clusters, those that are worth a look."""
        sizes = np.array(self.result.sizes)
        by_size = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        picks = {"Largest": by_size[:_EXTREMES], "Smallest": by_size[::-1][:_EXTREMES]}
        if (measured := self.measured) is not None:
            counts = np.bincount(measured.labels, minlength=len(sizes))
            totals = np.bincount(measured.labels, measured.distances, len(sizes))
            judged = np.flatnonzero(counts >= _EXTREMES)  # A lone row is its own center.
            by_width = judged[np.argsort(totals[judged] / counts[judged], kind="stable")]
            if len(by_width) >= 2 * _EXTREMES:
                picks |= {"Tightest": by_width[:_EXTREMES], "Widest": by_width[::-1][:_EXTREMES]}
        described = iter(self._described(np.concatenate(list(picks.values())).tolist()))
        return {name: [next(described) for _ in each] for name, each in picks.items()}

    @cached_property
    def centers(self) -> Centers | None:
        if (profiles := self.profiles) is None:
            return None
        columns = range(min(len(profiles.columns), _MAX_COLUMNS))
        return Centers(
            list(profiles.columns[:_MAX_COLUMNS]),
            [self._text(profiles.whole[column], column) for column in columns],
            [[self._cell(at, column) for column in columns] for at in range(len(profiles.sizes))],
            len(profiles.sizes) <= min(_CLUSTERS_ACROSS, 2 * len(columns)),
        )

    def _described(self, clusters: list[int]) -> list[Cluster]:
        measured, origin, profiles = self.measured, self.result.origin, self.profiles
        distances: list[float | None] = [None] * len(clusters)
        typical = [np.empty(0, int)] * len(clusters)
        names: Iterator[str] = iter(())
        if measured is not None:
            for at, cluster in enumerate(clusters):
                if len(members := np.flatnonzero(measured.labels == cluster)):
                    own = measured.distances[members]
                    distances[at] = float(own.mean())
                    typical[at] = members[_least(own, _TYPICAL_ROWS)]
            picked = np.concatenate(typical)
            positions = picked if measured.positions is None else measured.positions[picked]
            named = zip(origin.ids_of(positions), origin.in_file(positions).tolist(), strict=True)
            names = (row_id or f"row {place}" for row_id, place in named)
        return [
            Cluster(
                cluster,
                self.result.sizes[cluster],
                profiles.descriptions[cluster] if profiles else "",
                distance,
                [next(names) for _ in rows],
                self._traits(cluster, rows),
            )
            for cluster, distance, rows in zip(clusters, distances, typical, strict=True)
        ]

    def _traits(self, cluster: int, typical: Array) -> list[Trait]:
        if (profiles := self.profiles) is None or not profiles.sizes[cluster]:
            return []
        rows = np.empty((0, len(profiles.columns)))
        if self.measured is not None:
            rows = self.result.origin.in_input_units(self.measured.rows[typical])
        return [
            Trait(
                profiles.columns[column],
                self._cell(cluster, column),
                self._text(profiles.whole[column], column),
                [self._text(value, column) for value in rows[:, column].tolist()],
            )
            for column in profiles.ranked_columns(cluster)[:_TRAITS]
        ]

    def _cell(self, cluster: int, column: int) -> Cell:
        assert self.profiles is not None
        text = self._text(self.profiles.centers[cluster, column], column)
        return Cell(text, float(self.profiles.deviations[cluster, column]))

    def _text(self, value: float, column: int) -> str:
        decimals = self._decimals[column]
        return f"{value:z,.{max(decimals, 0)}f}" if abs(decimals) < 10 else number(value)

    @cached_property
    def _decimals(self) -> list[int]:
        """Three digits of a column's range tell the centers apart, however far from 0 they lie."""
        assert self.profiles is not None
        low, high = self.profiles.centers.min(axis=0), self.profiles.centers.max(axis=0)
        steps = np.where(high > low, high - low, np.where(high == 0, 1, abs(high)))
        return list((2 - np.floor(np.log10(steps))).astype(int).tolist())


def _least(values: Array, count: int) -> Array:
    """The positions of the least values, in rising order. Ties go to the first."""
    last = min(count, len(values)) - 1
    low = np.flatnonzero(values <= np.partition(values, last)[last])
    return low[np.argsort(values[low], kind="stable")[:count]]
