"""Lays out an axis of a plot."""

import math
from typing import NamedTuple

import numpy as np

from vericlust.wording import number
from vericlust_common.protocol.payloads import Array

_PADDING = 16


class Axis(NamedTuple):
    """An axis's title and ticks."""

    title: str
    ticks: list[tuple[float, str]]
    """Where on the plot, and the text."""


def axis(
    title: str, values: Array, begin: int, end: int, *, whole: bool = False
) -> tuple[Axis, list[float]]:
    """An axis from `begin` to `end` on the plot, and where the values lie along it.

    With `whole`, its ticks are whole numbers.
    """
    low, high = float(values.min()), float(values.max())
    if high - low <= 1e-14 * abs(high) + 1e-300:
        low, high = low - (abs(low) or 1), high + (abs(high) or 1)
    padding = math.copysign(_PADDING, end - begin)

    def place(numbers: Array) -> list[float]:
        shares = (numbers - low) / (high - low)
        return list((begin + padding + shares * (end - begin - 2 * padding)).round(1).tolist())

    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= (high - low) / 6)
    step = max(step, whole)
    ticks = np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step
    digits = 2 + int(math.log10(max(abs(low), abs(high)) / step))
    texts = [number(tick, max(digits, 4)) for tick in ticks.tolist()]
    return Axis(title, list(zip(place(ticks), texts, strict=True))), place(values)
