"""The course of a search: count the rows, survey them, probe the valleys, and name the clusters."""

from __future__ import annotations

import enum
import math

import numpy as np

from vericlust.studies.search import aiming
from vericlust.studies.search.evidence import Evidence
from vericlust.studies.search.modes import Modes, conclude
from vericlust.studies.search.readings import Readings
from vericlust.studies.search.refusals import NOISE_LIMIT, TooFewRows, check_answer, rows_needed
from vericlust.studies.search.sampling import Blocks, choose_stride, slots
from vericlust_common.protocol.payloads import Array
from vericlust_common.study.privacy import Budget, deviation, least_deviation
from vericlust_common.study.questions import BANDWIDTHS, GRID, GROUP, SHARES, Question

SURVEYS, PROBES = 6, 3
LEAST_ROWS = 4
"""A study needs this many times the rows that its smallest cluster does."""
TYPICAL_BOUND = 1.3
"""About the bound on a row's part, by which to judge the noise before the dusts are chosen."""


class Round(enum.Enum):
    """What a question is for."""

    COUNT = enum.auto()
    SURVEY = enum.auto()
    PROBE = enum.auto()
    """Measures the valleys that are in doubt, or surveys again if none is."""
    LAST_PROBE = enum.auto()
    """Leaves the mixture alone, so that no new peak goes unprobed. Skipped if none is in doubt."""
    CENSUS = enum.auto()
    """Finds the clusters' sizes in all rows, if the surveys and probes saw only a sample."""


SPENDING = {Round.COUNT: 1, Round.SURVEY: 5, Round.PROBE: 6, Round.LAST_PROBE: 5, Round.CENSUS: 2}
"""The rounds' shares of the budget are in these proportions."""


class Search:
    """Finds clusters by asking questions. Call `ask` and `tell` in turn, and then `finish`.

    `blocks` lists the capacities of each site's blocks. The state depends only on the seed and on
    what was told, so a run resumes by telling a new search its stored questions and answers.
    """

    def __init__(self, columns: int, budget: Budget, blocks: Blocks, seed: int) -> None:
        self._columns, self._budget, self._blocks, self._seed = columns, budget, blocks, seed
        self._needed = rows_needed(columns, budget)
        self._stride = choose_stride(blocks, self._needed)
        self._rounds = [Round.COUNT, *[Round.SURVEY] * SURVEYS, *[Round.PROBE] * PROBES]
        self._rounds += [Round.LAST_PROBE, Round.CENSUS] if self._stride > 1 else [Round.LAST_PROBE]
        self._shares = SHARES
        self._rows = self._most_rows = float(slots(blocks))
        self._evidence = Evidence(columns, self._rows)
        self._census: Readings | None = None

    def ask(self) -> Question | None:
        """The next question, or None if there are no more."""
        if not self._rounds:
            return None
        purpose = self._rounds[0]
        share = self._shares * SPENDING[purpose] // sum(SPENDING[each] for each in self._rounds)
        dusts, bandwidth = self._aim(purpose, share)
        steps = aiming.in_steps(aiming.filled(dusts, self._rng())).tolist()
        return Question(
            tuple(map(tuple, steps)), round(bandwidth * GRID), share, self._stride_of(purpose)
        )

    def tell(self, question: Question, answer: Array) -> None:
        """Take in the answer to the question just asked, or to the one that an earlier run asked.

        Raises ImpossibleAnswer, or TooFewRows after the count.
        """
        noise = deviation(question, self._budget)
        check_answer(question, answer, noise, self._most_rows)
        readings = Readings.of(question, answer, noise)
        self._shares -= question.share
        # An earlier run may have made the last probe that this one would skip.
        extra = self._rounds in ([], [Round.CENSUS]) and question.stride == self._stride
        if not (extra or self._rounds):
            return
        purpose = Round.LAST_PROBE if extra else self._rounds.pop(0)
        if purpose is Round.COUNT:
            self._take_count(readings)
        elif question.stride != self._stride:
            self._census, self._rounds = readings, []
        else:
            self._take_sums(readings, purpose)
        if self._shares < sum(SPENDING[each] for each in self._rounds):
            self._rounds.clear()

    def finish(self) -> Modes:
        """The clusters. Raises TooFewRows, RangesTooWide or TooManyClusters if it cannot tell."""
        return conclude(self._evidence, self._rows, self._needed, self._census)

    def expected_work(self) -> float:
        """The dusts times slots that the search still expects to ask."""
        work = (
            self._dusts(each) * slots(self._blocks, self._stride_of(each)) for each in self._rounds
        )
        return float(sum(work))

    def _aim(self, purpose: Round, share: int) -> tuple[Array, float]:
        evidence = self._evidence
        noise = TYPICAL_BOUND * least_deviation(self._budget) * math.sqrt(SHARES / share)
        if purpose is Round.COUNT:
            return np.zeros((1, self._columns)), BANDWIDTHS[-1] / GRID
        if purpose is Round.CENSUS:
            return aiming.census(evidence.clusters())
        if doubts := evidence.doubts():
            return aiming.probe(evidence.mixture, doubts, evidence.finest, noise)
        last = evidence.surveys[-1] if evidence.surveys else None
        return aiming.survey(evidence.mixture, self._dusts(purpose), last, noise, self._rng())

    def _take_count(self, count: Readings) -> None:
        self._rows = float(count.sums[-1, 0])
        if self._rows < LEAST_ROWS * self._needed:
            raise TooFewRows(self._rows, LEAST_ROWS * self._needed)
        self._most_rows = 1.05 * self._rows + NOISE_LIMIT * float(count.noises[0])
        part = slots(self._blocks, self._stride) / slots(self._blocks)
        self._evidence = Evidence(self._columns, self._rows * part)
        if self._stride == 1:
            self._evidence.fit(count, self._rng())

    def _take_sums(self, readings: Readings, purpose: Round) -> None:
        evidence = self._evidence
        (evidence.probes if evidence.doubts() else evidence.surveys).append(readings)
        if purpose in (Round.SURVEY, Round.PROBE):
            evidence.fit(readings, self._rng())
        if Round.SURVEY not in self._rounds:
            evidence.judge()
        if self._rounds[:1] == [Round.LAST_PROBE] and not evidence.doubts():
            del self._rounds[0]

    def _dusts(self, purpose: Round) -> int:
        """How many dusts a survey asks, and about how many another round will."""
        components = len(self._evidence.mixture)
        if purpose is Round.CENSUS:
            return GROUP * math.ceil(components / GROUP)
        if purpose in (Round.COUNT, Round.LAST_PROBE):
            return GROUP
        # The first surveys are so wide that more dusts would only repeat each other.
        least = 1 if purpose is Round.SURVEY and len(self._evidence.surveys) < 2 else 2
        most = 4 if self._stride == 1 else 3
        return GROUP * min(max(least, math.ceil(2.2 * components / GROUP)), most)

    def _stride_of(self, purpose: Round) -> int:
        return 1 if purpose in (Round.COUNT, Round.CENSUS) else self._stride

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self._seed, len(self._rounds)])
