"""The kernel for embeddings, on which bounds for each center rule out little.

It screens in 8 bits, and only against the centers that have just moved. A row whose own center
stood still is nearer to it than to any other that did. A row whose center moved has a lower bound
on its distance to the others, and meets those that stood still only if that does not rule them out.
"""

from typing import Any, NamedTuple

import numpy as np

from .arrays import Doubles, Indices, Integer
from .byte_screening import (
    ByteScreen,
    Codes,
    encode_centers,
    encode_rows,
    least_square,
    make_codes,
    make_screen,
    search,
)
from .compiling import helper, inlined, kernel
from .hamerly import ROUND_DOWN, ROUND_UP, Hamerly, State, Workspace, apply_moves, relabel
from .products import PANEL, Panel
from .screening import GAP, UPPER, is_nearer, quick_square

_MOST_MOVING = 0.9
"""With a larger share of the centers moving, it is cheaper to screen against all at once."""


class Bounds(NamedTuple):
    """In scaled units."""

    codes: Codes
    upper: Doubles
    """By row: on the distance to its own center."""
    lower: Doubles
    """By row: on the distance to any other."""
    moves: Doubles
    """By label: how far its center has just moved. Last, the farthest move."""
    moving: Indices
    """The centers to screen first."""


class Quantized(Hamerly):
    """The kernel that screens in 8 bits, and skips the centers that have not moved."""

    needs_narrow_rows = False

    def __init__(self, state: State, workspaces: int) -> None:
        super().__init__(state, workspaces)
        (rows, width), everyone = state.rows.shape, state.targets.everyone
        self._centers = make_codes(len(everyone), width)
        encode_centers(state.targets, everyone, self._centers)
        self._screens = [make_screen(self._centers, width) for _ in range(workspaces)]
        self._encoded = False
        self._bounds = Bounds(
            make_codes(rows, width),
            upper=np.full(rows, np.inf),
            lower=np.zeros(rows),
            moves=np.zeros(len(everyone) + 1),
            moving=everyone,
        )

    def sweep(self, workspace: Workspace) -> int:
        state, screen = self.state, self._screens[workspace.share]
        if not self._encoded:
            rows = state.rows[workspace.begin : workspace.end]
            encode_rows(rows, state.targets, screen.narrow, self._bounds.codes, workspace.begin)
        return _sweep(state, workspace, self._bounds, screen)

    def follow_centers(self) -> None:
        targets, moves = self.state.targets, self.state.sums.moves
        moving = np.flatnonzero(moves).astype(np.uint32)
        encode_centers(targets, moving, self._centers)
        few = len(moving) <= _MOST_MOVING * len(moves)
        self._encoded = True
        self._bounds = self._bounds._replace(
            moves=np.append(moves, moves.max()), moving=moving if few else targets.everyone
        )


@kernel
def _sweep(state: State, workspace: Workspace, bounds: Bounds, screen: ByteScreen) -> int:
    changed, everyone = np.int64(0), state.targets.everyone
    for first in range(workspace.begin, workspace.end, len(workspace.queue)):
        queued, moved = _queue_doubtful(state, workspace, bounds, first), np.int64(0)
        if len(bounds.moving) < len(everyone):
            queued, moved = _screen_moving(state, workspace, bounds, screen, queued)
        for lane in range(PANEL):
            screen.ceilings[lane] = np.inf
        panel = workspace.panel
        for done in range(0, queued, PANEL):
            lanes = _fill(panel, workspace.queue[done:queued])
            search(screen, panel, lanes, (state.rows, bounds.codes), state.targets, everyone)
            for lane in range(lanes):
                row = panel.rows[lane]
                bounds.upper[row], bounds.lower[row] = _screened_bounds(panel, lane)
                moved = relabel(state, workspace, moved, row, (panel.nearest[lane], np.float32(0)))
        changed = apply_moves(state, workspace, moved, changed)
    return int(changed)


