"""Fit a mixture to the readings, with as many components as they give evidence for."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from vericlust.studies.search.mixture import Mixture, Response
from vericlust.studies.search.readings import Readings
from vericlust_common.protocol.payloads import Array
from vericlust_common.study.questions import half_side

MOST_COMPONENTS = 48
LEAST_VARIANCE = 0.002**2
SIZE_PRIOR, SHAPE_PRIOR = 1.0, 0.5
"""How far a component's log variances may well stray from the typical: together, and each."""


class Fit:
    """A mixture, how badly it explains the readings, and how well they determine it."""

    def __init__(self, mixture: Mixture, readings: Readings, typical: Array | None = None) -> None:
        self.mixture, self.readings = mixture, readings
        self.typical = mixture.typical_variances if typical is None else typical
        self.response = Response(mixture, readings)
        columns = mixture.columns
        self._prior = np.zeros((1 + 2 * columns, 1 + 2 * columns))
        self._prior[0, 0] = 1 / mixture.weights.sum() ** 2
        self._prior[1:-columns, 1:-columns] = np.eye(columns) / half_side(columns) ** 2
        self._prior[-columns:, -columns:] = np.linalg.inv(
            SHAPE_PRIOR**2 * np.eye(columns) + SIZE_PRIOR**2
        )
        self._strays = np.zeros_like(mixture.table)
        self._strays[:, -columns:] = mixture.log_variances - np.log(self.typical)
        self.misfit = float(np.square(self.response.residuals).sum())
        self.loss = self.misfit + float((self._strays @ self._prior * self._strays).sum())

    @cached_property
    def jacobian(self) -> Array:
        return self.response.jacobian()

    @cached_property
    def information(self) -> Array:
        """The inverse of the covariance of the mixture's entries."""
        information: Array = np.kron(np.eye(len(self.mixture)), self._prior)
        information += self.jacobian @ self.jacobian.T
        # Single precision must not make it indefinite.
        information[np.diag_indices_from(information)] *= 1 + 1e-4
        return information

    @cached_property
    def whitener(self) -> Array:
        """A matrix W such that W'W is the covariance of the mixture's entries."""
        factor = np.linalg.cholesky(self.information)
        whitener: Array = solve_triangular(factor, np.eye(len(factor)), lower=True)
        return whitener

    def refined(self, steps: int) -> Fit:
        """The fit after at most so many Levenberg-Marquardt steps."""
        fit, damping = Fit(self.mixture, self.readings), 1e-3
        for _ in range(steps):
            while (trial := fit._stepped(damping)).loss >= fit.loss:
                damping *= 8
                if damping > 10:
                    return fit
            gain, fit, damping = fit.loss - trial.loss, trial, damping / 5
            if gain < 2 + 0.002 * fit.loss:
                break
        return fit

    def _stepped(self, damping: float) -> Fit:
        slope = (
            self.jacobian @ self.response.residuals.ravel() - (self._strays @ self._prior).ravel()
        )
        damped = self.information + damping * np.diag(self.information.diagonal())
        step = cho_solve(cho_factor(damped), slope).reshape(self.mixture.table.shape)
        old, change = self.mixture, Mixture(step)
        side = half_side(old.columns)
        moved = Mixture.of(
            np.maximum(old.weights + change.weights, old.weights / 5),
            (old.means + change.means).clip(-side, side),
            (old.variances * np.exp(change.log_variances.clip(-1, 1))).clip(
                LEAST_VARIANCE, 4 * side**2
            ),
        )
        return Fit(moved, self.readings, self.typical)


def refit(mixture: Mixture, readings: Readings, rng: np.random.Generator) -> Mixture:
    """Adjust the mixture to the readings, adding and removing components."""
    fit = Fit(mixture, readings).refined(4)
    for _ in range(3):
        before = fit
        if len(grown := _grown(fit, rng)) > len(fit.mixture):
            fit = Fit(grown, readings).refined(6)
        while len(pruned := _pruned(fit)) < len(fit.mixture):
            fit = Fit(pruned, readings).refined(3)
        if _score(fit) >= _score(before):
            return before.mixture
    return fit.mixture


