"""Finds a row of totals at the foot of a table, by its name or by its sums."""

import numpy as np
import polars as pl

from vericlust.reading.sheets import Sheet
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array

_FOOT_ROWS = 5  # Averages, a source or a remark may follow the totals.
_NAME = r"(?i)^\s*(grand )?(totals?|sum):?\s*$"
_ROUNDING = 1e-3  # Cells are often rounded after they were summed.


def require_no_total(sheet: Sheet, rows: Array) -> None:
    """`rows` are the sheet's numbers. Raises InputError."""
    if sheet.may_have_totals and (total := _named(sheet.frame) or _summed(rows)):
        raise InputError(
            f"{sheet.place(total)} holds totals, it seems; "
            "remove it or, if it is data, pass --keep-totals"
        )


def _named(frame: pl.DataFrame) -> int | None:
    for column in frame:
        if column.dtype == pl.String and column.tail(_FOOT_ROWS).str.contains(_NAME).any():
            called = column.str.contains(_NAME).arg_true()
            if len(called) == 1 or called[-1] == len(frame) - 1:
                return int(called[-1])
    return None


@np.errstate(all="ignore")
def _summed(rows: Array) -> int | None:
    foot = max(0, len(rows) - _FOOT_ROWS)
    sums = np.einsum("ij->j", rows[:foot])
    gapped = np.isnan(sums)
    sums[gapped] = np.nansum(rows[:foot, gapped], axis=0)
    for at, row in enumerate(np.nan_to_num(rows[foot:]), foot):
        equal = np.abs(row / sums - 1) <= _ROUNDING
        if 2 * equal.sum() >= max(1, np.count_nonzero(row)):
            # A few small whole numbers, or some of both signs, often add up to the next one.
            totals, above = np.abs(row[equal]), np.abs(np.nan_to_num(rows[:at, equal]))
            counts, fractions = np.count_nonzero(above, axis=0), totals % 1 != 0
            largest = totals > above.max(axis=0, initial=0)
            telling = (counts >= 3) & (largest | (fractions & (fractions.sum() > 1)))
            if counts[telling].sum() >= 6 and (fractions.any() or totals.prod() >= 100):
                return at
        sums += row
    return None
