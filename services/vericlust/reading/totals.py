"""Finds a row of totals at the foot of a table, by its name or by its sums."""

from collections.abc import Callable

import numpy as np
import polars as pl

from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array

_FOOT_ROWS = 5  # Averages, a source or a remark may follow the totals.
_NAME = r"(?i)^\s*(grand )?(totals?|sum):?\s*$"
_ROUNDING = 1e-3  # Cells are often rounded after they were summed.


def named_total(frame: pl.DataFrame) -> int | None:
    """The position of a row near the end that alone is called `Total` or the like."""
    for column in frame:
        if column.dtype == pl.String and column.tail(_FOOT_ROWS).str.contains(_NAME).any():
            called = column.str.contains(_NAME).arg_true()
            if len(called) == 1 or called[-1] == len(frame) - 1:
                return int(called[-1])
    return None


def require_no_total(rows: Array, place: Callable[[int], str]) -> None:
    """Raises InputError."""
    if (total := summed_total(rows)) is not None:
        raise InputError(
            f"{place(total)} holds totals, the sums of the rows above it; "
            "remove it or, if it is data, move it to the top"
        )


def summed_total(rows: Array) -> int | None:
    """The position of a row near the end that holds the sums of the rows above it."""
    foot = max(0, len(rows) - _FOOT_ROWS)
    with np.errstate(all="ignore"):
        sums = np.einsum("ij->j", rows[:foot])
        gapped = np.isnan(sums)
        sums[gapped] = np.nansum(rows[:foot, gapped], axis=0)
        for at in range(foot, len(rows)):
            row = np.nan_to_num(rows[at])
            equal = np.isclose(row, sums, rtol=_ROUNDING, atol=0) & (row != 0)
            most = 2 * equal.sum() >= max(1, np.count_nonzero(row))
            if most and _no_coincidence(row[equal], np.nan_to_num(rows[:at, equal])):
                return at
            sums += row
    return None


def _no_coincidence(totals: Array, params: Array) -> bool:
    """Whether a matching sum is unlikely to be chance.

    A few small numbers, or some of both signs, often add up to the next one.
    """
    counts = np.count_nonzero(params, axis=0)
    largest = np.abs(totals) > np.abs(params).max(axis=0, initial=0)
    fractions = totals % 1 != 0
    telling = (counts >= 3) & (largest | (fractions & (fractions.sum() > 1)))
    return bool(counts[telling].sum() >= 6)
