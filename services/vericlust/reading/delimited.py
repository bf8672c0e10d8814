"""Reads CSV and its relatives. The first rows settle the dialect, and polars reads the rest."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from vericlust.reading.cells import Mark, decimal_mark, is_number, is_plain_number
from vericlust.reading.layout import (
    HEAD_ROWS,
    Dialect,
    NoRowsError,
    Row,
    TableLayout,
    find_layout,
    usual_width,
)
from vericlust.reading.memory import Source, open_bytes, require_cells, require_memory, size_of
from vericlust.reading.names import fold
from vericlust.reading.sheets import Sheet, find_mark, require_width, unique_names
from vericlust_common.errors import InputError

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = "\t;,|"
_SPACES = " "  # As a separator, this stands for any run of spaces and tabs.
_MAX_CELL_CHARACTERS = 2**26  # Under the wrong separator, a whole line is one cell.
_MAX_LINE_CHARACTERS = 2**22
_HEAD_CHARACTERS = 2**20
_MAPPED_BYTES = 2**18  # polars maps a file, which for a smaller one costs more than copying it.
_SPLIT_BYTES = 2**14  # Starting polars' reader costs more than splitting so much text in Python.
_LIKE_ZLIB = (b"x^", b"x\x01", b"x\xda")


class _Format(NamedTuple):
    """What the first rows of a file settle."""

    separator: str
    layout: TableLayout
    mark: Mark | None
    """None until a number shows it."""
    numeric: list[bool]
    """For each column, whether it has held only plain numbers."""


def read_delimited(source: Source, dialect: Dialect, batch_bytes: int | None) -> Iterator[Sheet]:
    """Read a text file as one sheet, or as several of about `batch_bytes`. Raises InputError."""
    with _open_text(source, dialect.encoding) as stream:
        lines = _head(stream)
        ends_seen = stream.newlines if isinstance(stream.newlines, tuple) else [stream.newlines]
        form = _find_format(lines, dialect)
        if batch_bytes and size_of(source) > batch_bytes:
            yield from _read_batches(_pieces(lines, stream, batch_bytes), form, dialect)
            return
        if isinstance(source, bytes):  # Held whole, while polars copies its text.
            require_memory(4 * len(source), "its text")
        # polars reads only UTF-8, and must count the lines as they were counted here.
        if dialect.encoding is not None or "\r" in ends_seen:
            require_memory(4 * size_of(source), "decoding it")
            source = ("".join(lines) + stream.read()).encode()
    yield _read_rows(source, form, dialect, 0)


def _find_format(lines: list[str], dialect: Dialect) -> _Format:
    if lines and lines[0].lstrip().startswith(("{", "[[", "[\n", "<?xml", "<!DOC", "<html")):
        raise InputError("it looks like markup, or JSON without objects; save the table as CSV")
    separator = dialect.separator or _find_separator(lines, dialect.decimal)
    reader = _split(lines, separator)
    head, ends = [], [0]
    for row in reader:
        head.append(list(map(str.strip, row)))
        ends.append(reader.line_num)
    require_width(usual_width(head))
    layout = _fit_header(find_layout(head, dialect), head, separator)
    body = head[layout.start :]
    layout = replace(layout, start=ends[layout.start])  # A quoted name may span lines.
    mark = dialect.decimal or decimal_mark(chain.from_iterable(body), _usual_mark(separator))
    return _Format(separator, layout, mark, _plainly_numeric(body, layout, dialect))


def _usual_mark(separator: str) -> Mark:
    return "," if separator == ";" else "."


def _pieces(head: list[str], stream: io.TextIOWrapper, size: int) -> Iterator[bytes]:
    """The text in pieces that end where a row does, which is never between quotation marks."""
    lines = [*head, stream.read(size)]
    while any(lines):
        quoted, added = sum(each.count('"') for each in lines if '"' in each) % 2, 0
        for line in _lines(stream):
            lines.append(line)
            quoted, added = quoted ^ line.count('"') % 2, added + len(line)
            if not quoted or added > 4 * _MAX_LINE_CHARACTERS:  # The mark may stand for inches.
                break
        yield "".join(lines).encode()
        lines = [stream.read(size)]


def _read_batches(pieces: Iterator[bytes], form: _Format, dialect: Dialect) -> Iterator[Sheet]:
    dialect, before = replace(dialect, keep_totals=True), 0
    for piece in pieces:
        with suppress(NoRowsError):
            sheet = _read_rows(piece, form, dialect, before)
            dialect = replace(dialect, decimal=",") if sheet.decimal == "," else dialect
            yield sheet
        form = form._replace(
            layout=replace(form.layout, start=0), mark=form.mark or dialect.decimal
        )
        before += piece.count(b"\n")


def _read_rows(source: Source, form: _Format, dialect: Dialect, before: int) -> Sheet:
    """`before` is the number of the file's lines that come before `source`."""
    separator, layout, mark, numeric = form
    require_cells(_count_rows(source, layout.start), layout.width, size := size_of(source))
    if separator == _SPACES and not _is_single_spaced(source):
        with _open_text(source, "latin-1") as stream:  # Any bytes pass through unchanged.
            spaced = (b" ".join(line.encode("latin-1").split()) for line in _lines(stream))
            source = b"\n".join(spaced)
    with open_bytes(source) as raw:
        if (start := raw.read(2)) in _LIKE_ZLIB:  # polars would unpack a header such as `x^2`.
            source = codecs.BOM_UTF8 + start + raw.read()

    def read(numeric: Sequence[bool]) -> pl.DataFrame:
        types = [pl.Float64 if flag else pl.String for flag in numeric]
        with open_bytes(source) as file:  # polars takes no path that is not UTF-8.
            text = file.read() if size < _MAPPED_BYTES else None
            if text and size < _SPLIT_BYTES and (cells := _split_plain(text, form, types)):
                return pl.DataFrame(cells)
            return pl.read_csv(
                file if text is None else text,
                has_header=False,
                separator=separator,
                skip_lines=layout.start,
                schema={str(at): each for at, each in enumerate(types)},
                missing_columns="insert",
                decimal_comma=mark == ",",
            )

    def sheet(cells: pl.DataFrame, known: Mark | None) -> Sheet:
        decimal = known or find_mark(cells, _usual_mark(separator))
        placed = replace(layout, start=before + layout.start)
        return Sheet.of_cells(cells, placed, decimal, totals=not dialect.keep_totals)

    # Even under `decimal_comma`, polars would read the thousands point of 1.234 as a decimal mark.
    header = 0 if before else len("".join(layout.names or []))
    if mark != "," or not _has_point(source, after=header):
        # Parsing numbers while reading is much the faster way, but cannot say which cell is wrong,
        # and panics at a lone quotation mark.
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return sheet(read(numeric), mark)
    try:
        cells = read([False] * layout.width)
    except pl.exceptions.PolarsError as error:
        raise InputError(_find_broken_line(source, separator, layout, before)) from error
    return sheet(cells, dialect.decimal or (mark if before else None))


