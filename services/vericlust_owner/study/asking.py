"""Encrypts a question. The owner does this itself, so that it knows what the pool will compute."""

import math

import numpy as np

from vericlust_common.meanshift.ckks import Public, dump
from vericlust_common.protocol.payloads import Array, Blob
from vericlust_common.study.blocks import ANSWER_LAYOUT, PEAK, PROFILE
from vericlust_common.study.questions import GROUP, Question


class QuestionEncryptor:
    """Makes the blobs through which a question enters the circuit."""

    def __init__(self, public: Public, question: Question) -> None:
        self._public = public
        self._kernel = question.kernel
        # As `Kernel.amplitudes`, but with each rescale's drift, so that the sums end at PEAK.
        self._amplitudes = [PEAK / public.drift(1)]
        for level, offset in enumerate(reversed(self._kernel.offsets), start=2):
            squared = self._amplitudes[0] * (1 + offset) / public.drift(level)
            self._amplitudes.insert(0, math.sqrt(squared))

    def constants(self) -> Blob:
        """What each squaring subtracts. In plaintext they would tell the pool the bandwidth."""
        values = np.multiply(self._amplitudes[1:], self._kernel.offsets)
        return dump(
            self._public.encrypt(np.full(PROFILE.slots, value), PROFILE.levels - done)
            for done, value in enumerate(values, start=2)
        )

    def dusts(self, dusts: Array) -> Blob:
        """The factors on a row's p, 1 and |p|^2 that give 1 - slope |p - x|^2, for one group."""
        slope = self._kernel.slope
        factors = np.array(
            [*(2 * slope * dusts.T), 1 - slope * np.square(dusts).sum(1), np.full(GROUP, -slope)]
        )
        factors *= self._amplitudes[0] / self._public.drift(PROFILE.levels)
        slots = (ANSWER_LAYOUT.pack_dusts(each, GROUP) for each in factors)
        return dump(self._public.encrypt(each, PROFILE.levels) for each in slots)
