"""The general kernel, and what the others build on: one bound per row (after Hamerly).

A row's gap is how much farther its second-nearest center is than its nearest. Moving centers can
eat into the gaps of a cluster's rows by no more than the cluster's drift, so a row keeps its label
until the drift has used up its gap. Only then is it screened again.
"""

from typing import Any, NamedTuple

import numpy as np

from .arrays import Doubles, Indices, Integer, Rows, Singles
from .compiling import inlined, kernel
from .products import PANEL, Panel, Targets
from .screening import GAP, break_ties, screen
from .sums import Sums, transfer

ROUND_UP = 1 + 2.0**-22
ROUND_DOWN = 1 - 2.0**-22
"""Factors that outweigh a few float32 roundings."""


class State(NamedTuple):
    """A run of Lloyd's algorithm between two iterations."""

    rows: Rows
    weights: Doubles
    narrow: Singles
    labels: Indices
    """k until a row is first assigned."""
    expiry: Singles
    """The drift of its cluster at which a row's label is in doubt again."""
    drift: Singles
    """By label, summed over all iterations."""
    targets: Targets
    sums: Sums


class Workspace(NamedTuple):
    """One thread's rows and scratch space."""

    share: int
    begin: int
    end: int
    queue: Indices
    """Rows in doubt. The workspace is swept in stretches of this length."""
    routes: Indices
    """The (row, source, target) of those that changed cluster."""
    log: Indices
    """The (row, target) of all that changed cluster in the last sweep."""
    panel: Panel


class Hamerly:
    """Screens a row in doubt against every center. The other kernels override both methods."""

    needs_narrow_rows = True

    def __init__(self, state: State, workspaces: int) -> None:
        self.state = state
        self.stretch = 16_384
        """How many rows to search at a time for those in doubt."""

    def sweep(self, workspace: Workspace) -> int:
        """Give the workspace's rows their nearest centers, and count those that changed."""
        return _sweep(self.state, workspace)

    def follow_centers(self) -> None:
        """Loosen the bounds by as much as the centers have just moved."""
        _drift_by_fastest(self.state.sums.moves, self.state.drift)


@inlined
def queue_expired(state: State, workspace: Workspace, first: int) -> Integer:
    """Queue the rows in doubt in the stretch from `first`, and count them."""
    count = np.uint64(0)
    for row in range(np.uint64(first), np.uint64(min(first + len(workspace.queue), workspace.end))):
        workspace.queue[count] = row
        count += np.uint64(state.expiry[row] <= state.drift[state.labels[row]])
    return np.int64(count)


@inlined
def relabel(
    state: State, workspace: Workspace, moved: Integer, row: Integer, verdict: Any
) -> Integer:
    """Record a row's (nearest center, gap). `moved` counts the moves noted, before and after."""
    nearest, gap = verdict
    state.expiry[row] = (gap + state.drift[nearest]) * np.float32(ROUND_DOWN)
    source = state.labels[row]
    if source == nearest:
        return moved
    workspace.routes[moved, 0], workspace.routes[moved, 1], workspace.routes[moved, 2] = (
        row,
        source,
        nearest,
    )
    state.labels[row] = nearest
    return moved + 1


@inlined
def apply_moves(state: State, workspace: Workspace, moved: Integer, logged: Integer) -> Integer:
    """Add a stretch's moves to the sums and the log, and return the log's new length."""
    for slot in range(moved):
        workspace.log[logged + slot, 0] = workspace.routes[slot, 0]
        workspace.log[logged + slot, 1] = workspace.routes[slot, 2]
    transfer(state.sums, workspace.share, state.rows, state.weights, workspace.routes[:moved])
    return logged + moved


@inlined
def screen_rows(state: State, workspace: Workspace, queued: Indices, candidates: Indices) -> int:
    """Find the nearest candidates of the first rows in `queued`, and count the lanes filled."""
    panel, lanes = workspace.panel, min(PANEL, len(queued))
    for lane in range(np.uint64(min(len(panel.rows), len(queued)))):
        panel.rows[lane] = queued[lane]
    screen(panel, state.narrow, state.targets, candidates)
    break_ties(panel, lanes, state.rows, state.targets, candidates)
    return lanes


@kernel
def _sweep(state: State, workspace: Workspace) -> int:
    panel, changed = workspace.panel, np.int64(0)
    for first in range(workspace.begin, workspace.end, len(workspace.queue)):
        queued, moved = workspace.queue[: queue_expired(state, workspace, first)], np.int64(0)
        for done in range(0, len(queued), PANEL):
            for lane in range(screen_rows(state, workspace, queued[done:], state.targets.everyone)):
                verdict = panel.nearest[lane], panel.results[GAP, lane]
                moved = relabel(state, workspace, moved, panel.rows[lane], verdict)
        changed = apply_moves(state, workspace, moved, changed)
    return int(changed)


@kernel
def _drift_by_fastest(moves: Doubles, drift: Singles) -> None:
    """A gap shrinks by at most the move of the row's own center and that of the fastest other."""
    fastest = next_fastest = 0.0
    for move in moves:
        next_fastest = max(next_fastest, min(move, fastest))
        fastest = max(fastest, move)
    for cluster in range(len(moves)):
        other = next_fastest if moves[cluster] == fastest else fastest
        drift[cluster] = (drift[cluster] + moves[cluster] + other) * ROUND_UP
