"""How far an honest worker's results can be from exact ones.

CKKS adds a little noise to each slot at every encryption and rescale. Following its variance
through the circuit gives every sum a tolerance of its own, far below the worth of a block of rows.
"""

import math
from typing import NamedTuple

import numpy as np

from vericlust_common.chunks import row_chunks
from vericlust_common.meanshift.geometry import kernel_sums, squared_distances
from vericlust_common.meanshift.params import LabelClaim, ShiftClaim
from vericlust_common.protocol.payloads import Array

MARGIN = 20.0
"""In standard deviations. The noise is a product of Gaussians, whose tails fall only as e^-1.4x."""


class Expected(NamedTuple):
    """Exact values, and how far an honest worker's may be from each."""

    values: Array
    tolerances: Array

    def admits(self, found: Array) -> bool:
        """Whether every value is within its tolerance. NaN is not."""
        return bool((np.abs(found - self.values) <= self.tolerances).all())


def expected_sums(
    params: ShiftClaim, dusts: Array, points: Array, weights: Array | None, reuses: int
) -> Expected:
    """The kernel sums, and their tolerances if each slot of the constants serves `reuses` times."""
    kernel, noise = params.kernel, params.profile.noise
    stretch = kernel.stretch(params.peak)
    shift_variance, weight_variance = np.zeros((2, len(dusts)))
    for chunk in row_chunks(len(points), 2 * len(dusts)):
        squared = squared_distances(dusts, points[chunk])
        values, variance = _kernel_and_variance(params, squared)
        # The kernel multiplies an offset that was itself encrypted and perhaps weighted.
        factor_variance = np.square(values).sum(axis=1) * 4 * noise**2
        if weights is not None:
            variance *= np.square(weights[chunk])
            factor_variance += np.square(values * weights[chunk]).sum(axis=1) * 2 * noise**2
        weight_variance += variance.sum(axis=1) + factor_variance
        shift_variance += np.einsum("ij,ij->i", variance, squared) + factor_variance / stretch**2
    # The last rescale rounds each of a dust's slots.
    rounding = params.layout.slots / params.layout.dusts * (noise / params.peak) ** 2
    shift = np.sqrt(reuses * shift_variance + rounding / stretch**2)
    weight = np.sqrt(reuses * weight_variance + rounding)
    tolerances = MARGIN * np.column_stack([*[shift] * dusts.shape[1], weight])
    return Expected(kernel_sums(kernel, dusts, points, weights), tolerances)


def expected_climb(
    params: ShiftClaim, dusts: Array, steps: Array, sample: Array, weights: Array
) -> Expected:
    """Where one round on the sample takes the dusts."""
    blocks = math.ceil(len(sample) * params.layout.dusts / params.layout.slots)
    sums, tolerances = expected_sums(params, dusts, sample, weights, reuses=blocks)
    # The step is encrypted with the rows' weights, whose own noise it therefore does not scale.
    terms_felt = np.abs(sums[:, -1:]) / weights.min()
    floor = 2 * params.profile.noise * np.sqrt(1 + terms_felt * params.peak**2)
    return Expected(
        dusts + steps[:, None] * sums[:, :-1],
        steps[:, None] * tolerances[:, :-1] + MARGIN * floor / params.kernel.stretch(params.peak),
    )


def distance_tolerance(params: LabelClaim) -> float:
    """For one squared distance of at most 1, between a row and a dust."""
    # It was rescaled once, from the offsets between a fresh row and a dust.
    scale = params.stretch**2
    deviation = params.profile.noise * math.sqrt(1 + 4 * scale * (1 + params.roundings)) / scale
    return MARGIN * deviation + 2 * params.dust_tolerance


def stated(tolerance: float) -> float:
    """Round a tolerance up to one digit, so that a receipt says little about the rows."""
    magnitude = 10.0 ** math.floor(math.log10(tolerance))
    return float(f"{math.ceil(tolerance / magnitude) * magnitude:.1g}")


def _kernel_and_variance(params: ShiftClaim, squared: Array) -> tuple[Array, Array]:
    kernel, noise = params.kernel, params.profile.noise
    first, *amplitudes = kernel.amplitudes(params.peak)
    # At each stage one rescale and one encrypted constant add noise.
    added = 2 * noise**2
    values = 1 - kernel.slope * squared
    variance = (1 + 4 * kernel.stretch(params.peak) ** 2 * squared) * (added / first**2)
    for offset, amplitude in zip(kernel.offsets, amplitudes, strict=True):
        values *= values
        variance *= values
        variance *= 4 * (1 + offset) ** 2
        variance += added / amplitude**2
        values *= 1 + offset
        values -= offset
    return values, variance
