"""The kernel for many columns: a lower bound for every row and center (after Elkan).

A row in doubt is measured only against the centers that its bounds do not rule out. Bounds are
stored with the center's path so far added in, so that they need no update when centers move.
"""

from typing import Any, NamedTuple

import numpy as np

from . import simd
from .arrays import Indices, Integer, Singles, aligned, round_up
from .compiling import helper, inlined, kernel
from .hamerly import (
    ROUND_UP,
    Hamerly,
    State,
    Workspace,
    apply_moves,
    queue_expired,
    relabel,
    screen_rows,
)
from .products import PANEL
from .screening import FLOOR, GAP, UPPER, prefetch_row, relative_error
from .simd import SINGLES

_STRIDE = 4 * SINGLES


class Bounds(NamedTuple):
    """In scaled units, in which no distance exceeds 1."""

    lower: Singles
    """By row and center: the distance is at least this minus `paths`. Infinite for its own."""
    upper: Singles
    """By row: the distance to its own center is at most this plus `paths`."""
    paths: Singles
    """How far each center has moved in all."""
    slack: float
    """Covers the rounding of coordinates to float32, and of adding and subtracting a path."""
    centers: Indices
    """0, 1, 2 and so on, to transpose by."""
    scores: Singles
    """By share first: a panel's scores, transposed."""


def bytes_needed(rows: int, k: int) -> int:
    return 4 * rows * round_up(k, SINGLES)


class Elkan(Hamerly):
    """The kernel that keeps a lower bound for each row and center."""

    def __init__(self, state: State, workspaces: int) -> None:
        super().__init__(state, workspaces)
        rows, padded = len(state.rows), round_up(len(state.targets.exact), SINGLES)
        self._bounds = Bounds(
            lower=aligned((rows, padded), np.float32, np.empty),
            upper=np.empty(rows, np.float32),
            paths=np.zeros(padded, np.float32),
            slack=2.0**-20,
            centers=np.arange(padded, dtype=np.uint32),
            scores=aligned((workspaces, PANEL, padded), np.float32),
        )

    def sweep(self, workspace: Workspace) -> int:
        return _sweep(self.state, workspace, self._bounds)

    def follow_centers(self) -> None:
        super().follow_centers()
        moves = self.state.sums.moves
        paths = self._bounds.paths[: len(moves)]
        paths[:] = (paths + moves) * ROUND_UP
        self._bounds = self._bounds._replace(slack=2.0**-20 * (1 + float(paths.max())))


