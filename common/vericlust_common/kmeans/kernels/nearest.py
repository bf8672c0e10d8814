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


class Labeller:
    """One thread's scratch space, for labelling rows again and again while the centers move."""

    def __init__(self, targets: Targets) -> None:
        self._targets, self._panel = targets, make_panel(targets)
        self._narrow = make_narrow(PANEL, targets.exact.shape[1])

    def label(self, rows: Rows) -> tuple[Indices, Singles]:
        """As `label_rows`."""
        if byte_screening.pays_off(rows.shape, len(self._targets.exact)):
            return self.label_in_bytes(rows)[0]
        out = np.empty(len(rows), np.uint32), np.empty(len(rows), np.float32)
        _in_float32(rows, self._targets, self._panel, self._narrow, out)
        return out

    def label_in_bytes(self, rows: Rows) -> tuple[tuple[Indices, Singles], bool]:
        """Also returns whether the last of these rows could do without float32."""
        targets, (k, width) = self._targets, self._targets.exact.shape
        encode_centers(targets, targets.everyone, centers := make_codes(k, width))
        scratch = byte_screening.make_screen(centers, width), make_codes(PANEL, width)
        out = np.empty(len(rows), np.uint32), np.empty(len(rows), np.float32)
        _in_bytes(rows, targets, self._panel, scratch, out)
        return out, not scratch[0].record.any()


def label_rows(rows: Rows, targets: Targets, threads: int) -> tuple[Indices, Singles]:
    """Each row's nearest center by `squared_distance`, the lowest of several that tie.

    Also returns each row's GAP, in the targets' scaled units.
    """
    parts = map_rows(lambda span: Labeller(targets).label(rows[span]), rows.shape, threads)
    if len(parts) == 1:
        return parts[0]
    labels, gaps = zip(*parts, strict=True)
    return np.concatenate(labels), np.concatenate(gaps)


def nearest_centers(rows: Rows, centers: Doubles, threads: int) -> Indices:
    """The labels of `label_rows`, for centers that are used once."""
    return label_rows(rows, targets_around(centers), threads)[0]


def bytes_suffice(rows: Rows, targets: Targets) -> bool:
    """Whether the 8-bit screen settles enough of a few of these rows, to be worth using on all."""
    return Labeller(targets).label_in_bytes(as_rows(rows[:: len(rows) // (2 * PANEL) + 1]))[1]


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
