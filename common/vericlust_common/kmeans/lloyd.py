"""Lloyd's algorithm, exactly.

A distance is the float64 sum of squared differences, left to right, and a tie goes to the lowest
index. A center is its cluster's exact mean, rounded once; an empty cluster keeps its center. The
kernels differ only in the distances that they can skip, so the result is the same, bit for bit,
for every kernel, thread count and order of the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from vericlust_common.errors import InputError

from .kernels import byte_products, byte_screening, elkan, screening, sums
from .kernels.arrays import Doubles, Rows, Singles, as_centers, as_rows, as_weights
from .kernels.hamerly import Hamerly, State, Workspace
from .kernels.nearest import bytes_suffice, nearest_centers
from .kernels.neighbors import Neighbors
from .kernels.quantized import Quantized
from .kernels.threads import RowThreadPool, split_rows
from .paths import Moves, PassCounter, Path, moves_between
from .spec import Metric

KernelName = Literal["hamerly", "neighbors", "elkan", "quantized"]
KERNELS: dict[KernelName, type[Hamerly]] = {
    "hamerly": Hamerly,
    "neighbors": Neighbors,
    "elkan": elkan.Elkan,
    "quantized": Quantized,
}


@dataclass(frozen=True)
class Run:
    """How a run ended."""

    labels: NDArray[np.int32]
    centers: Doubles
    """The means of `labels` or, if the run was capped, those of the labels one pass earlier."""
    iterations: int
    """Assignment passes, counting a last one that changed nothing, but none past `max_iter`."""
    converged: bool
    path: Path | None = None
    """The passes that have not been reported yet."""


def fit(
    rows: Rows,
    start: Rows,
    *,
    weights: Rows | None = None,
    max_iter: int | None = None,
    tolerance: float = 0.0,
    metric: Metric = "euclidean",
    threads: int = 1,
    kernel: KernelName | None = None,
    resumes: tuple[PassCounter, NDArray[np.int32]] | None = None,
    on_pass: Callable[[Moves, bool], None] | None = None,
) -> Run:
    """Iterate from `start` until no label changes, on input that passed `validation`.

    Under the cosine `metric`, rows and start must have unit length, as `as_points` makes them.
    `resumes` gives the count and the labels of a run that has reached the centers `start`. Those
    labels only say what counts as a move. `on_pass` gets each pass's moves, and whether it is the
    last.
    """
    rows = as_rows(rows)
    centers, weights = as_centers(start, rows), as_weights(weights, rows)
    if not len(rows):
        raise InputError("The data has no rows.")
    if max_iter is not None and max_iter < 1:
        raise InputError(f"max_iter must be at least 1, not {max_iter}.")
    counter, earlier = (
        (resumes[0].copy(), resumes[1])
        if resumes
        else (PassCounter(max_iter=max_iter, tolerance=tolerance), None)
    )
    # Each thread has sums of its own, which should stay small beside its rows.
    spans = split_rows(rows.shape, min(threads, len(rows) // (8 * len(centers))))
    with RowThreadPool(len(spans)) as pool:
        state = _prepare(rows, centers, weights, metric, spans, pool)
        kind = KERNELS[kernel or _kernel_for(state)]
        if kind.needs_narrow_rows:
            state = state._replace(narrow=_narrowed(state, spans, pool))
        labels = state.labels.view(np.int32)
        method = kind(state, len(spans))
        workspaces = [_workspace(share, span, method) for share, span in enumerate(spans)]
        take_means = partial(sums.take_means, state.sums, state.targets)
        while True:
            counts = pool.map(method.sweep, workspaces)
            logs = [each.log[:count] for each, count in zip(workspaces, counts, strict=True)]
            if earlier is not None:
                logs, earlier = [moves_between(earlier, labels)], None
            counter.count(sum(map(len, logs)), centers, take_means)
            if on_pass:
                on_pass(np.concatenate(logs), counter.ended)
            if counter.ended:
                return Run(labels, centers, counter.iterations, counter.converged)
            method.follow_centers()


def assign(rows: Rows, centers: Rows, threads: int = 1) -> NDArray[np.int32]:
    """The labels that one assignment pass of `fit` gives, found without its bounds."""
    rows = as_rows(rows)
    return nearest_centers(rows, as_centers(centers, rows), threads).view(np.int32)


def choose_kernel(shape: tuple[int, ...], k: int, *, in_bytes: bool = True) -> KernelName:
    """The kernel that is usually fastest for this shape, among those that fit in memory."""
    rows, columns = shape
    spare_bytes = 4 * rows * columns + 200_000_000
    bounds_fit = columns >= 128 and elkan.bytes_needed(rows, k) <= spare_bytes
    bounds_pay = bounds_fit and k * columns >= 40_000
    # Without a dot-product instruction, bytes beat those bounds only on the largest products.
    slow_bytes = byte_products.SPEED < 4 and k * columns < 500_000
    if in_bytes and byte_screening.pays_off(shape, k) and not (bounds_pay and slow_bytes):
        return "quantized"
    if bounds_pay:
        return "elkan"
    if columns <= 8 and k >= max(80, 5 * 4 ** (columns - 1)) and rows >= 16 * k:
        return "neighbors"
    return "hamerly"


def _kernel_for(state: State) -> KernelName:
    """Where 8 bits are too coarse, as with an outlier column, bounds usually do well instead."""
    shape, k = state.rows.shape, len(state.targets.exact)
    in_bytes = byte_screening.pays_off(shape, k) and bytes_suffice(state.rows, state.targets)
    return choose_kernel(shape, k, in_bytes=in_bytes)


def _prepare(
    rows: Rows,
    centers: Doubles,
    weights: Doubles,
    metric: Metric,
    spans: list[slice],
    pool: RowThreadPool,
) -> State:
    def measure(span: slice) -> Doubles:
        box = np.array([rows[0], rows[0]], np.float64)
        sums.widen_box(rows[span], box)
        return box

    corners = np.concatenate(pool.map(measure, spans))
    points = np.concatenate([corners, centers])
    diagonal = points.max(axis=0) - points.min(axis=0)
    # A center of unit length can leave the box around its rows.
    diameter = 2.01 if metric == "cosine" else float(np.sqrt(diagonal @ diagonal))
    origin = screening.typical_row(rows)
    targets = screening.make_targets(centers, origin, diameter)
    k = len(centers)
    return State(
        rows=rows,
        weights=weights,
        narrow=np.empty((0, 0), np.float32),
        labels=np.full(len(rows), k, np.uint32),
        expiry=np.zeros(len(rows), np.float32),
        drift=np.zeros(k + 1, np.float32),
        targets=targets,
        sums=sums.make_sums(
            np.abs(corners).max(axis=0), weights, (len(spans), k, len(rows)), metric
        ),
    )


def _narrowed(state: State, spans: list[slice], pool: RowThreadPool) -> Singles:
    rows, narrow = state.rows, screening.make_narrow(*state.rows.shape)
    pool.map(lambda span: screening.narrow_rows(rows[span], state.targets, narrow[span]), spans)
    return narrow


def _workspace(share: int, span: slice, method: Hamerly) -> Workspace:
    stretch = min(method.stretch, span.stop - span.start)
    queue, routes = np.empty(stretch, np.uint32), np.empty((stretch, 3), np.uint32)
    log = np.empty((span.stop - span.start, 2), np.uint32)
    panel = screening.make_panel(method.state.targets)
    return Workspace(share, span.start, span.stop, queue, routes, log, panel)
