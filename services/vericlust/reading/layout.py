"""Finds the table in the first rows of a file: below any title, with or without a header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from vericlust.reading.cells import MINUS, Mark, is_number, is_word, plain_value
from vericlust.reading.numeric_headers import are_names
from vericlust_common.errors import InputError

HEAD_ROWS = 200
"""How many rows decide the layout."""

ROW_NAMES = "index"
"""What the first column is called if its name is blank, as pandas and R leave it."""

Row = list[str]
_is_infinity = re.compile(r"(?i)[-+]?inf(inity)?").fullmatch


class NoRowsError(InputError):
    """A file has no rows. Among parts that is no fault: Spark writes such files."""


@dataclass(frozen=True)
class Dialect:
    """What the user says about a file. Whatever is None is worked out from the file."""

    separator: str | None = None
    decimal: Mark | None = None
    header: bool | None = None
    encoding: str | None = None
    """UTF-8 if None."""
    na_values: tuple[str, ...] = ()
    """Further texts and numbers that stand for a missing value."""
    keep_totals: bool = False
    known_names: tuple[str, ...] = ()
    """A row that has all of these is a header, even if they are numbers."""
    counted: bool = False
    """The caller knows which rows to expect, so a doubtful first row is left to it."""
    keep_text: str | None = None
    """This column stays as it was typed, leading zeros and all."""
    all_text: bool = False
    """Every column does."""

    @property
    def na_words(self) -> list[str]:
        """Those of `na_values` that are no numbers, in lower case."""
        return [each.strip().lower() for each in self.na_values if is_word(each.strip())]

    @property
    def na_numbers(self) -> list[float]:
        texts = (each.strip().replace(MINUS, "-") for each in self.na_values)
        return [float(each) if _is_infinity(each) else plain_value(each) for each in texts]


@dataclass(frozen=True)
class TableLayout:
    """Where the table starts in a file, how wide it is, and its column names if it has any."""

    names: Row | None
    start: int
    """The position of the first row of data."""
    width: int
    notes: list[str]


def usual_width(head: Sequence[Row]) -> int:
    """The commonest length of a row; of two as common, that of the later row."""
    widths = Counter(map(len, filter(any, reversed(head))))
    return widths.most_common(1)[0][0] if widths else 0


def find_layout(head: Sequence[Row], dialect: Dialect) -> TableLayout:
    """Take the fullest row of words above the numbers for the header. Raises InputError."""
    rows = {at: row for at, row in enumerate(head) if any(row) and not _is_comment(row)}
    if words := dialect.na_words:
        rows = {at: _with_gaps(row, words) for at, row in rows.items()}
    if not rows:
        raise NoRowsError("it is empty")
    width = usual_width(list(rows.values()))
    numeric = _numeric_columns(list(rows.values()), width)
    full = [at for at, row in rows.items() if 2 * _filled(row) > width] or list(rows)
    if dialect.header is not False:
        preamble = _titles_like_data(rows, numeric)
        full = [at for at in full if at not in preamble] or full
    whole = (at for at in full if len(rows[at]) >= width)
    first = next((at for at in whole if _holds_data(rows[at], numeric)), None)

    if dialect.header is False:
        header = None
    elif first is None:
        header = full[0]
    elif above := [at for at in full if at < first and any(map(is_word, _at(rows[at], numeric)))]:
        header = _fullest({at: rows[at] for at in above}, width)
    elif dialect.header or set() < set(dialect.known_names) - {ROW_NAMES} <= set(rows[first]):
        header = first
    else:
        header = first if _numbers_are_names(rows, first, numeric, dialect) else None

    if header is None:
        top = start = min([full[0], *(at for at, row in rows.items() if not is_word(row[0]))])
        names = _commented_names(head[start - 1], width) if start else None
    else:
        top, start, names = header, header + 1, head[header]
    titles = [" ".join(filter(None, row)) for at, row in rows.items() if at < top]
    notes = [f"Skipped {title[:60]!r} above the table." for title in titles[-1:]]
    if header is not None and header == first and not dialect.header:
        notes.append(
            f"Took the numbers on line {start} for column names; if not, pass --no-header."
        )
    if names is None and dialect.header is None:
        notes.append(f"Read line {start + 1} as data; if it names the columns, pass --header.")
    return TableLayout(names, start, width, notes)


def _with_gaps(row: Row, words: Sequence[str]) -> Row:
    return ["NA" if cell.lower() in words else cell for cell in row]


def _fullest(rows: dict[int, Row], width: int) -> int:
    """Pick the row with the most filled cells.

    Of two adjacent rows that are as full, the first wins: the second is data with a stray word.
    """
    fullness = {at: (len(row) == width, len(set(row) - {""})) for at, row in rows.items()}
    best = max(reversed(rows), key=fullness.__getitem__)
    while width > 1 and fullness.get(best - 1) == fullness[best]:
        best -= 1
    return best


def _is_comment(row: Row) -> bool:
    return row[0] == "#" or row[0].startswith("# ")


def _commented_names(row: Row, width: int) -> Row | None:
    """The header that `numpy.savetxt` writes, or one whose first column is called "#"."""
    if not row or not _is_comment(row):
        return None
    names = row[-width:] if row[0] == "#" and len(row) <= width + 1 else [row[0][2:], *row[1:]]
    return names if len(names) == width and all(names) else None


def _filled(row: Row) -> int:
    """How many cells are filled. The first counts anyway: pandas and R leave it blank."""
    return len(row) - row[1:].count("")


def _numeric_columns(rows: Sequence[Row], width: int) -> list[int]:
    """Find the numeric columns from the lower half of the rows, below any title or header."""
    lower = [row for row in rows[len(rows) // 2 :][-20:] if len(row) == width]
    return [
        position
        for position, cells in enumerate(zip(*lower, strict=True))
        if sum(map(is_number, cells)) >= max(1, sum(map(is_word, cells)))
    ]


def _at(row: Row, positions: Sequence[int]) -> Row:
    return [row[position] for position in positions if position < len(row)]


def _holds_data(row: Row, numeric: Sequence[int]) -> bool:
    cells = _at(row, numeric)
    return sum(map(is_number, cells)) >= max(1, sum(map(is_word, cells)))


def _titles_like_data(rows: dict[int, Row], numeric: Sequence[int]) -> set[int]:
    """Lines such as `Samples,30`, which a row of words follows before any plain row of data."""
    for at, row in rows.items():
        cells = _at(row, numeric)
        if cells and len(cells) == len(numeric) and all(map(is_word, cells)):
            return {above for above in rows if above < at and is_word(rows[above][0])}
        set_apart = at == min(rows) and at + 1 not in rows
        if any(map(is_number, cells)) and not any(map(is_word, cells)) and not set_apart:
            break
    return set()


def _numbers_are_names(
    rows: dict[int, Row], first: int, numeric: Sequence[int], dialect: Dialect
) -> bool:
    """Whether a first row like `0,1,2` or `country,2020,2021` is a header. Raises InputError."""
    cells = _at(rows[first], numeric)
    below = [row for at, row in rows.items() if at > first]
    corner = rows[first][0] if all(row[0] for row in below) else "NA"
    names = are_names(cells, [_at(row, numeric) for row in below], corner)
    worded = any(map(is_word, cells))
    if names or dialect.counted:
        return names or worded
    if names is None or worded:
        raise InputError(
            f"line {first + 1} ({', '.join(rows[first][:6])}) may be column names or data; "
            "say which with --header or --no-header"
        )
    return False
