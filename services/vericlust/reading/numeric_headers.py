"""Tells a header of numbers, such as years, wavelengths or pandas' `0,1,2`, from data."""

from collections.abc import Callable, Sequence

import numpy as np

from vericlust.reading.cells import is_number, is_word, plain_value
from vericlust_common.protocol.payloads import Array

_ENOUGH_ROWS = 10  # Fewer say little about what is usual in a column.
_RARE = 0.2


def are_names(cells: Sequence[str], below: Sequence[Sequence[str]], corner: str) -> bool | None:
    """Whether these numbers are column names, or None if they may be either names or data.

    `corner` is the row's first cell, which pandas and R leave blank above their row names.
    """
    at = [position for position, cell in enumerate(cells) if is_number(cell)]
    full_rows = [row for row in (cells, *below) if len(row) == len(cells)]
    table = np.array([[plain_value(row[position]) for position in at] for row in full_rows])
    first, rows, count = table[0], table[1:], len(at)
    if not rows.size:
        return False

    def only_first(holds: Callable[[Array], object]) -> bool:
        return bool(holds(first)) and sum(map(bool, map(holds, rows))) < _RARE * len(rows)

    years = only_first(_are_years) and _in_order(first)
    counts, enough = only_first(_count), len(rows) >= _ENOUGH_ROWS
    low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
    far = enough and (np.abs(first - (low + high) / 2) > high - low).all()
    whole = np.array([[row[each].lstrip("-").isdecimal() for each in at] for row in full_rows])
    unlike = far or (whole[0].all() and whole[1:].mean() < _RARE)
    if not corner and (years or (_count(first) and first[0] == 0)):
        return True
    if (years and count > 2) or ((years or counts) and unlike and count > 1):
        return True
    if counts and count > 4 and first[-1] > high.max():
        return True
    doubtful = (
        (years and (count > 1 or (unlike and is_word(corner))))
        or (counts and count > 2)
        or (enough and unlike and (years or counts or (count > 2 and _in_order(first))))
        or (count > 4 and only_first(_evenly_spaced))
        or (count > 7 and only_first(_in_order))  # By chance, once in 20,000 rows.
    )
    return None if doubtful else False


def _in_order(row: Array) -> bool:
    return bool((np.diff(row) > 0).all() or (np.diff(row) < 0).all())


def _evenly_spaced(row: Array) -> bool:
    return _in_order(row) and np.allclose(np.diff(row), row[1] - row[0], 0.02, 0)


def _count(row: Array) -> bool:
    return bool((row[0] == 0 or (row[0] % 1 == 0 and len(row) > 2)) and (np.diff(row) == 1).all())


def _are_years(row: Array) -> bool:
    return bool(((row % 1 == 0) & (row >= 1900) & (row <= 2100)).all())
