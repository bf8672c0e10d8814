"""What the answers so far show: a mixture, its peaks, and the measured valleys between them."""

from __future__ import annotations

import numpy as np
from threadpoolctl import threadpool_limits

from vericlust.studies.search import valleys
from vericlust.studies.search.fitting import refit
from vericlust.studies.search.mixture import Mixture
from vericlust.studies.search.peaks import Peak, find_peaks
from vericlust.studies.search.readings import Readings
from vericlust_common.study.questions import half_side

SHARPENING = 0.6
"""Peaks are sought at this part of the finest bandwidth, since a fit sees finer than a kernel."""


class Evidence:
    """The answers about one set of rows. It starts as one component over all of the ranges."""

    def __init__(self, columns: int, rows: float) -> None:
        middle = np.zeros((1, columns))
        self.mixture = Mixture.of(np.array([rows]), middle, middle + half_side(columns) ** 2 / 4)
        self.surveys: list[Readings] = []
        self.probes: list[Readings] = []
        self.peaks: list[Peak] = []
        self.depths = np.empty(0)
        """Of the valley between each peak and its parent, or NaN where none was probed."""
        self._readings: Readings | None = None

    @property
    def finest(self) -> float:
        """The narrowest bandwidth of the surveys."""
        return min(float(each.bandwidths[0]) for each in self.surveys)

    def fit(self, readings: Readings, rng: np.random.Generator) -> None:
        """Fit the mixture to these readings and all earlier ones."""
        self._readings = readings if self._readings is None else self._readings + readings
        with threadpool_limits(
            1
        ):  # Faster on such small matrices, and the same on any machine size.
            self.mixture = refit(self.mixture, self._readings, rng)

    def judge(self) -> None:
        """Find the mixture's peaks, and what the probes say of each."""
        self.peaks = find_peaks(self.mixture, SHARPENING * self.finest)
        self.depths = valleys.measured_depths(self.peaks, self.probes)

    def doubts(self) -> list[tuple[Peak, Peak]]:
        """Each peak, with its parent, whose valley the probes have not yet shown."""
        return [
            (peak, self.peaks[peak.parent])
            for peak, depth in zip(self.peaks[1:], self.depths[1:], strict=True)
            if not depth >= valleys.CERTAINTY
        ]

    def clusters(self) -> list[Mixture]:
        """Each cluster's components. A peak joins its parent if probes found no valley between."""
        cluster_of = np.arange(len(self.peaks))
        for index in np.flatnonzero(self.depths < valleys.least_depth(len(self.mixture))):
            cluster_of[index] = cluster_of[self.peaks[index].parent]
        return [
            Mixture.joined(self.peaks[at].components for at in np.flatnonzero(cluster_of == each))
            for each in np.unique(cluster_of)
        ]

    def faint_peaks(self) -> int:
        """How many peaks have a valley that the probes suggest but do not show."""
        least = valleys.least_depth(len(self.mixture))
        return int(np.count_nonzero((self.depths > valleys.HINT) & (self.depths < least)))
