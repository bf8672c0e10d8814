"""Labels rows from scratch, through the screen that is faster for their shape."""

import numpy as np

from . import byte_screening
from .arrays import Doubles, Indices, Rows, Singles, as_rows
from .byte_screening import ByteScreen, Codes, encode_centers, encode_rows, make_codes, search
from .compiling import inlined, kernel
from .products import PANEL, Panel, Targets
from .screening import (
    GAP,
    break_ties,
    make_narrow,
    make_panel,
    narrow_rows,
    screen,
    targets_around,
)
from .threads import map_rows


def label_rows(rows: Rows, targets: Targets, threads: int) -> tuple[Indices, Singles]:
    """Each row's nearest center by `squared_distance`, the lowest of several that tie.

    Also returns each row's GAP, in the targets' scaled units.
    """
    labels, gaps = np.empty(len(rows), np.uint32), np.empty(len(rows), np.float32)
    k, width = targets.exact.shape

    def in_float32(span: slice) -> None:
        narrow = make_narrow(PANEL, width)
        _in_float32(rows[span], targets, make_panel(targets), narrow, (labels[span], gaps[span]))

    def in_bytes(span: slice) -> None:
        scratch = byte_screening.make_screen(centers, width), make_codes(PANEL, width)
        _in_bytes(rows[span], targets, make_panel(targets), scratch, (labels[span], gaps[span]))

    if use_bytes := byte_screening.pays_off(rows.shape, k):
        encode_centers(targets, targets.everyone, centers := make_codes(k, width))
    map_rows(in_bytes if use_bytes else in_float32, rows.shape, threads)
    return labels, gaps


def nearest_centers(rows: Rows, centers: Doubles, threads: int) -> Indices:
    """The labels of `label_rows`, for centers that are used once."""
    return label_rows(rows, targets_around(centers), threads)[0]


def bytes_suffice(rows: Rows, targets: Targets) -> bool:
    """Whether the 8-bit screen settles enough of a few of these rows, to be worth using on all."""
    k, width = targets.exact.shape
    few = as_rows(rows[:: len(rows) // (2 * PANEL) + 1])
    encode_centers(targets, targets.everyone, centers := make_codes(k, width))
    scratch = byte_screening.make_screen(centers, width), make_codes(PANEL, width)
    out = np.empty(len(few), np.uint32), np.empty(len(few), np.float32)
    _in_bytes(few, targets, make_panel(targets), scratch, out)
    return not scratch[0].record.any()


@kernel
def _in_float32(
    rows: Rows, targets: Targets, panel: Panel, narrow: Singles, out: tuple[Indices, Singles]
) -> None:
    for lane in range(PANEL):
        panel.rows[lane] = lane
    for first in range(0, len(rows), PANEL):
        batch = rows[first : first + PANEL]
        narrow_rows(batch, targets, narrow)
        screen(panel, narrow, targets, targets.everyone)
        break_ties(panel, len(batch), batch, targets, targets.everyone)
        _copy_out(panel, first, len(batch), out)


@kernel
def _in_bytes(
    rows: Rows,
    targets: Targets,
    panel: Panel,
    scratch: tuple[ByteScreen, Codes],
    out: tuple[Indices, Singles],
) -> None:
    byte_screen, codes = scratch
    for first in range(0, len(rows), PANEL):
        batch = rows[first : first + PANEL]
        for lane in range(PANEL):
            panel.rows[lane] = min(lane, len(batch) - 1)
        encode_rows(batch, targets, byte_screen.narrow, codes, np.int64(0))
        search(byte_screen, panel, len(batch), (batch, codes), targets, targets.everyone)
        _copy_out(panel, first, len(batch), out)


@inlined
def _copy_out(panel: Panel, first: int, lanes: int, out: tuple[Indices, Singles]) -> None:
    labels, gaps = out
    for lane in range(lanes):
        labels[np.uint64(first + lane)] = panel.nearest[lane]
        gaps[np.uint64(first + lane)] = panel.results[GAP, lane]
