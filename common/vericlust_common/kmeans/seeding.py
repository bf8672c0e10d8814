"""The default start: k-means++ on a bounded sample."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vericlust_common.errors import InputError

from .kernels import kmeans_plus_plus
from .kernels.arrays import Doubles, Rows, round_up
from .kernels.kmeans_plus_plus import BLOCK
from .kernels.screening import typical_row
from .validation import Table, blocks, check_k

_BUDGET = 100_000_000
"""Cells compared in all. Past it the sample shrinks to its least, and then the trials do."""
_MOST_CELLS = 1_000_000
_LEAST_ROWS = 2_000
_LEAST_ROWS_PER_CENTER = 8


def require_distinct_rows(rows: Table, k: int, weights: Rows | None = None) -> None:
    """Raise InputError unless there are k distinct rows with positive weight."""
    check_k(k)
    if k > len(rows):
        raise InputError(f"k is {k:,}, but the data has only {len(rows):,} {_rows(len(rows))}.")
    # Nearly always the first few rows settle it, and by their first column alone.
    if weights is not None or len(set(rows[: 2 * k][:, 0].tolist())) < k:
        _complete(np.empty((0, rows.shape[1])), k, rows, weights)


def choose_start(
    rows: Table,
    k: int,
    seed: int,
    weights: Rows | None = None,
    raise_if_cancelled: Callable[[], None] = lambda: None,
) -> Doubles:
    """k distinct rows with positive weight, spread over the data. The rows may be memory-mapped.

    Raises InputError if there are not that many.
    """
    require_distinct_rows(rows, k, weights)
    if seed < 0:
        raise InputError(f"The seed must not be negative, but it is {seed}.")
    random = np.random.default_rng(seed)
    width, trials = rows.shape[1], 2 + int(math.log(k))
    size = min(_BUDGET // (k * trials), _MOST_CELLS) // width
    size = max(size, _LEAST_ROWS, _LEAST_ROWS_PER_CENTER * k)
    trials = max(1, min(trials, 40 * _BUDGET // (k * size * width)))

    picks, masses = _sample(len(rows), weights, size, random)
    sample = np.asarray(rows[picks], np.float64)
    chosen = np.empty(k, np.uint32)
    laid_out, chances = _lay_out(sample, masses), random.random((k, trials))
    # Native code cannot be interrupted, so it gets a fraction of a second of work at a time.
    step, count, trial = max(1, _BUDGET // (trials * sample.size)), 0, 0
    for end in range(step, k + step, step):
        raise_if_cancelled()
        count, trial = kmeans_plus_plus.choose(laid_out, chances, chosen[:end], count, trial)
        if count < min(end, k):
            break
    return sample[chosen] if count == k else _complete(sample[chosen[:count]], k, rows, weights)


def _sample(
    count: int, weights: Rows | None, size: int, random: np.random.Generator
) -> tuple[NDArray[np.intp], Doubles]:
    """Ascending indices of about `size` rows, and the weight that each stands for."""
    if weights is None:
        picks = np.arange(count) if count <= size else random.choice(count, size, replace=False)
        return np.sort(picks), np.ones(len(picks))
    weights = np.asarray(weights, np.float64)
    if np.count_nonzero(weights) <= size:
        picks = np.flatnonzero(weights)
        return picks, weights[picks]
    # Priority sampling: heavy rows are sure to be taken, and light ones stand for those left out.
    priorities = weights / (1 - random.random(count))
    order = np.argpartition(priorities, -size - 1)
    picks = np.sort(order[-size:])
    return picks, np.maximum(weights[picks], priorities[order[-size - 1]])


def _lay_out(sample: Doubles, masses: Doubles) -> kmeans_plus_plus.Sample:
    count, width = sample.shape
    offsets = sample - typical_row(sample)
    scaled = np.zeros((round_up(count, BLOCK), width), np.float32)
    scaled[:count] = offsets / (np.abs(offsets).max() or 1.0)
    costs = np.zeros((3, len(scaled) // BLOCK, BLOCK), np.float32)
    costs[0].reshape(-1)[:count] = masses / masses.max()
    return kmeans_plus_plus.Sample(
        columns=scaled.reshape(-1, BLOCK, width).transpose(0, 2, 1).copy(),
        weights=costs[0].copy(),
        costs=costs,
        totals=costs.sum(axis=2, dtype=np.float64).cumsum(axis=1),
    )


def _complete(centers: Doubles, k: int, rows: Table, weights: Rows | None) -> Doubles:
    """Add distinct rows that the sample missed, or that float32 could not tell apart."""
    found = _distinct(centers)
    for first, block in blocks(rows):
        if weights is not None:
            block = block[weights[first : first + len(block)] > 0]
        found |= _distinct(block)
        if len(found) >= k:
            return np.array([np.frombuffer(key) for key in list(found)[:k]])
    raise InputError(
        f"k is {k:,}, but the data has only {len(found):,} distinct {_rows(len(found))}"
        f"{'' if weights is None else ' with positive weight'}."
    )


def _distinct(rows: Rows) -> dict[Any, None]:
    """The bytes of each distinct row, in order."""
    values = np.ascontiguousarray(rows, np.float64) + 0.0  # Turns -0.0 into 0.0.
    return dict.fromkeys(values.view((np.void, 8 * rows.shape[1])).ravel().tolist())


def _rows(count: int) -> str:
    return "row" if count == 1 else "rows"
