"""How much noise an answer needs, so that all of a study's answers together keep to its budget.

The guarantee is (epsilon, delta)-differential privacy for adding or removing one row. OpenDP turns
the budget into a rho of zero-concentrated privacy, and a question spends its share of that rho.
Such shares add up even when each question and share is chosen in view of earlier answers.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from vericlust_common.errors import InputError
from vericlust_common.meanshift.kernel import Kernel
from vericlust_common.protocol.payloads import Array
from vericlust_common.study.questions import RADIUS, SHARES, Question

if TYPE_CHECKING:
    from opendp.mod import Measurement

GAIN = 1.02
KERNEL_ERROR = 1e-4
"""The circuit may weigh a row by up to GAIN |K| + KERNEL_ERROR, where K is the exact kernel."""

EPSILONS = (0.01, 100.0)
DELTAS = (1e-15, 1e-3)


class Budget(msgspec.Struct, frozen=True):
    """The most that all of a study's answers may reveal about one row."""

    epsilon: float = 3.0
    delta: float = 1e-6

    def __post_init__(self) -> None:
        for name, (low, high) in (("epsilon", EPSILONS), ("delta", DELTAS)):
            if not low <= (value := getattr(self, name)) <= high:
                raise InputError(f"the budget's {name} must be {low:g} to {high:g}, not {value:g}")


@lru_cache(maxsize=64)
def row_bound(question: Question) -> float:
    """A bound on the L2 norm of what any one row in the ball adds to the answer.

    The row adds K^2 (1 + t^2) to the squared norm for each dust, t bandwidths away. That is at most
    a multiple of what a Gaussian kernel would add, plus a small excess.
    """
    kernel = question.kernel
    multiple = 1.01 * GAIN**2  # The hundredth absorbs the coarseness of the grid in `_excess`.
    gaussian = _gaussian_bound(question.points / kernel.bandwidth)
    squared = multiple * gaussian + len(question.dusts) * _excess(kernel, multiple)
    # Rounding up covers floating-point error, and hides differences between machines.
    return math.ceil(math.sqrt(squared) * 1024 + 0.01) / 1024


def deviation(question: Question, budget: Budget) -> float:
    """The standard deviation of the noise on each sum in the answer."""
    return row_bound(question) * least_deviation(budget) * math.sqrt(SHARES / question.share)


def draw_noise(question: Question, budget: Budget, shape: tuple[int, ...]) -> Array:
    """Fresh noise for an answer, from OpenDP's exact sampler and its secure generator."""
    noise = _gaussian(deviation(question, budget))([0.0] * math.prod(shape))
    return np.array(noise).reshape(shape)


def epsilon_spent(shares: int, budget: Budget) -> float:
    """The epsilon, at the budget's delta, of questions whose shares add up to `shares`."""
    if not shares:
        return 0.0
    return _epsilon(least_deviation(budget) * math.sqrt(SHARES / shares), budget.delta)


@lru_cache(maxsize=64)
def least_deviation(budget: Budget) -> float:
    """The noise with which one plain count would spend the whole budget."""
    _load_opendp()
    from opendp.mod import binary_search

    least = binary_search(
        lambda scale: _epsilon(scale, budget.delta) <= budget.epsilon, bounds=(0.01, 1e4)
    )
    return float(least) * (1 + 1e-9)  # So that rounding in `deviation` cannot overspend.


def _gaussian_bound(dusts: Array) -> float:
    """A bound, over all points, on the sum over dusts of exp(-t^2) (1 + t^2), at bandwidth 1.

    In the Gaussian kernel's Hilbert space a point is a unit vector, and what it adds to each sum is
    its inner product with the kernel at a dust, or with a derivative of that. So the squares add up
    to at most the largest eigenvalue of those functions' Gram matrix.
    """
    count, columns = dusts.shape
    apart = dusts[:, None] - dusts
    gram = np.empty((count, count, columns + 1, columns + 1))
    gram[..., :-1, :-1] = np.eye(columns) - apart[..., :, None] * apart[..., None, :]
    gram[..., :-1, -1] = -apart
    gram[..., -1, :-1] = apart
    gram[..., -1, -1] = 1
    gram *= np.exp(-np.square(apart).sum(axis=2) / 2)[..., None, None]
    size = count * (columns + 1)
    return float(np.linalg.eigvalsh(gram.transpose(0, 2, 1, 3).reshape(size, size))[-1])


def _excess(kernel: Kernel, multiple: float) -> float:
    """The most by which the circuit's K^2 (1 + t^2) passes `multiple` times a Gaussian's.

    K falls with distance until it ripples within its last offset, and the Gaussian's term falls
    throughout. So values at the ends of each step of a grid bound the whole step.
    """
    reach = 2 * RADIUS / kernel.bandwidth
    squares = np.linspace(0, reach, math.ceil(1000 * reach) + 1) ** 2
    near, far = squares[:-1], squares[1:]
    weight = np.maximum(kernel(near * kernel.bandwidth**2), kernel.offsets[-1])
    excess = ((GAIN * weight + KERNEL_ERROR) ** 2 - multiple * np.exp(-far)) * (1 + far)
    return max(0.0, float(excess.max()))


def _epsilon(scale: float, delta: float) -> float:
    """The epsilon of Gaussian noise of this scale on sums that one row moves by at most 1."""
    measurement = _gaussian(scale)
    from opendp.combinators import make_zCDP_to_approxDP

    profile = make_zCDP_to_approxDP(measurement).map(1.0)  # type: ignore[no-untyped-call]
    return float(profile.epsilon(delta))


def _gaussian(scale: float) -> Measurement:
    _load_opendp()
    from opendp.domains import atom_domain, vector_domain
    from opendp.measurements import make_gaussian
    from opendp.metrics import l2_distance

    sums = vector_domain(atom_domain(T=float, nan=False))
    return make_gaussian(sums, l2_distance(T=float), scale)


def _load_opendp() -> None:
    try:
        from opendp.mod import enable_features
    except ImportError as error:
        raise InputError(
            "studies need OpenDP, which is the extra `studies`: pip install opendp"
        ) from error
    enable_features("contrib")
