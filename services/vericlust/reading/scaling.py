"""The ways to put columns on one scale, and to return to the input's units."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import numpy as np

from vericlust_common.chunks import row_chunks
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array

Scale = Literal["none", "standard", "robust", "log"]

_SORTED_VALUES = 2**22
# The high part has so few bits that its product with any exponent is exact.
_LN2_HIGH = float.fromhex("0x1.62e42feep-1")
_LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")


class _Fields(msgspec.Struct, forbid_unknown_fields=True):
    mean: list[float]
    spread: list[float]
    log: bool = False


@dataclass(frozen=True, eq=False)
class Scaling:
    """What was subtracted from each column, and what it was then divided by.

    Both directions give the same bits on every machine, since receipts hash their results.
    """

    mean: Array
    """Under `--scale robust`, the median."""
    spread: Array
    log: bool = False
    """Whether each value x first became sign(x) log(1 + |x|)."""

    def apply(self, points: Array) -> Array:
        """Scale points that are in the input's units. The result is float64."""
        scaled: Array = (_signed_log(points) if self.log else points) - self.mean
        scaled /= self.spread
        return scaled

    def undo(self, points: Array) -> Array:
        """Put scaled points in the input's units."""
        values = np.asarray(points * self.spread + self.mean)
        return _signed_exp(values) if self.log else values

    def rounding(self, points: Array) -> float:
        """How far scaled points can be off for having been written in the input's units."""
        sizes = np.abs(self.mean) / self.spread + np.abs(points).max(axis=0)
        return float((8 if self.log else 4) * np.finfo(np.float64).eps * np.linalg.norm(sizes))

    def of_columns(self, which: Array | list[int]) -> Scaling:
        return Scaling(self.mean[which], self.spread[which], self.log)

    def to_array(self) -> Array:
        """As it is stored and hashed: the means, the spreads and, for `log`, a row of ones."""
        return np.stack([self.mean, self.spread, *[np.ones_like(self.mean)] * self.log])

    @classmethod
    def from_array(cls, stored: Array) -> Scaling:
        return cls(stored[0], stored[1], log=len(stored) > 2)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, which JSON keeps exactly."""
        return {"mean": self.mean.tolist(), "spread": self.spread.tolist(), "log": self.log}

    @classmethod
    def from_dict(cls, fields: object) -> Scaling:
        """Raises InputError."""
        try:
            read = msgspec.convert(fields, _Fields)
        except msgspec.ValidationError as error:
            raise InputError(f"the scaling cannot be read: {error}") from error
        mean, spread = np.array(read.mean), np.array(read.spread)
        if len(mean) != len(spread) or not (np.isfinite(mean + spread) & (spread > 0)).all():
            raise InputError("the scaling must have one positive spread for each mean")
        return cls(mean, spread, read.log)


def fit_scaling(rows: Array, scale: Scale) -> Scaling:
    """Measure the columns. A spread is not finite if their squares overflow."""
    blocks = list(row_chunks(*rows.shape))
    values: Callable[[Array], Array] = _signed_log if scale == "log" else np.asarray
    with np.errstate(over="ignore", invalid="ignore"):
        if scale == "log":
            mean = np.sum([values(rows[block]).sum(axis=0) for block in blocks], axis=0) / len(rows)
        else:
            mean = rows.mean(axis=0, dtype=np.float64)
        squares = sum(np.square(values(rows[block]) - mean).sum(axis=0) for block in blocks)
        spread = np.sqrt(squares / len(rows))
        if scale == "robust":
            low, mean, high = by_columns(rows, _quartiles)
            # A column that is mostly one value would otherwise stay in its own units.
            spread = np.where(high > low, high - low, spread)
    # Rounding gives a constant column a tiny spread, which must not be blown up to 1.
    spread[(rows.min(axis=0) == rows.max(axis=0)) | (spread == 0)] = 1
    return Scaling(mean, spread, log=scale == "log")


def by_columns(rows: Array, measure: Callable[[Array], Array]) -> Array:
    """Measure a few columns at a time, so that sorting never copies all the rows."""
    step = max(1, _SORTED_VALUES // len(rows))
    groups = (rows[:, begin : begin + step] for begin in range(0, rows.shape[1], step))
    return np.concatenate(list(map(measure, groups)), axis=-1)


def _quartiles(rows: Array) -> Array:
    return np.quantile(rows.astype(np.float64, order="F"), [0.25, 0.5, 0.75], axis=0)


# numpy's log1p and expm1 round differently from one processor to the next. These two use only
# the arithmetic whose rounding IEEE 754 fixes.


def _signed_log(values: Array) -> Array:
    size = np.abs(values, dtype=np.float64)
    whole = 1 + size
    power = np.frexp(whole * math.sqrt(0.5))[1]
    near_one = np.ldexp(whole, -power)
    ratio = (near_one - 1) / (near_one + 1)
    log = 2 * ratio * _polynomial(ratio * ratio, [1 / odd for odd in range(1, 23, 2)])
    lost = (size - (whole - 1)) / whole  # What adding 1 rounded away.
    return np.asarray(np.copysign(power * _LN2_HIGH + (log + (power * _LN2_LOW + lost)), values))


def _signed_exp(values: Array) -> Array:
    size = np.abs(values)
    power = np.rint(size / _LN2_HIGH).astype(np.int32)
    rest = size - power * _LN2_HIGH - power * _LN2_LOW
    growth = rest * _polynomial(rest, [1 / math.factorial(term) for term in range(1, 15)])
    return np.asarray(np.copysign(np.ldexp(growth + (1 - np.ldexp(1.0, -power)), power), values))


def _polynomial(x: Array, coefficients: list[float]) -> Array:
    total = np.zeros_like(x)
    for coefficient in reversed(coefficients):
        total *= x
        total += coefficient
    return total
