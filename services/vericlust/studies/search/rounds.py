"""The course of a search: count the rows, survey them, probe the valleys, and name the clusters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vericlust.studies.search import aiming, peaks
from vericlust.studies.search.fitting import Fit, refit
from vericlust.studies.search.mixture import Mixture
from vericlust.studies.search.readings import Readings
from vericlust.studies.search.refusals import NOISE_LIMIT, TooFewRows, check_answer, rows_needed
from vericlust_common.protocol.payloads import Array
from vericlust_common.study.privacy import Budget, deviation, least_deviation
from vericlust_common.study.questions import (
    BANDWIDTHS,
    GRID,
    GROUP,
    SHARES,
    Question,
    half_side,
)

COUNT_SHARE = 200
SURVEYS, PROBES = 8, 2


@dataclass(frozen=True)
class Modes:
    """The clusters that a search found, largest first. Every figure is noisy and rounded."""

    centers: Array
    """In the ball, in whole steps of 1 / GRID."""
    sizes: tuple[int, ...]
    rows: int
    bandwidth: float
    """That of the narrowest kernel asked, in the ball."""
    caveats: tuple[str, ...]


class Search:
    """Finds clusters by asking questions. Call `ask` and `tell` in turn, and then `finish`.

    `blocks` lists the capacities of each site's blocks. The state depends only on the seed and on
    what was told, so a run resumes by telling a new search its stored questions and answers.
    """

    def __init__(
        self, columns: int, budget: Budget, blocks: Sequence[Sequence[int]], seed: int
    ) -> None:
        self._columns, self._budget, self._blocks, self._seed = columns, budget, blocks, seed
        self._told: list[Question] = []
        self._rows = 0.0
        self._most_rows = float(sum(map(sum, blocks)))
        self._fit: Fit | None = None

    def ask(self) -> Question | None:
        """The next question, or None if there are no more."""
        rounds_left = 1 + SURVEYS + PROBES - len(self._told)
        shares_left = SHARES - sum(each.share for each in self._told)
        if not 0 < rounds_left <= shares_left:
            return None
        if self._fit is None:
            return Question(((0,) * self._columns,) * GROUP, BANDWIDTHS[-1], COUNT_SHARE)
        share = shares_left // rounds_left
        noise = 1.3 * least_deviation(self._budget) * math.sqrt(SHARES / share)
        mixture, last = self._fit.mixture, self._told[-1].bandwidth / GRID
        if rounds_left > PROBES:
            dusts, bandwidth = aiming.survey(mixture, self._dusts(), last, noise, self._rng())
        else:
            dusts, bandwidth = aiming.probe(mixture, 4 * GROUP, last, noise, self._rng())
        steps = _in_steps(dusts).tolist()
        return Question(tuple(map(tuple, steps)), round(bandwidth * GRID), share)

    def tell(self, question: Question, answer: Array) -> None:
        """Take in an answer. Raises ImpossibleAnswer, or TooFewRows after the count."""
        noise = deviation(question, self._budget)
        check_answer(question, answer, noise, self._most_rows)
        readings = Readings.of(question, answer, noise)
        self._told.append(question)
        if self._fit is not None:
            self._fit = refit(self._fit.mixture, self._fit.readings + readings, self._rng())
            return
        self._rows = float(answer[:, -1].mean())
        self._most_rows = min(self._most_rows, 1.05 * self._rows + NOISE_LIMIT * noise)
        self._need_rows_for(clusters=2)
        centre = np.zeros((1, self._columns))
        everywhere = centre + half_side(self._columns) ** 2 / 4
        self._fit = Fit(Mixture.of(np.array([self._rows]), centre, everywhere), readings)

    def finish(self) -> Modes:
        """The clusters. Raises TooFewRows if the answers cannot tell one cluster from several."""
        assert self._fit is not None, "nothing was told"
        mixture = self._fit.mixture
        finest = min(each.bandwidth for each in self._told) / GRID
        labels = max(
            (peaks.clusters(self._fit, finest * factor) for factor in (2, 1.4, 1, 0.7)), key=np.max
        )
        members = (labels == np.arange(labels.max() + 1)[:, None]) * mixture.weights
        if len(members) == 1:
            self._need_rows_for(clusters=4)
        sizes = members.sum(axis=1)
        centers = members @ mixture.means / sizes[:, None]
        order = np.argsort(-sizes)
        return Modes(
            centers=_in_steps(centers[order]) / GRID,
            sizes=tuple(_rounded(size * self._rows / sizes.sum()) for size in sizes[order]),
            rows=_rounded(self._rows),
            bandwidth=finest,
            caveats=(),
        )

    def expected_work(self) -> float:
        """The dusts times slots that the search still expects to ask."""
        rounds_left = 1 + SURVEYS + PROBES - len(self._told)
        return float(rounds_left * self._dusts() * sum(map(sum, self._blocks)))

    def _dusts(self) -> int:
        components = len(self._fit.mixture) if self._fit else 1
        return GROUP * min(max(2, math.ceil(2.5 * components / GROUP)), 4)

    def _need_rows_for(self, clusters: int) -> None:
        needed = clusters * rows_needed(self._columns, self._budget)
        if self._rows < needed:
            raise TooFewRows(_rounded(self._rows), needed)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self._seed, len(self._told)])


def _in_steps(points: Array) -> Array:
    """The nearest points of the grid that lie safely within the ball."""
    limit = math.floor(half_side(points.shape[1]) * GRID)
    steps: Array = np.rint(points * GRID).clip(-limit, limit).astype(int)
    return steps


def _rounded(rows: float) -> int:
    return max(0, 10 * round(rows / 10))
