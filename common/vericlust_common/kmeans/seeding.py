"""Choosing a start: k-means++ on a sample or, for many clusters, on each part of one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from vericlust_common.errors import InputError

from . import lloyd
from .importance import Sample, sample_by_cost, sample_by_weight
from .kernels import kmeans_plus_plus
from .kernels.arrays import Doubles, Rows, as_rows
from .spec import Init, Metric
from .validation import Table, blocks, check_k

_BUDGET = 100_000_000
"""Cells that k-means++ compares in all. Past it the sample shrinks, and then the trials do."""
_MOST_CELLS = 1_000_000
_LEAST_ROWS = 2_000
_LEAST_ROWS_PER_CENTER = 8
_ROUGH_CENTERS = 16
"""Distances to so many centers show which rows lie far from the bulk."""

_TWO_LEVEL_CLUSTERS, _TWO_LEVEL_CELLS = 128, 2 * _BUDGET
"""From here on, k-means++ on the least sample would cost more than two levels do."""
_ROWS_PER_CENTER, _MOST_SAMPLED_VALUES = 32, 2**27
_PILOT_ROWS_PER_CENTER = 128
_COARSE_ITERATIONS, _MOST_FINE_ITERATIONS = 4, 6
_FINE_LABELS_PER_CENTER = 100
"""The fewer rows a center has, the more iterations it gets."""
_SPREAD_VALUES = 2**16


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
    *,
    init: Init = "auto",
    metric: Metric = "euclidean",
) -> Doubles:
    """k distinct centers, spread over the rows with positive weight, which may be memory-mapped.

    They are rows, unless `auto` takes two levels. Raises InputError if there are too few rows.
    """
    require_distinct_rows(rows, k, weights)
    if seed < 0:
        raise InputError(f"The seed must not be negative, but it is {seed}.")
    seeder = _Seeder(rows, weights, np.random.default_rng(seed), raise_if_cancelled, metric)
    cells = _LEAST_ROWS_PER_CENTER * k * k * rows.shape[1]
    if init == "random":
        centers = rows[sample_by_weight(len(rows), weights, k, seeder.random).picks]
    elif init == "auto" and k >= _TWO_LEVEL_CLUSTERS and cells >= _TWO_LEVEL_CELLS:
        centers = seeder.in_two_levels(k)
    else:
        centers = seeder.in_one_level(k)
    return _complete(centers, k, rows, weights)


@dataclass(frozen=True)
class _Seeder:
    """Each method returns up to k centers: fewer if its sample has too few distinct rows."""

    rows: Table
    weights: Rows | None
    random: np.random.Generator
    raise_if_cancelled: Callable[[], None]
    metric: Metric

    def in_one_level(self, k: int) -> Rows:
        """Greedy k-means++, on a sample in which rare, far rows are sure to be."""
        width, trials = self.rows.shape[1], 2 + int(math.log(k))
        size = min(_BUDGET // (k * trials), _MOST_CELLS) // width
        size = max(size, _LEAST_ROWS, _LEAST_ROWS_PER_CENTER * k)
        trials = max(1, min(trials, 40 * _BUDGET // (k * size * width)))
        sample = sample_by_weight(len(self.rows), self.weights, size, self.random)
        if k > 1 and len(sample.picks) == size < len(self.rows):
            pilot = sample.thinned(_PILOT_ROWS_PER_CENTER * _ROUGH_CENTERS, self.random)
            rough = self._spread(pilot, min(k, _ROUGH_CENTERS), 1)
            # Such a sample says as much with fewer rows, which leaves room for more trials.
            size = max(size // 8, min(size, _LEAST_ROWS + _LEAST_ROWS_PER_CENTER * k))
            sample, trials = self._by_cost(rough, pilot, size), 2 * trials
        return self._spread(sample, k, trials)

    def in_two_levels(self, k: int) -> Rows:
        """Divide a sample into about the root of k parts, and cluster each part on its own."""
        parts, width = math.isqrt(k), self.rows.shape[1]
        pilot = sample_by_weight(
            len(self.rows), self.weights, _PILOT_ROWS_PER_CENTER * parts, self.random
        )
        coarse = self._cluster(pilot, parts, _COARSE_ITERATIONS)
        size = min(_ROWS_PER_CENTER * k, max(_MOST_SAMPLED_VALUES // width, 4 * k))
        sample = self._by_cost(coarse, pilot, size)
        order = np.argsort(sample.labels, kind="stable")
        members = np.split(order, np.cumsum(np.bincount(sample.labels))[:-1])
        shares = _shares(sample, k, width)
        iterations = min(_FINE_LABELS_PER_CENTER * k // len(order), _MOST_FINE_ITERATIONS)
        return np.concatenate(
            [
                self._cluster(sample.restricted_to(part), share, iterations)
                for part, share in zip(members, shares.tolist(), strict=True)
                if share
            ]
        )

    def _by_cost(self, centers: Rows, pilot: Sample, size: int) -> Sample:
        self.raise_if_cancelled()
        return sample_by_cost(self.rows, self.weights, (centers, pilot), size, self.random)

    def _cluster(self, sample: Sample, k: int, iterations: int) -> Rows:
        few = sample.thinned(max(_SPREAD_VALUES // self.rows.shape[1], 4 * k), self.random)
        start = self._spread(few, k, 2)
        points = as_rows(self.rows[sample.picks])
        options: dict[str, Any] = {"max_iter": iterations, "metric": self.metric}
        return lloyd.fit(points, start, weights=sample.masses, **options).centers

    def _spread(self, sample: Sample, k: int, trials: int) -> Rows:
        """Greedy k-means++."""
        points = as_rows(self.rows[sample.picks])
        chosen = np.empty(k, np.uint32)
        laid_out = kmeans_plus_plus.lay_out(points, sample.masses)
        chances = self.random.random((k, trials))
        # Native code cannot be interrupted, so it gets a fraction of a second of work at a time.
        step, count, trial = max(1, _BUDGET // (trials * points.size)), 0, 0
        for end in range(step, k + step, step):
            self.raise_if_cancelled()
            count, trial = kmeans_plus_plus.choose(laid_out, chances, chosen[:end], count, trial)
            if count < min(end, k):
                break
        return points[chosen[:count]]


def _shares(sample: Sample, k: int, width: int) -> Any:
    """How many centers each part gets: at least one, and at most as many as it has rows.

    In d dimensions, the sum of squares is least when they go by a part's own to the d/(d+2).
    """
    sizes = np.bincount(sample.labels)
    # A few far rows must not win their part all the centers.
    squares = np.minimum(sample.squares, 4 * np.quantile(sample.squares, 0.99) or np.inf)
    claims = np.bincount(sample.labels, squares * sample.masses) ** (width / (width + 2))
    shares = np.minimum(sizes, 1)
    while (left := k - shares.sum()) and (open_claims := claims * (shares < sizes)).any():
        marks = np.rint(np.cumsum(open_claims) / open_claims.sum() * left).astype(np.int64)
        shares = np.minimum(shares + np.diff(marks, prepend=0), sizes)
    return shares


def _complete(centers: Rows, k: int, rows: Table, weights: Rows | None) -> Doubles:
    """Add distinct rows that the sample missed, or that float32 could not tell apart."""
    found = _distinct(centers)
    for first, block in blocks(rows) if len(found) < k else ():
        if weights is not None:
            block = block[weights[first : first + len(block)] > 0]
        found |= _distinct(block)
        if len(found) >= k:
            break
    if len(found) < k:
        raise InputError(
            f"k is {k:,}, but the data has only {len(found):,} distinct {_rows(len(found))}"
            f"{'' if weights is None else ' with positive weight'}."
        )
    return np.frombuffer(bytearray().join(list(found)[:k])).reshape(k, -1)


def _distinct(rows: Rows) -> dict[Any, None]:
    """The bytes of each distinct row, in order."""
    values = np.ascontiguousarray(rows, np.float64) + 0.0  # Turns -0.0 into 0.0.
    return dict.fromkeys(values.view((np.void, 8 * rows.shape[1])).ravel().tolist())


def _rows(count: int) -> str:
    return "row" if count == 1 else "rows"
