"""The kernel for many clusters in few columns, where only nearby centers matter.

No row of a cluster is nearer to a center that lies over twice the cluster's radius from its own.
So distant centers add nothing to a cluster's drift, and its rows are screened against a short
list. In return a row's gap is capped: beyond the cap, an unlisted center might be next.
"""

from typing import Any, NamedTuple

import numpy as np

from . import simd
from .arrays import Doubles, Indices, Integer, Singles, aligned, round_up
from .compiling import helper, kernel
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
from .screening import GAP, UPPER
from .simd import DOUBLES

_LONGEST_LIST = 256
_CAP = 0.5
"""The largest gap that a row may claim, in radii of its cluster."""
_PANEL_COST = 25
"""What filling a panel costs, in centers multiplied."""
_STRIDE = 4 * DOUBLES


class Neighborhoods(NamedTuple):
    """By cluster, in scaled units."""

    members: Indices
    """The centers within reach, its own included, ascending."""
    sizes: Indices
    """How many they are. Past `members`' width, the cluster has no list."""
    caps: Singles
    last_expiry: Doubles
    """No row of the cluster expires later."""
    radii: Doubles
    """No row is farther from the center. This grows with every move, until it is renewed."""
    fresh_radii: Doubles
    """The same for the rows screened since the last renewal."""
    renew_at: Doubles
    """The drift by which every row has been screened since the last renewal."""
    seen: Singles
    """By share first: the largest distance of a row screened in this iteration."""
    columns: Doubles
    """The centers, transposed."""


class Neighbors(Hamerly):
    """The kernel that compares a row only with the centers near its own."""

    def __init__(self, state: State, workspaces: int) -> None:
        super().__init__(state, workspaces)
        k, width = state.targets.exact.shape
        self.stretch = max(self.stretch, 512 * k)
        self._near = Neighborhoods(
            members=np.empty((k, min(k // 2, _LONGEST_LIST)), np.uint32),
            sizes=np.full(k + 1, k, np.uint32),
            caps=np.zeros(k + 1, np.float32),
            last_expiry=np.zeros(k),
            radii=np.zeros(k),
            fresh_radii=np.zeros(k),
            renew_at=np.zeros(k),
            seen=np.zeros((workspaces, k + 16), np.float32),
            columns=aligned((width, round_up(k, _STRIDE)), np.float64),
        )
        self._near.columns[:, k:] = np.inf
        longest = min(self.stretch, len(state.rows) // workspaces + 1)
        self._sorted = np.empty((workspaces, longest), np.uint32)
        self._ends = np.empty((workspaces, k + 16), np.uint32)

    def sweep(self, workspace: Workspace) -> int:
        scratch = self._sorted[workspace.share], self._ends[workspace.share]
        return _sweep(self.state, workspace, self._near, *scratch)

    def follow_centers(self) -> None:
        _survey(self.state, self._near)


@helper
def _rescan(
    state: State, workspace: Workspace, near: Neighborhoods, moved: Integer, batch: Any
) -> Integer:
    """Screen a batch of (rows, candidates), and keep count of the moves."""
    panel, (queued, candidates) = workspace.panel, batch
    for done in range(0, len(queued), PANEL):
        for lane in range(screen_rows(state, workspace, queued[done:], candidates)):
            row, nearest = panel.rows[lane], panel.nearest[lane]
            upper = panel.results[UPPER, lane]
            near.seen[workspace.share, nearest] = max(near.seen[workspace.share, nearest], upper)
            cap = min(near.caps[nearest], near.caps[state.labels[row]])
            moved = relabel(
                state, workspace, moved, row, (nearest, min(panel.results[GAP, lane], cap))
            )
    return moved


@kernel
def _sweep(
    state: State, workspace: Workspace, near: Neighborhoods, grouped: Indices, ends: Indices
) -> int:
    """Group the rows in doubt by cluster, and screen each group against the cluster's list."""
    k, changed = len(state.targets.exact), 0
    for first in range(workspace.begin, workspace.end, len(workspace.queue)):
        queued = workspace.queue[: queue_expired(state, workspace, first)]
        for cluster in range(k + 1):
            ends[cluster] = 0
        for row in queued:
            ends[state.labels[row]] += 1
        placed = 0
        for cluster in range(k + 1):
            placed, ends[cluster] = placed + ends[cluster], placed
        for row in queued:
            grouped[ends[state.labels[row]]] = row
            ends[state.labels[row]] += 1

        begin, unlisted, moved = 0, 0, np.int64(0)
        for cluster in range(k + 1):
            group, size = grouped[begin : ends[cluster]], near.sizes[cluster]
            begin += len(group)
            if size <= near.members.shape[1] and (
                len(group) * (k + _PANEL_COST) >= PANEL * (size + _PANEL_COST)
            ):
                moved = _rescan(
                    state, workspace, near, moved, (group, near.members[cluster, :size])
                )
            else:  # These rows are better off sharing full panels with others.
                for row in group:
                    queued[unlisted] = row
                    unlisted += 1
        moved = _rescan(state, workspace, near, moved, (queued[:unlisted], state.targets.everyone))
        changed = apply_moves(state, workspace, moved, changed)
    return changed


@helper
def _update_radius(state: State, near: Neighborhoods, cluster: int) -> float:
    fresh = near.fresh_radii[cluster]
    for share in range(len(near.seen)):
        fresh = max(fresh, near.seen[share, cluster])
        near.seen[share, cluster] = 0
    radius = max(near.radii[cluster], fresh)
    if state.drift[cluster] >= near.renew_at[cluster]:
        radius, fresh = fresh, 0.0
        near.renew_at[cluster] = near.last_expiry[cluster]
    near.fresh_radii[cluster] = fresh + state.sums.moves[cluster]
    near.radii[cluster] = radius + state.sums.moves[cluster]
    return near.radii[cluster] * ROUND_UP  # type: ignore[no-any-return]


@kernel
def _survey(state: State, near: Neighborhoods) -> None:
    """List each cluster's neighbors, and charge its drift with their moves alone."""
    centers, moves, scale = state.targets.exact, state.sums.moves, state.targets.scale
    k, width = centers.shape
    for cluster in range(k):
        for column in range(width):
            near.columns[column, cluster] = centers[cluster, column]
    for cluster in range(k):
        radius = _update_radius(state, near, cluster)
        cap = _CAP * radius
        # A center this far away leaves every row all the gap that it can claim.
        harmless = 2 * radius + max(near.last_expiry[cluster] - state.drift[cluster], cap)
        limit = (harmless * ROUND_UP / scale) ** 2 + 1e-300
        size, loss = 0, 0.0
        for first in range(0, k, _STRIDE):
            squares = simd.splat(0.0, _STRIDE)
            for column in range(width):
                step = simd.load(near.columns, (column, first), _STRIDE) - centers[cluster, column]
                squares = simd.multiply_add(step, step, squares)
            within = simd.less_bits(squares, limit)
            while within:
                lane = simd.lowest_bit(within)
                within &= within - 1
                other, apart = first + lane, np.sqrt(simd.lane(squares, lane)) * scale
                if other != cluster:
                    loss = max(loss, min(moves[cluster] + moves[other], harmless - apart))
                if apart <= (2 * radius + cap) * ROUND_UP:
                    if size < near.members.shape[1]:
                        near.members[cluster, size] = other
                    size += 1
        near.sizes[cluster], near.caps[cluster] = size, cap
        state.drift[cluster] = (state.drift[cluster] + loss) * ROUND_UP
        near.last_expiry[cluster] = max(near.last_expiry[cluster], state.drift[cluster] + cap)
