"""How a cell spells a number, or the lack of one. Python and polars share these patterns."""

import math
import re
from collections.abc import Iterable
from typing import Literal

from vericlust_common.errors import InputError

Mark = Literal[".", ","]

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", ".", "\\n")
"""In lower case. The last is the `\\N` of database dumps."""
MINUS = "\N{MINUS SIGN}"
GROUP_MARKS = {
    mark: f"[{other} '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
    for mark, other in (".,", ",.")
}
"""What may stand between thousands, by decimal mark."""
NUMBER = {
    mark: f"^[-+{MINUS}]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)(?:[{mark}][0-9]+)?"
    f"|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?$"
    for mark, group in GROUP_MARKS.items()
}

is_plain_number = re.compile(r"([-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?)?$").match
"""Also true of an empty cell."""
_with_point = re.compile(NUMBER["."]).match
_with_comma = re.compile(NUMBER[","]).match


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    return bool(_with_point(cell) or _with_comma(cell))


def plain_value(cell: str) -> float:
    """The number in a cell without thousands separators, under either decimal mark, or NaN."""
    return float(cell.replace(",", ".")) if cell and is_plain_number(cell) else math.nan


def is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower().lstrip("+-") not in (*MISSING, "inf", "infinity")


def decimal_mark(cells: Iterable[str], usual: Mark) -> Mark | None:
    """The mark under which more of the cells are numbers, or None if no number has one.

    "1,234" is a number under both. When all marked cells are like it, the file's `usual` mark is
    taken as a decimal mark, and the other one raises InputError.
    """
    marked = [cell for cell in cells if "." in cell or "," in cell]
    if all(map(_with_point, marked)) and not all(map(_with_comma, marked)):
        return "."  # The usual case, at half the cost of counting.
    lead = sum(bool(_with_point(cell)) - bool(_with_comma(cell)) for cell in marked)
    if lead:
        return "." if lead > 0 else ","
    numbers = list(filter(is_number, marked))
    if doubtful := next((cell for cell in numbers if usual not in cell), None):
        raise InputError(
            f"{doubtful!r} may hold a decimal mark or a thousands separator; "
            "say which mark is the decimal one with --decimal point or --decimal comma"
        )
    return usual if numbers else None
