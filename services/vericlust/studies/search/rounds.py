"""The course of a search: count the rows, survey them, probe the valleys, and name the clusters."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from vericlust.studies.search import aiming, valleys
from vericlust.studies.search.peaks import Peak, find_peaks
from vericlust.studies.search.fitting import Fit, refit
from vericlust.studies.search.mixture import Mixture, Response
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
    blocks_asked,
    half_side,
)

SURVEYS, PROBES = 6, 3
MOST_STRIDE = 8
SAMPLE = 80
"""A sample has room for this many of the smallest clusters that can be found."""


class Round(enum.Enum):
    """What a question is for."""

    COUNT = enum.auto()
    SURVEY = enum.auto()
    PROBE = enum.auto()
    """Measures the valleys that are in doubt, or surveys again if none is."""
    LAST_PROBE = enum.auto()
    """Leaves the mixture alone, so that no new peak goes unprobed. Skipped if none is in doubt."""
    SIZES = enum.auto()
    """Asked of all rows, if the surveys and probes saw only a sample."""


SPENDING = {Round.COUNT: 1, Round.SURVEY: 5, Round.PROBE: 6, Round.LAST_PROBE: 5, Round.SIZES: 2}
"""The rounds' shares of the budget are in these proportions."""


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
        self._needed = rows_needed(columns, budget)
        self._stride = next(
            (each for each in range(MOST_STRIDE, 1, -1) if self._worth_sampling(each)), 1
        )
        self._rounds = [Round.COUNT, *[Round.SURVEY] * SURVEYS, *[Round.PROBE] * PROBES]
        self._rounds += [Round.LAST_PROBE, Round.SIZES] if self._stride > 1 else [Round.LAST_PROBE]
        self._told, self._shares = 0, SHARES
        self._rows = self._most_rows = float(self._slots(1))
        self._fit: Fit | None = None
        self._of_all_rows: Readings | None = None
        self._surveys: list[Readings] = []
        self._probes: list[Readings] = []
        self._peaks: list[Peak] = []
        self._depths = np.empty(0)

    def ask(self) -> Question | None:
        """The next question, or None if there are no more."""
        if not self._rounds or not self._shares:
            return None
        purpose = self._rounds[0]
        share = max(1, self._shares * SPENDING[purpose] // sum(map(SPENDING.__getitem__, self._rounds)))
        if purpose is Round.COUNT:
            return Question(((0,) * self._columns,) * GROUP, BANDWIDTHS[-1], share)
        noise = 1.3 * least_deviation(self._budget) * math.sqrt(SHARES / share)
        mixture, rng, stride = self._mixture(), self._rng(), self._stride
        if purpose is Round.SIZES:
            (dusts, bandwidth), stride = aiming.census(self._clusters()), 1
        elif doubts := self._doubts():
            dusts, bandwidth = aiming.probe(mixture, doubts, self._finest(), noise)
        else:
            last = self._surveys[-1] if self._surveys else None
            dusts, bandwidth = aiming.survey(mixture, self._dusts(purpose), last, noise, rng)
        steps = _in_steps(aiming.filled(dusts, rng)).tolist()
        return Question(tuple(map(tuple, steps)), round(bandwidth * GRID), share, stride)

    def tell(self, question: Question, answer: Array) -> None:
        """Take in an answer. Raises ImpossibleAnswer, or TooFewRows after the count."""
        noise = deviation(question, self._budget)
        check_answer(question, answer, noise, self._most_rows)
        readings = Readings.of(question, answer, noise)
        purpose = self._rounds.pop(0)
        self._told += 1
        self._shares -= question.share
        if purpose is Round.COUNT:
            self._rows = float(answer[:, -1].mean())
            self._most_rows = min(self._most_rows, 1.05 * self._rows + NOISE_LIMIT * noise)
            self._need_rows_for(clusters=2)
        if question.stride != self._stride:
            self._of_all_rows = readings
            return
        if purpose is not Round.COUNT:
            (self._probes if self._doubts() else self._surveys).append(readings)
        if self._fit is None:
            self._fit = Fit(self._mixture(), readings).refined(4)
        elif purpose is not Round.LAST_PROBE:
            self._fit = refit(self._fit.mixture, self._fit.readings + readings, self._rng())
            if Round.SURVEY not in self._rounds:
                self._peaks = find_peaks(self._fit.mixture, 0.6 * self._finest())
        self._depths = valleys.measured_depths(self._peaks, self._probes)
        if self._rounds[:1] == [Round.LAST_PROBE] and not self._doubts():
            del self._rounds[0]

    def finish(self) -> Modes:
        """The clusters. Raises TooFewRows if the answers cannot tell one cluster from several."""
        clusters = self._clusters()
        if len(clusters) == 1:
            self._need_rows_for(clusters=4)
        sizes = self._sizes(clusters)
        order = np.argsort(-sizes)
        centers = np.vstack([each.merged().means for each in clusters])
        return Modes(
            centers=_in_steps(centers[order]) / GRID,
            sizes=tuple(map(_rounded, sizes[order])),
            rows=_rounded(self._rows),
            bandwidth=self._finest(),
            caveats=(),
        )

    def expected_work(self) -> float:
        """The dusts times slots that the search still expects to ask."""
        return float(
            sum(
                self._dusts(each)
                * self._slots(1 if each in (Round.COUNT, Round.SIZES) else self._stride)
                for each in self._rounds
            )
        )

    def _mixture(self) -> Mixture:
        """The mixture so far. At first it is one component over all of the ranges."""
        if self._fit is not None:
            return self._fit.mixture
        rows = self._rows * self._slots(self._stride) / self._slots(1)
        middle = np.zeros((1, self._columns))
        return Mixture.of(np.array([rows]), middle, middle + half_side(self._columns) ** 2 / 4)

    def _clusters(self) -> list[Mixture]:
        return valleys.clusters(self._peaks, self._depths)

    def _doubts(self) -> list[tuple[Peak, Peak]]:
        """Each peak, with its parent, whose valley the probes neither show nor rule out."""
        settled = (self._depths < 0) | (self._depths >= valleys.CERTAINTY)
        peaks = [self._peaks[index] for index in np.flatnonzero(~settled) if index]
        return [(peak, self._peaks[peak.parent]) for peak in peaks]

    def _sizes(self, clusters: list[Mixture]) -> Array:
        """Each cluster's part of the counted rows."""
        sizes = np.array([each.weights.sum() for each in clusters])
        if (readings := self._of_all_rows) is not None:
            sums = [Response(each, readings).total.ravel() for each in clusters]
            wanted = (readings.sums / readings.errors).ravel()
            # All rows hold at least as many as the sample.
            sizes *= lsq_linear(np.column_stack(sums), wanted, bounds=(1, np.inf)).x
        parts: Array = sizes * self._rows / sizes.sum()
        return parts

    def _finest(self) -> float:
        return min(float(each.bandwidths[0]) for each in self._surveys)

    def _dusts(self, purpose: Round) -> int:
        """How many dusts a round may ask."""
        each, least, most = {
            Round.COUNT: (0, 1, 1),
            Round.SURVEY: (2.2, 1 + (len(self._surveys) >= 2), 4 if self._stride == 1 else 3),
            Round.PROBE: (2, 2, 4 if self._stride == 1 else 3),
            Round.LAST_PROBE: (0, 1, 1),
            Round.SIZES: (1, 1, 2),
        }[purpose]
        return GROUP * min(max(least, math.ceil(each * len(self._mixture()) / GROUP)), most)

    def _slots(self, stride: int) -> int:
        return sum(sum(site[: blocks_asked(len(site), stride)]) for site in self._blocks)

    def _worth_sampling(self, stride: int) -> bool:
        return SAMPLE * self._needed <= self._slots(stride) <= 0.7 * self._slots(1)

    def _need_rows_for(self, clusters: int) -> None:
        if self._rows < clusters * self._needed:
            raise TooFewRows(_rounded(self._rows), clusters * self._needed)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self._seed, self._told])


def _in_steps(points: Array) -> Array:
    """The nearest points of the grid that lie within the ranges."""
    limit = math.floor(half_side(points.shape[1]) * GRID)
    steps: Array = np.rint(points * GRID).clip(-limit, limit).astype(int)
    return steps


def _rounded(rows: float) -> int:
    return max(0, 10 * round(rows / 10))
