"""The answers so far, in the form in which a mixture is fitted to them."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from vericlust_common.protocol.payloads import Array
from vericlust_common.study.questions import Question

MISFIT = 0.005
"""The part of a dust's mass that a mixture need not explain."""


def expected_errors(masses: Array, noise: Array | float, columns: int) -> Array:
    """The deviation expected between the sums at dusts of these masses and a good mixture's."""
    masses = masses.clip(0)
    # Real rows lie unevenly. That adds less with more columns, where each row weighs less.
    unevenness = max(0.1, 0.5 / columns) * masses
    errors: Array = np.sqrt(noise**2 + unevenness + (MISFIT * masses) ** 2)
    return errors


@dataclass(frozen=True)
class Readings:
    """The noisy sums at distinct dusts. The last axis of each array runs over the dusts."""

    dusts: Array
    bandwidths: Array
    tapers: Array
    """The kernel is close to exp(-u - taper u^2), where a Gaussian would be exp(-u)."""
    sums: Array
    """A line for each column's shift, and then one for the mass, which is the sum of K."""
    noises: Array

    @classmethod
    def of(cls, question: Question, answer: Array, noise: float) -> Readings:
        """One answer's readings, with the sums of repeated dusts averaged."""
        dusts, which, repeats = np.unique(
            question.points, axis=0, return_inverse=True, return_counts=True
        )
        sums = np.zeros((len(dusts), answer.shape[1]))
        np.add.at(sums, which, answer)
        sums /= repeats[:, None]
        noises = noise / np.sqrt(repeats)
        kernel = question.kernel
        taper = -(math.log(kernel(np.array([4 * kernel.bandwidth**2]))[0]) + 2) / 4
        each = np.ones(len(dusts))
        arrays = dusts.T, kernel.bandwidth * each, taper * each, sums.T, noises
        return cls(*(np.ascontiguousarray(array, np.float32) for array in arrays))

    @cached_property
    def errors(self) -> Array:
        return expected_errors(self.sums[-1], self.noises, len(self.dusts))

    def __add__(self, other: Readings) -> Readings:
        pairs = ((getattr(self, each.name), getattr(other, each.name)) for each in fields(self))
        return Readings(*(np.concatenate(pair, axis=-1) for pair in pairs))
