"""The unit in which encrypted work is counted, so that figures carry over between machines."""

import statistics
import time

import numpy as np

from vericlust_common.meanshift.ckks import Evaluator, Secret, dump
from vericlust_common.meanshift.profile import Profile


class Unit:
    """One multiplication, relinearization and rescale at N=16384 with six levels."""

    def __init__(self) -> None:
        profile = Profile(degree=16384, scale_bits=32, levels=6)
        secret = Secret(profile)
        self._evaluator = Evaluator(profile, secret.relinearization_key())
        values = np.linspace(0, 1, profile.slots)
        self._factors = self._evaluator.load(dump(secret.encrypt(values, 6) for _ in range(2)))
        self._times: list[float] = []

    def sample(self) -> None:
        """Time it before the work that is to be counted."""
        self._times = self._timed()

    def seconds(self) -> float:
        """Time it again after that work, and return the median of both."""
        return statistics.median(self._times + self._timed())

    def _timed(self) -> list[float]:
        times = []
        for _ in range(20):
            began = time.thread_time()
            self._evaluator.rescale(self._evaluator.multiply(*self._factors))
            times.append(time.thread_time() - began)
        return times
