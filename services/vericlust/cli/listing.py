"""Plain tables, which read well in a terminal and in a pipe."""

from collections.abc import Iterable, Sequence
from datetime import datetime

import typer

from vericlust.cli.options import printable


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[name.upper() for name in header], *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        typer.echo(printable("  ".join(cells).rstrip()))


def local_time(unix_seconds: float) -> str:
    return datetime.fromtimestamp(unix_seconds).isoformat(" ", "seconds")
