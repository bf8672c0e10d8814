"""A mixture of Gaussians that stands in for the rows, and the sums that it would give."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from vericlust.studies.search.readings import Readings
from vericlust_common.protocol.payloads import Array


@dataclass(frozen=True)
class Mixture:
    """Gaussian components with axes along the columns. A cluster may take several."""

    table: Array
    """A line for each component: its rows, its mean, and the logarithms of its variances."""

    @classmethod
    def of(cls, weights: Array, means: Array, variances: Array) -> Mixture:
        return cls(np.column_stack([weights, means, np.log(variances)]))

    @classmethod
    def joined(cls, mixtures: Iterable[Mixture]) -> Mixture:
        return cls(np.vstack([each.table for each in mixtures]))

    def __len__(self) -> int:
        return len(self.table)

    @property
    def columns(self) -> int:
        return int(self.table.shape[1] // 2)

    @property
    def weights(self) -> Array:
        return self.table[:, 0]

    @property
    def means(self) -> Array:
        return self.table[:, 1 : 1 + self.columns]

    @property
    def log_variances(self) -> Array:
        return self.table[:, 1 + self.columns :]

    @property
    def variances(self) -> Array:
        return np.exp(self.log_variances)

    @property
    def typical_variances(self) -> Array:
        """By column, the geometric mean over the rows of their component's variance."""
        typical: Array = np.exp(self.weights @ self.log_variances / self.weights.sum())
        return typical

    @property
    def radius(self) -> float:
        """How far the rows of a typical component lie from its mean."""
        return float(np.sqrt(self.typical_variances.sum()))

    def merged(self) -> Mixture:
        """One component with the same rows, mean and variances."""
        parts = self.weights / self.weights.sum()
        mean = parts @ self.means
        variances = parts @ (self.variances + (self.means - mean) ** 2)
        return Mixture.of(self.weights.sum(keepdims=True), mean[None], variances[None])

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Random points, of which small components get more than their part."""
        chances = np.sqrt(self.weights)
        evenly = (np.arange(count) + rng.random()) / count
        chosen = np.searchsorted(np.cumsum(chances), evenly * chances.sum())
        points: Array = rng.normal(self.means[chosen], np.sqrt(self.variances[chosen]))
        return points

    def masses(self, points: Array, bandwidth: float) -> Array:
        """By point and component, the sum of a Gaussian kernel."""
        spread = self.variances + bandwidth**2
        exponents = points**2 @ (1 / spread).T - 2 * points @ (self.means / spread).T
        exponents += (self.means**2 / spread + np.log(spread / bandwidth**2)).sum(axis=1)
        masses: Array = self.weights * np.exp(-exponents / 2)
        return masses

    def heights(self, points: Array, bandwidth: float) -> Array:
        """At each point, the sum of a Gaussian kernel over all components."""
        heights: Array = self.masses(points, bandwidth).sum(axis=-1)
        return heights


class Response:
    """What each component adds to each reading, in units of the reading's error.

    Arrays run over components, then columns, then dusts.
    """

    def __init__(self, mixture: Mixture, readings: Readings) -> None:
        self._bandwidths = bandwidths = readings.bandwidths
        self._weights = mixture.weights.astype(np.float32)
        variances = mixture.variances.astype(np.float32)[:, :, None]
        apart = mixture.means.astype(np.float32)[:, :, None] - readings.dusts
        self._precision = 1 / (variances + bandwidths**2)
        # Weighed by a Gaussian kernel, a component's rows are again Gaussian. In bandwidths from
        # the dust, they have this mean and variance.
        self._shift = shift = apart * self._precision * bandwidths
        self._spread = spread = variances * self._precision
        self._distance = apart * apart * self._precision
        exponent = (np.log(self._precision * bandwidths**2) - self._distance).sum(axis=1) / 2
        # The polynomial's taper enters by the mean and variance of u over those weighed rows.
        squares = shift * shift
        mean = (squares + spread).sum(axis=1) / 2
        variance = (spread * (squares + spread / 2)).sum(axis=1)
        self._steepness = (1 + 2 * readings.tapers * mean)[:, None]
        exponent -= readings.tapers * (mean * mean + variance)
        # The floor keeps products clear of subnormal numbers, which are slow.
        mass = (np.exp(exponent.clip(-20)) / readings.errors)[:, None]
        tapered = shift / (1 + (self._steepness - 1) * spread)
        self.per_row: Array = np.concatenate([tapered * mass, mass], axis=1)
        self.total: Array = np.tensordot(self._weights, self.per_row, axes=1)
        self.residuals: Array = readings.sums / readings.errors - self.total

    def jacobian(self) -> Array:
        """Nearly the derivative of each flattened sum, in a line for each entry of the mixture."""
        count, columns, dusts = self._shift.shape
        sums = self.per_row * self._weights[:, None, None]
        by_mean = -self._shift / self._bandwidths * self._steepness
        by_variance = self._spread * (self._distance - 1) / 2
        lines = np.empty((count, 1 + 2 * columns, columns + 1, dusts), np.float32)
        lines[:, 0] = self.per_row
        slopes = np.concatenate([by_mean, by_variance], axis=1)
        np.multiply(slopes[:, :, None], sums[:, None], out=lines[:, 1:])
        each = np.arange(columns)
        lines[:, 1 + each, each] += sums[:, -1:] * self._precision * self._bandwidths
        lines[:, 1 + columns + each, each] -= sums[:, :-1] * self._spread
        return lines.reshape(count * (1 + 2 * columns), -1)