def _split_plain(
    text: bytes, form: _Format, types: Sequence[type[pl.DataType]]
) -> list[pl.Series] | None:
    """The columns that polars' reader would give, if that takes no more than splitting lines."""
    text = text.replace(b"\r\n", b"\n")
    if form.mark == "," or not text.isascii() or b'"' in text or b"\r" in text:
        return None
    lines = text.decode().removesuffix("\n").split("\n")[form.layout.start :]
    rows = [line.split(form.separator) for line in lines]
    if not all(lines) or set(map(len, rows)) != {len(types)}:
        return None
    try:
        return [
            pl.Series(str(at), [cell or None for cell in cells], pl.String).cast(types[at])
            for at, cells in enumerate(zip(*rows, strict=True))
        ]
    except pl.exceptions.InvalidOperationError:
        return None


def _open_text(source: Source, encoding: str | None = None) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_bytes(source), encoding or "utf-8-sig")


def _lines(stream: io.TextIOWrapper) -> Iterator[str]:
    for number, line in enumerate(iter(partial(stream.readline, _MAX_LINE_CHARACTERS), ""), 1):
        if len(line) == _MAX_LINE_CHARACTERS:
            raise _too_long(number)
        yield line


def _head(stream: io.TextIOWrapper) -> list[str]:
    lines, size = [], 0
    for line in islice(_lines(stream), HEAD_ROWS):
        lines.append(line)
        if (size := size + len(line)) > _HEAD_CHARACTERS:
            break
    if lines:
        lines[0] = lines[0].removeprefix("\N{BYTE ORDER MARK}")
    return lines


def _count_rows(source: Source, start: int) -> int:
    """Count the lines below `start`. Raises InputError for a huge row, which polars would copy."""
    count, unbroken, quoted = 0, 0, False
    with open_bytes(source) as stream:
        for _ in range(start):
            stream.readline()
        while chunk := stream.read(2**18):
            codes = np.frombuffer(chunk, np.uint8)
            ends = int(np.count_nonzero(codes == ord("\n")))
            quotes = int(np.count_nonzero(codes == ord('"'))) if b'"' in chunk else 0
            unbroken = unbroken + len(chunk) if not ends or (quoted and not quotes) else 0
            count, quoted = count + ends, quoted != quotes % 2
            if unbroken > 4 * _MAX_LINE_CHARACTERS:  # A character takes up to four bytes.
                if quoted:
                    raise InputError(f"a quotation mark above line {start + count} is never closed")
                raise _too_long(start + count + 1)
    return count


