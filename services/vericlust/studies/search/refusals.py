"""Why a search may stop without a result, and the limits that it goes by."""

from __future__ import annotations

import math

import numpy as np

from vericlust_common.errors import VericlustError
from vericlust_common.protocol.payloads import Array
from vericlust_common.study.privacy import GAIN, KERNEL_ERROR, Budget, least_deviation
from vericlust_common.study.questions import RADIUS, Question

MOST_CLUSTERS = 32
NOISE_LIMIT = 8
"""Honest noise passes this many deviations about once in 10^15 sums."""


class TooFewRows(VericlustError):
    """The noise hides whatever clusters the rows have. `rows` is their noisy count."""

    def __init__(self, rows: float, needed: float) -> None:
        self.rows, self.needed = rounded(rows), rounded(needed)
        super().__init__(
            f"too few rows to tell clusters from the privacy noise: the study has about "
            f"{self.rows:,}, and needs about {self.needed:,} or more. Start a study with more "
            "rows, fewer columns or a larger epsilon"
        )


class RangesTooWide(VericlustError):
    """The rows fill so little of the ranges that even the narrowest kernel sees one point."""

    def __init__(self) -> None:
        super().__init__(
            "the rows fill so little of every column's range that the study cannot tell one "
            "cluster from several. Start a study with narrower ranges"
        )


class TooManyClusters(VericlustError):
    """The rows have more clusters than a search has room for."""

    def __init__(self) -> None:
        super().__init__(
            f"the rows seem to have more than {MOST_CLUSTERS} clusters, which is the most that a "
            "study can be relied on to find. Start a study with fewer columns: each column that "
            "takes only a few values multiplies the clusters"
        )


class ImpossibleAnswer(VericlustError):
    """No rows within the study's ranges could have given an answer."""

    def __init__(self) -> None:
        super().__init__(
            "an answer cannot have come from rows within the study's ranges, so the run stopped. "
            "Most likely a site's contribution was not made by `vericlust study contribute`. The "
            "answer does not show which site it was"
        )


def rounded(rows: float) -> int:
    """A number of rows, made coarse enough to leave the analyst."""
    return max(0, 10 * round(rows / 10))


def rows_needed(columns: int, budget: Budget) -> int:
    """About how many rows the smallest cluster needs in order to be found."""
    # With little noise, the unevenness of the rows themselves sets the limit.
    rows = (60 + 15 * columns) * max(least_deviation(budget), 0.4)
    return math.ceil(float(f"{rows:.2g}"))


def check_answer(question: Question, answer: Array, noise: float, rows: float) -> None:
    """Raise ImpossibleAnswer unless at most `rows` rows and this noise could give the answer."""
    dusts, kernel = question.points, question.kernel
    if answer.shape != (len(dusts), dusts.shape[1] + 1) or not np.isfinite(answer).all():
        raise ImpossibleAnswer
    # How far below zero the sidelobes and the circuit's error can take a sum of weights.
    ripple = rows * (GAIN * kernel.offsets[-1] + KERNEL_ERROR)
    slack = NOISE_LIMIT * noise + 1
    masses, shifts = answer[:, -1], np.abs(answer[:, :-1]).max(axis=1)
    if masses.min() < -ripple - slack or masses.max() > GAIN * rows + ripple + slack:
        raise ImpossibleAnswer
    reach = 2 * RADIUS / kernel.bandwidth
    by_rows = GAIN * rows * math.exp(-0.5) + ripple * reach  # K t peaks at one bandwidth.
    by_mass = (masses + slack + 2 * ripple) * reach
    if (shifts > np.minimum(by_rows, by_mass) + slack).any():
        raise ImpossibleAnswer
