"""The data that trials run on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array, Blob
from vericlust_drills.experiments.grids import Data

MAX_GENERATED_CELLS = 2 * 10**8


class Sample(NamedTuple):
    """The data of one trial."""

    rows: Blob
    k: int
    start: Array | None = None
    weights: Array | None = None


class Source:
    """Reads or generates a grid's data set, and gives each trial its sample."""

    def __init__(self, data: Data, folder: Path, rng: Generator) -> None:
        """Raises InputError."""
        self.name, self._data = data.name, data
        if data.files:
            self._rows = Blob(_read([folder / name for name in data.files]))
        elif data.rows * data.columns > MAX_GENERATED_CELLS:
            raise InputError(f"{data.name}: at most {MAX_GENERATED_CELLS:,} cells can be generated")
        else:
            self._rows = Blob(_generate(data, rng) + data.offset)
        count, self._weights = self._rows.ref.shape[0], None
        if data.heavy_rows:
            self._weights = np.ones(count)
            self._weights[rng.permutation(count)[: data.heavy_rows]] = count / 20

    def draw(self, rng: Generator) -> Sample:
        data, rows, start = self._data, self._rows.read(), None
        if data.varied:
            return awkward(data, rng)
        if data.start == "random":
            start = rows[rng.integers(len(rows), size=data.k)]
        return Sample(self._rows, data.k, start, self._weights)


def _read(paths: list[Path]) -> Array:
    from vericlust.reading import read_table

    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist; name the folder of the data with --data")
    tables = [read_table(path, missing="drop").rows for path in paths]
    if len({table.shape[1] for table in tables}) > 1:
        raise InputError(f"{', '.join(map(str, paths))} do not have the same columns")
    return np.concatenate(tables, dtype=np.float64)


def _generate(data: Data, rng: Generator) -> Array:
    tiny = 3 * data.tiny_clusters
    if tiny and (data.tiny_clusters >= data.k or tiny >= data.rows):
        raise InputError(f"{data.name}: the tiny clusters leave no rows or clusters for the others")
    rows = _blobs((data.rows - tiny, data.columns), data.k - data.tiny_clusters, rng)
    if not tiny:
        return rows
    # So far out that losing one tiny cluster's center multiplies the inertia.
    middles = rng.normal(scale=2 * np.sqrt(data.rows), size=(data.tiny_clusters, data.columns))
    far = middles.repeat(3, axis=0) + rng.normal(size=(tiny, data.columns))
    return rng.permutation(np.concatenate([rows, far]))


def _blobs(shape: tuple[int, int], k: int, rng: Generator) -> Array:
    """Unit Gaussians that overlap in any dimension, so that runs take many iterations."""
    middles = rng.normal(scale=3 / np.sqrt(shape[1]), size=(k, shape[1]))
    return middles[rng.integers(k, size=shape[0])] + rng.normal(size=shape)


def awkward(limits: Data, rng: Generator) -> Sample:
    """Data with some of the traits that trip tolerances, tie-breaking and guards."""

    def one_in(count: int) -> bool:
        return bool(rng.integers(count) == 0)

    count, columns, k = (
        round(most ** rng.random() ** 0.5) for most in (limits.rows, limits.columns, limits.k)
    )
    rows = _blobs((count, columns), k, rng)
    if one_in(3):  # ties
        rows = np.round(rows, int(rng.integers(2)))
    if one_in(5):  # duplicates
        rows = rows[rng.integers(count // 4 + 1, size=count) % count]
    if one_in(6):  # collinear rows
        rows = np.outer(rows[:, 0], rng.normal(size=columns))
    if one_in(6):  # a constant column
        rows[:, 0] = 7.0
    if one_in(4):  # unlike scales
        rows = rows * 10.0 ** rng.integers(-6, 7, size=columns)
    if one_in(8):  # a far outlier
        rows[0] = np.abs(rows).max() * 10.0 ** rng.integers(3, 10)
    if one_in(3):  # a large offset
        rows = rows + np.abs(rows).mean() * 10.0 ** rng.integers(3, 9)
    if one_in(4):
        rows = rows.astype(np.float32)
    weights = None
    if one_in(4):
        weights = rng.lognormal(sigma=2, size=count) * (rng.random(count) > 0.2)
        weights[0] = 1.0
    if one_in(3):  # a start that may repeat a center or leave a cluster empty
        return Sample(Blob(rows), k, rows[rng.integers(count, size=k)].astype(np.float64), weights)
    distinct = len(np.unique(rows if weights is None else rows[weights > 0], axis=0))
    return Sample(Blob(rows), min(k, distinct), None, weights)