@inlined
def _queue_doubtful(state: State, workspace: Workspace, bounds: Bounds, first: int) -> Integer:
    """Queue the stretch's rows that a move may have taken from their center, and count them."""
    count = np.int64(0)
    for row in range(first, min(first + len(workspace.queue), workspace.end)):
        bounds.upper[row] = (bounds.upper[row] + bounds.moves[state.labels[row]]) * ROUND_UP
        lower = (bounds.lower[row] - bounds.moves[-1]) * ROUND_DOWN
        if bounds.upper[row] < lower:
            bounds.lower[row] = lower
        elif len(bounds.moving):
            workspace.queue[count] = row
            count += 1
    return count


@helper
def _screen_moving(
    state: State, workspace: Workspace, bounds: Bounds, screen: ByteScreen, queued: Integer
) -> tuple[Integer, Integer]:
    """Settle rows by the moving centers. Returns how many stay in the queue, and how many moved."""
    panel, left, moved = workspace.panel, np.int64(0), np.int64(0)
    for done in range(0, queued, PANEL):
        lanes = _fill(panel, workspace.queue[done:queued])
        for lane in range(lanes):
            row = panel.rows[lane]
            still = not bounds.moves[state.labels[row]]
            screen.ceilings[lane] = bounds.upper[row] * ROUND_UP if still else np.inf
        search(screen, panel, lanes, (state.rows, bounds.codes), state.targets, bounds.moving)
        for lane in range(lanes):
            row, nearest = panel.rows[lane], panel.nearest[lane]
            least = least_square(panel, lane)
            if least > screen.ceilings[lane] ** 2:
                bounds.lower[row] = min(bounds.lower[row], np.sqrt(least) * ROUND_DOWN)
                continue
            upper, lower = _screened_bounds(panel, lane)
            if not bounds.moves[state.labels[row]]:
                nearest, upper, other = _nearer(state, row, state.labels[row], nearest)
                lower = min(lower, other) if nearest == panel.nearest[lane] else other
            elif not upper < bounds.lower[row]:
                square = quick_square(state.rows, row, state.targets.exact, nearest)
                upper = _distances(state, square)[1]
                if not upper < bounds.lower[row]:
                    workspace.queue[left] = row
                    left += 1
                    continue
            bounds.upper[row], bounds.lower[row] = upper, min(bounds.lower[row], lower)
            moved = relabel(state, workspace, moved, row, (nearest, np.float32(0)))
    return left, moved


@inlined
def _fill(panel: Panel, queued: Indices) -> int:
    """Put the first rows of the queue into the panel, and count the lanes filled."""
    for lane in range(len(panel.rows)):
        panel.rows[lane] = queued[min(lane, len(queued) - 1)]
    return min(PANEL, len(queued))


@inlined
def _screened_bounds(panel: Panel, lane: int) -> tuple[float, float]:
    """A lane's upper bound on the nearest candidate's distance, and lower bound on the others'."""
    upper = float(panel.results[UPPER, lane])
    return upper, (upper * ROUND_DOWN + panel.results[GAP, lane]) * ROUND_DOWN


@inlined
def _distances(state: State, square: float) -> tuple[float, float]:
    """The least and the greatest scaled distance for which `quick_square` gives this."""
    scale = state.targets.scale
    low, high = np.sqrt(max(square - 1e-300, 0.0)), np.sqrt(square + 1e-300)
    return low * scale * ROUND_DOWN, high * scale * ROUND_UP


@inlined
def _nearer(state: State, row: Integer, own: Integer, rival: Integer) -> Any:
    """The nearer of two centers, an upper bound on its distance, and a lower one on the other's."""
    rows, centers = state.rows, state.targets.exact
    squares = quick_square(rows, row, centers, own), quick_square(rows, row, centers, rival)
    if is_nearer(rows, row, centers, (own, rival), squares):
        return rival, _distances(state, squares[1])[1], _distances(state, squares[0])[0]
    return own, _distances(state, squares[0])[1], _distances(state, squares[1])[0]
