"""Tells a header of numbers, such as years, wavelengths or pandas' `0,1,2`, from data."""

from collections.abc import Sequence
from itertools import pairwise

from vericlust.reading.cells import is_number, is_plain_number, is_word

_SURELY_NAMES = 5  # So many evenly rising whole numbers in a first row are no accident.
_ENOUGH_ROWS = 10  # Fewer say little about what is usual in a column.
_NO_CHANCE_ORDER = 8  # So many unrelated numbers are in order once in 20,000 rows.
_RARE = 0.2
_YEARS = range(1900, 2101)


def are_names(
    cells: Sequence[str], below: Sequence[Sequence[str]], corner: str | None
) -> bool | None:
    """Whether these numbers are column names, or None if they may be either names or data.

    `corner` is the row's first cell, if it stands above a column without gaps. pandas and R leave
    it blank above their row names.
    """
    at = [position for position, cell in enumerate(cells) if is_number(cell)]
    first = [cells[position] for position in at]
    rows = [[row[position] for position in at] for row in below if len(row) == len(cells)]
    if not first or not rows:
        return False
    names = _are_series(numbers, rows, corner) if (numbers := _whole(first)) else False
    return None if names is False and _may_be_scale(first, rows) else names


def _are_series(
    numbers: list[int], rows: Sequence[Sequence[str]], corner: str | None
) -> bool | None:
    """Whether these are years, or whole numbers that count the columns."""
    years = (
        _are_years(numbers)
        and _in_order(numbers)
        and sum(_are_years(_whole(row)) for row in rows) < _RARE * len(rows)
    )
    default = numbers == list(range(len(numbers)))
    if corner == "" and (years or default):
        return True
    step, next_step = _step(numbers), _step(_whole(rows[0]))
    # Any two rising numbers rise evenly, so only their step tells anything.
    patterned = default or step == 1 or (step > 0 and len(numbers) > 2)
    continued = next_step > 0 and (next_step == step or len(numbers) > 2)
    if not years and (continued or not patterned):
        return False

    counts = step == 1 and len(numbers) > 2
    stands_out = _mostly_fractions(rows) or all(map(_far_from, numbers, zip(*rows, strict=True)))
    if len(numbers) >= (3 if years else _SURELY_NAMES):
        return True
    if stands_out and len(numbers) > 1 and (years or default or counts):
        return True
    telling = len(rows) >= _ENOUGH_ROWS or (years and is_word(corner or ""))
    doubtful = counts or (years and len(numbers) > 1) or (stands_out and telling)
    return None if doubtful else False


def _may_be_scale(first: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether these may be wavelengths, times or doses: in order, and unlike the rows below."""
    values = _values(first)
    if len(values) < max(3, len(first)) or not _in_order(values):
        return False
    if all(map(_far_from, values, zip(*rows, strict=True))):
        return True
    steps = [abs(after - before) for before, after in pairwise(values)]
    even = len(values) >= _SURELY_NAMES and max(steps) <= 1.02 * min(steps)
    unusual = sum(_in_order(_values(row)) for row in rows) < _RARE * len(rows)
    return unusual and (even or len(values) >= _NO_CHANCE_ORDER)


def _in_order(values: Sequence[float]) -> bool:
    """Strictly rising, or strictly falling."""
    distinct = len(set(values)) == len(values)
    return distinct and len({after > before for before, after in pairwise(values)}) < 2


def _values(cells: Sequence[str]) -> list[float]:
    """Parse the cells that are numbers without a thousands separator, under either decimal mark."""
    return [float(cell.replace(",", ".")) for cell in cells if cell and is_plain_number(cell)]


def _whole(cells: Sequence[str]) -> list[int]:
    """The cells as whole numbers, or nothing."""
    whole = all(cell.removeprefix("-").isdecimal() and len(cell) < 19 for cell in cells)
    return list(map(int, cells)) if whole else []


def _are_years(numbers: Sequence[int]) -> bool:
    return bool(numbers) and all(number in _YEARS for number in numbers)


def _step(numbers: Sequence[int]) -> int:
    """By how much they rise, or 0 if they do not rise evenly."""
    steps = {after - before for before, after in pairwise(numbers)}
    return max(0, *steps) if len(steps) == 1 else 0


def _mostly_fractions(rows: Sequence[Sequence[str]]) -> bool:
    cells = [cell for row in rows for cell in row if is_number(cell)]
    return sum(cell.lstrip("-").isdecimal() for cell in cells) < _RARE * len(cells)


def _far_from(number: float, column: Sequence[str]) -> bool:
    values = set(_values(column))
    if len(values) < _ENOUGH_ROWS:
        return False
    margin = (max(values) - min(values)) / 2
    return not min(values) - margin <= number <= max(values) + margin