def _too_long(line: int) -> InputError:
    return InputError(f"line {line} is longer than {_MAX_LINE_CHARACTERS:,} characters")


def _has_point(source: Source, after: int) -> bool:
    with open_bytes(source) as stream:
        stream.seek(after)
        return any(b"." in chunk for chunk in iter(partial(stream.read, 2**20), b""))


def _is_single_spaced(source: Source) -> bool:
    """Whether single spaces part the cells, as from `numpy.savetxt`, so polars can read them."""
    with open_bytes(source) as stream:
        last = b"\n"
        while chunk := stream.read(2**18):
            blank = np.frombuffer(last + chunk, np.uint8) <= ord(" ")
            if b"\t" in chunk or b"\r" in chunk or (blank[1:] & blank[:-1]).any():
                return False
            last = chunk[-1:]
    return last != b" "


def _split(lines: Iterable[str], separator: str) -> "Reader":
    if separator == _SPACES:
        lines = (" ".join(line.split()) for line in lines)
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    return csv.reader(lines, delimiter=separator)


def _find_separator(lines: Sequence[str], decimal: Mark | None) -> str:
    """Pick the separator that yields the most numbers, in lines of equally many cells."""
    filled = [line for line in lines if line.strip(_SEPARATORS + " \n")]
    last_lines = filled[len(filled) // 2 :][-20:]  # Below any title and header.
    # Only tabs can mark an empty cell, and the line "a,b" shows that commas are no decimal marks.
    spaced = not any("\t" in line or ("," in line and " " not in line) for line in filled)
    candidates = _SPACES + _SEPARATORS
    # Commas can be both separators and decimal marks only where cells are quoted.
    if decimal == "," and not any('"' in line for line in filled[1:] or filled):
        candidates = candidates.replace(",", "")
    scores, text = {}, "".join(last_lines)
    for separator in candidates:  # Of two that score the same, the earlier wins.
        if separator != _SPACES and separator not in text:
            continue
        rows = [list(map(str.strip, row)) for row in _split(last_lines, separator)]
        if (width := usual_width(rows)) < 2:
            continue
        cells = [cell for row in rows if len(row) == width for cell in row]
        numbers = sum(map(is_number, cells))
        # Text is full of spaces, so they beat another separator only by leaving no word at all.
        strong = separator != _SPACES or (spaced and numbers == len(cells))
        if strong or numbers:
            scores[separator] = (strong, numbers)
    return max(scores, key=scores.__getitem__, default="\t")  # Any will do for one column.


def _fit_header(layout: TableLayout, head: Sequence[Row], separator: str) -> TableLayout:
    """Make sure that each name stands above its column. Raises InputError."""
    body = head[layout.start :]
    if layout.names is None:
        above = head[layout.start - 1] if layout.start else []
        if separator == "," and layout.width == 2 and len(above) == 1 and above[0][:1] != "#":
            raise InputError(
                f"line {layout.start} has one cell and the rows have two; if the commas are "
                "decimal marks, pass --decimal comma, and otherwise remove that line"
            )
        return layout
    names = layout.names
    filled = (at + 1 for row in body for at, cell in enumerate(row) if cell)
    used = max(filled, default=0) if len(names) < layout.width else layout.width
    if separator.isspace() and len(names) == layout.width - 1 == used - 1:
        return replace(layout, names=["", *names])  # R's write.table does not name the row names.
    if len(names) < min(used, layout.width) or (separator == _SPACES and len(names) > layout.width):
        raise InputError(
            f"line {layout.start} names {len(names)} columns, but the rows have {layout.width}"
        )
    return replace(layout, width=max(layout.width, len(names)))


def _plainly_numeric(body: Sequence[Row], layout: TableLayout, dialect: Dialect) -> list[bool]:
    return [
        not dialect.all_text
        and fold(name) != fold(dialect.keep_text or "")
        and all(map(is_plain_number, [row[at] for row in body if at < len(row)]))
        for at, name in enumerate(unique_names(layout.names or [], layout.width))
    ]


def _find_broken_line(source: Source, separator: str, layout: TableLayout, before: int) -> str:
    """Look for the line at which a file cannot be parsed, since polars does not say."""
    with _open_text(source) as stream:
        quoted = [0]
        reader = _split(islice(_lines(stream), layout.start, None), separator)
        for row in reader:
            line = before + layout.start + reader.line_num
            if len(row) > layout.width:
                return f"line {line} has {len(row)} cells, but the table has {layout.width} columns"
            if any('"' in cell or "\n" in cell for cell in row):
                quoted.append(line)
    return f"a quotation mark is out of place or never closed, at or before line {quoted[-1]}"
