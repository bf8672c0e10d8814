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
    rows: Blob
    k: int
    start: Array | None = None
    weights: Array | None = None


class Source:
    """Raises InputError."""

    def __init__(self, data: Data, folder: Path, rng: Generator) -> None:
        self.name, self._data = data.name, data
        if data.files:
            self._rows = Blob(_read([folder / name for name in data.files]))
        elif data.rows * data.columns > MAX_GENERATED_CELLS:
            raise InputError(f"{data.name}: at most {MAX_GENERATED_CELLS:,} cells can be generated")
        else:
            self._rows = Blob(_blobs((data.rows, data.columns), data.k, rng) + data.offset)

    def draw(self, rng: Generator) -> Sample:
        return awkward(self._data, rng) if self._data.varied else Sample(self._rows, self._data.k)


def _read(paths: list[Path]) -> Array:
    from vericlust.reading import read_table

    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist; name the folder of the data with --data")
    tables = [read_table(path, missing="drop").rows for path in paths]
    if len({table.shape[1] for table in tables}) > 1:
        raise InputError(f"{', '.join(map(str, paths))} do not have the same columns")
    return np.concatenate(tables, dtype=np.float64)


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