def _price(columns: int) -> float:
    """The fall in the misfit that a component must bring, to be more than fitted noise."""
    return 10.0 + columns


def _score(fit: Fit) -> float:
    return fit.loss + len(fit.mixture) * _price(fit.mixture.columns)


def _grown(fit: Fit, rng: np.random.Generator) -> Mixture:
    """The mixture with those new components that would explain most of what it cannot."""
    mixture, candidates = fit.mixture, _candidates(fit, rng)
    effects = Response(candidates, fit.readings).per_row.reshape(len(candidates), -1)
    residuals = fit.response.residuals.ravel()
    # Count only what adjusting the present components could not do as well.
    shared = fit.whitener @ (fit.jacobian @ effects.T)
    overlaps = effects @ effects.T - shared.T @ shared
    matches = effects @ residuals - shared.T @ (fit.whitener @ (fit.jacobian @ residuals))
    ridge = 1e-4 * np.square(effects).sum(axis=1) + 1 / mixture.weights.max() ** 2
    lines = []
    for _ in range(min(3 + len(mixture) // 2, MOST_COMPONENTS - len(mixture))):
        norms = overlaps.diagonal().clip(0) + ridge
        gains = matches.clip(0) ** 2 / norms
        best = gains.argmax()
        if gains[best] < _price(mixture.columns) / 2:
            break
        weight = min(matches[best] / norms[best], mixture.weights.mean()) / 2
        lines.append([weight, *candidates.table[best, 1:]])
        along = overlaps[best] / norms[best]
        matches = matches - along * matches[best]
        overlaps = overlaps - np.outer(along, overlaps[best])
    return Mixture(np.vstack([mixture.table, *lines]))


def _candidates(fit: Fit, rng: np.random.Generator, count: int = 48) -> Mixture:
    """Components to try: where the unexplained sums point, and at random among the rows."""
    readings, residuals = fit.readings, fit.response.residuals
    worst = np.argsort(-np.square(residuals).sum(axis=0))[:count]
    shifts, masses = residuals[:-1, worst], residuals[-1, worst]
    # Rows that a kernel can see lie within a few bandwidths.
    masses = np.maximum(masses, np.linalg.norm(shifts, axis=0) / 2.5)
    pointed = readings.dusts[:, worst] + readings.bandwidths[worst] * shifts / masses
    side = half_side(fit.mixture.columns)
    means = np.vstack([pointed.T, fit.mixture.sample(count, rng)]).clip(-side, side)
    nearest = fit.mixture.masses(means, float(readings.bandwidths.min())).argmax(axis=1)
    smaller = rng.choice([0.05, 0.35, 0.35], (len(means), 1)) * fit.mixture.variances[nearest]
    variances = np.where(rng.random((len(means), 1)) < 0.6, smaller, fit.typical)
    return Mixture.of(np.ones(len(means)), means, variances.clip(LEAST_VARIANCE))


def _pruned(fit: Fit) -> Mixture:
    """The mixture without components that the others can make up for."""
    mixture = fit.mixture
    if len(mixture) == 1:
        return mixture
    blocks = fit.whitener.T.reshape(*mixture.table.shape, -1)
    covariances = blocks @ blocks.transpose(0, 2, 1)
    worth = mixture.weights**2 * np.linalg.inv(covariances)[:, 0, 0]
    spread = mixture.variances[:, None] + mixture.variances
    distances = ((mixture.means[:, None] - mixture.means) ** 2 / spread).sum(axis=2)
    np.fill_diagonal(distances, np.inf)
    table, kept = mixture.table.copy(), np.ones(len(mixture), bool)
    touched = ~kept
    for weak in np.argsort(worth)[: (worth < _price(mixture.columns)).sum()]:
        nearest = distances[weak].argmin()
        if touched[weak] or touched[nearest]:
            continue  # Its worth has changed, so it waits for the next fit.
        touched[[weak, nearest]], kept[weak] = True, False
        if distances[weak, nearest] < 16:
            table[nearest] = Mixture(table[[weak, nearest]]).merged().table
    return Mixture(table[kept])