@inlined
def _measure(state: State, bounds: Bounds, row: Integer, center: Integer) -> float:
    """Renew the lower bound on one distance, and return an upper bound."""
    width = state.narrow.shape[1]
    squares = simd.splat(np.float32(0), _STRIDE)
    whole = width // _STRIDE * _STRIDE
    for column in range(0, whole, _STRIDE):
        values = simd.load(state.narrow, (row, column), _STRIDE)
        step = values + simd.load(state.targets.narrow, (center, column), _STRIDE)
        squares = simd.multiply_add(step, step, squares)
    if whole < width:
        values = simd.load_row(state.narrow, (row, whole), _STRIDE, 0)
        step = values + simd.load_row(state.targets.narrow, (center, whole), _STRIDE, 0)
        squares = simd.multiply_add(step, step, squares)
    distance = np.sqrt(simd.total(squares))
    error = distance * relative_error(width // _STRIDE) + bounds.slack
    bounds.lower[row, center] = distance - error + bounds.paths[center]
    return distance + error  # type: ignore[no-any-return]


@inlined
def _lower(bounds: Bounds, row: Integer, first: int) -> Any:
    return simd.load(bounds.lower, (row, first), SINGLES) - simd.load(bounds.paths, first, SINGLES)


@inlined
def _nearest_other(bounds: Bounds, row: Integer) -> Any:
    least = simd.splat(np.float32(np.inf), SINGLES)
    for first in range(0, len(bounds.paths), SINGLES):
        least = simd.minimum(_lower(bounds, row, first), least)
    return simd.least(least)


@inlined
def _tighten(state: State, bounds: Bounds, row: Integer, nearest: Integer) -> Any:
    """Measure a row against its own center and its rivals, unless screening is cheaper.

    Returns the nearest of those measured, and an upper bound on its distance.
    """
    upper = _measure(state, bounds, row, nearest)
    own, rivals = nearest, 0
    for first in range(0, len(bounds.paths), SINGLES):
        rivals += simd.count_bits(simd.less_bits(_lower(bounds, row, first), upper))
    if rivals <= 3 + len(bounds.paths) // 6:
        for first in range(0, len(bounds.paths), SINGLES):
            open_lanes = simd.less_bits(_lower(bounds, row, first), upper)
            while open_lanes:
                center = np.uint32(first + simd.lowest_bit(open_lanes))
                open_lanes &= open_lanes - 1
                if center != own:
                    distance = _measure(state, bounds, row, center)
                    if distance < upper:
                        nearest, upper = center, distance
    bounds.lower[row, nearest] = np.inf
    return nearest, upper


@helper
def _rescan(
    state: State, workspace: Workspace, bounds: Bounds, moved: Integer, queued: Indices
) -> Integer:
    """Screen rows against every center, renew all their bounds, and keep count of the moves."""
    panel, scores, padded = workspace.panel, bounds.scores[workspace.share], len(bounds.paths)
    for done in range(0, len(queued), PANEL):
        lanes = screen_rows(state, workspace, queued[done:], state.targets.everyone)
        for lane in range(0, lanes, SINGLES):
            for first in range(0, padded, SINGLES):
                simd.transpose(scores, (lane, first), panel.scores, bounds.centers, first)
        for lane in range(lanes):
            row, nearest = panel.rows[lane], panel.nearest[lane]
            for first in range(0, padded, SINGLES):
                score = simd.load(scores, (lane, first), SINGLES)
                lower = simd.sqrt(simd.maximum(score * 2.0 + panel.results[FLOOR, lane], 0.0))
                paths = simd.load(bounds.paths, first, SINGLES)
                simd.store(bounds.lower, (row, first), lower - bounds.slack + paths)
            for unused in range(len(state.targets.exact), padded):
                bounds.lower[row, unused] = np.inf
            bounds.lower[row, nearest] = np.inf
            bounds.upper[row] = panel.results[UPPER, lane] + bounds.slack - bounds.paths[nearest]
            moved = relabel(state, workspace, moved, row, (nearest, panel.results[GAP, lane]))
    return moved


@kernel
def _sweep(state: State, workspace: Workspace, bounds: Bounds) -> int:
    changed = np.int64(0)
    for first in range(workspace.begin, workspace.end, len(workspace.queue)):
        unsettled, moved = 0, np.int64(0)
        queued = workspace.queue[: queue_expired(state, workspace, first)]
        for slot in range(len(queued)):
            row, upcoming = queued[slot], queued[min(slot + 2, len(queued) - 1)]
            if state.labels[upcoming] < len(state.targets.exact):
                prefetch_row(bounds.lower, upcoming)
                prefetch_row(state.narrow, upcoming)
            nearest, gap = state.labels[row], 0.0
            if nearest < len(state.targets.exact):
                upper = bounds.upper[row] + bounds.paths[nearest]
                gap = _nearest_other(bounds, row) - upper - bounds.slack
                if not gap > 0:
                    nearest, upper = _tighten(state, bounds, row, nearest)
                    bounds.upper[row] = upper - bounds.paths[nearest]
                    gap = _nearest_other(bounds, row) - upper - bounds.slack
            if gap > 0:
                moved = relabel(state, workspace, moved, row, (nearest, np.float32(gap)))
            else:
                workspace.queue[unsettled] = row
                unsettled += 1
        moved = _rescan(state, workspace, bounds, moved, workspace.queue[:unsettled])
        changed = apply_moves(state, workspace, moved, changed)
    return int(changed)
