"""The polynomial kernel, which is all squarings: `z <- (1 + c) z^2 - c`, from `z = 1 - slope d^2`.

With every c zero this is the kernel of Cheon, Kim and Park. With the constants of a Chebyshev
polynomial it is as narrow after about half as many squarings, at the price of small sidelobes.
Either is 1 at distance 0, resembles a Gaussian nearby, and is bounded for distances up to 1 only.
"""

from __future__ import annotations

import math

import msgspec

from vericlust_common.meanshift.spec import KernelName
from vericlust_common.protocol.payloads import Array

DEPTHS = range(2, 9)
SIDELOBE = 0.001


class Kernel(msgspec.Struct, frozen=True):
    """A polynomial that weighs a row by its squared distance, much as a Gaussian would."""

    bandwidth: float
    slope: float
    offsets: tuple[float, ...]

    @classmethod
    def of(cls, name: KernelName, bandwidth: float, depth: int) -> Kernel:
        """The kernel that falls like exp(-d^2 / 2 bandwidth^2). See `narrowest` for the limit."""
        degree = 2**depth
        if name == "paper" or bandwidth >= narrowest("paper", depth):
            return cls(bandwidth, 1 / (2 * degree * bandwidth**2), (0.0,) * depth)
        # T_degree(cosh t - (1 + cosh t) d^2), which widens with t towards the paper's kernel.
        low, high = 0.0, _WIDEST
        for _ in range(60):
            middle = (low + high) / 2
            low, high = (middle, high) if _width(middle, degree) < bandwidth else (low, middle)
        offsets = tuple(_sech(high * 2**level) for level in range(1, depth + 1))
        return cls(bandwidth, 1 + _sech(high), offsets)

    @property
    def depth(self) -> int:
        return len(self.offsets)

    def __call__(self, squared: Array) -> Array:
        """The weight at each squared distance."""
        value = 1 - self.slope * squared
        for offset in self.offsets:
            value *= value
            value *= 1 + offset
            value -= offset
        return value

    def amplitudes(self, peak: float) -> list[float]:
        """The factor on z before each squaring and after the last, in a circuit ending at `peak`.

        The circuit cannot afford to multiply by 1 + c, so it lets these factors absorb it.
        """
        amplitudes = [peak]
        for offset in reversed(self.offsets):
            amplitudes.insert(0, math.sqrt(amplitudes[0] * (1 + offset)))
        return amplitudes

    def stretch(self, peak: float) -> float:
        """The factor on coordinates in such a circuit."""
        return math.sqrt(self.slope * self.amplitudes(peak)[0])


def narrowest(name: KernelName, depth: int) -> float:
    """The least bandwidth that `depth` squarings reach."""
    degree = 2**depth
    if name == "paper":
        return 1 / math.sqrt(2 * degree)
    return _width(math.acosh(1 / SIDELOBE) / degree, degree)


_WIDEST = 40.0


def _width(parameter: float, degree: int) -> float:
    return math.sqrt(math.tanh(parameter / 2) / (2 * degree * math.tanh(degree * parameter)))


def _sech(value: float) -> float:
    return 2 * math.exp(-value) / (1 + math.exp(-2 * value))
