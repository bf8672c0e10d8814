"""A fitted model: all that it takes to label new rows as a job labelled its own."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import msgspec
import numpy as np

from vericlust.arrays import as_rows, column_names
from vericlust.reading import Batch, Dialect, Preparation, is_paths, stream_rows
from vericlust.reading.names import fold
from vericlust.reading.table import with_gaps
from vericlust.results.batches import arranged
from vericlust.results.measures import Measure
from vericlust.results.sources import Reading
from vericlust.wording import counted, listed
from vericlust_common.errors import InputError
from vericlust_common.kmeans.validation import LARGEST_VALUE, SMALLEST_LENGTH
from vericlust_common.machine import usable_cores
from vericlust_common.protocol.payloads import Array

DROPPED = -1
"""The label of a dropped row in an array. In a table, its cells are empty."""
_FIXED_OPTIONS = {"columns", "columns_named", "part", "scale"}
_LEAST_VALUES, _MOST_VALUES = 2**18, 2**24
"""In a block of an array. A small one stays in the cache while it is scaled and labelled."""
_ROWS_PER_CENTER = 64
"""The centers are made ready for each block, which must cost little beside labelling it."""

T = TypeVar("T")


@dataclass(frozen=True)
class Prediction:
    """The labels of consecutive rows of the input. The first three have a value for each."""

    labels: Array
    """-1 for a row that was dropped for its missing values."""
    distances: Array
    """To the row's center, in the units that were clustered. NaN for a dropped row."""
    far: Array
    """Whether the row is farther from every center than the model's `far_beyond`."""
    filled: Array
    """For each column of the model, how many missing values were filled in."""
    ids: list[str] | None = None
    first: int = 0
    """How many rows of the input came before."""
    notes: list[str] = field(default_factory=list)
    """What the user should know about how the file was read."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A job's centers, with the steps that led from its input to the rows that it clustered.

    Its methods take files as the command line does, a frame, whose columns are matched by name, or
    an array with the model's columns in order. They raise InputError.

    Files are read as the job's were, unless `missing`, `id_column`, `header`, `separator`,
    `decimal`, `encoding`, `na_values` or `keep_totals` is given.
    """

    job: str
    measure: Measure
    preparation: Preparation
    scaled_centers: Array
    """In the units that were clustered."""
    reading: Reading
    far_beyond: float | None = None
    """None if the job came without a sample of its rows. Then no row is far."""

    def __repr__(self) -> str:
        clusters, columns = self.scaled_centers.shape
        shape = f"{counted(clusters, 'cluster')} in {counted(columns, 'column')}"
        return f"<{self.measure.algorithm} model of job {self.job}: {shape}>"

    @property
    def columns(self) -> list[str]:
        return list(self.preparation.columns)

    @property
    def centers(self) -> Array:
        """In the input's units."""
        scaling = self.preparation.scaling
        return self.scaled_centers if scaling is None else scaling.undo(self.scaled_centers)

    def predict(self, data: Any, **options: Any) -> Array:
        """Each row's cluster, or -1 for a row that is dropped for its missing values."""

        def labels(batch: Batch, threads: int) -> Array:
            return in_place(self._nearest(batch, threads), batch.kept, DROPPED)

        return np.concatenate(list(self._map(labels, data, options)))

    def label(self, data: Any, **options: Any) -> Prediction:
        """Each row's cluster, its distance to that center, whether that is far, and its id."""
        parts = list(self.stream(data, **options))
        return Prediction(
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.distances for part in parts]),
            np.concatenate([part.far for part in parts]),
            np.sum([part.filled for part in parts], axis=0),
            parts[0].ids and [each for part in parts for each in part.ids or ()],
            notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
        )

    def stream(self, data: Any, **options: Any) -> Iterator[Prediction]:
        """As `label`, but a batch at a time, for data that does not fit in memory."""
        return self._map(self._prediction, data, options)

    def reading_with(self, **options: Any) -> Reading:
        """How files are read, given these options."""
        if unknown := options.keys() - (set(Reading.__struct_fields__) - _FIXED_OPTIONS):
            raise InputError(f"{min(unknown)!r} is no option for labelling data")
        try:
            return msgspec.convert(msgspec.to_builtins(self.reading) | options, Reading)
        except msgspec.ValidationError as error:
            raise InputError(f"bad option for reading data: {error}") from error

    def _map(
        self, work: Callable[[Batch, int], T], data: Any, options: dict[str, Any]
    ) -> Iterator[T]:
        """Do `work` on each batch of the data, in order. It is told how many threads it has."""
        reading = self.reading_with(**options)
        preparation = replace(self.preparation, missing=reading.missing)
        if is_paths(data):
            batches = stream_rows(
                data,
                preparation,
                member=reading.part,
                id_column=reading.id_column,
                id_required="id_column" in options,
                dialect=reading.dialect,
            )
            least = min(8 * len(self.scaled_centers), _MOST_VALUES // len(self.columns))
            return (work(batch, self._threads) for batch in arranged(batches, least))
        if others := options.keys() - {"missing", "na_values"}:
            raise InputError(f"{min(others)} says how to read a file, and the data is no file")
        return self._map_array(work, as_rows(self._own_columns(data)), preparation, reading.dialect)

    def _map_array(
        self,
        work: Callable[[Batch, int], T],
        rows: Array,
        preparation: Preparation,
        dialect: Dialect,
    ) -> Iterator[T]:
        k, width = self.scaled_centers.shape
        if rows.shape[1] != width:
            raise InputError(
                f"the data has {counted(rows.shape[1], 'column')}, and the model has {width:,}: "
                f"{listed(self.columns)}"
            )

        def on_block(first: int, end: int, threads: int = 1) -> T:
            block = with_gaps(rows[first:end], dialect)
            prepared = preparation.apply(block, lambda row: f"row {first + row}")
            return work(Batch(*prepared, first, None, []), threads)

        values = min(max(_ROWS_PER_CENTER * k * width, _LEAST_VALUES), _MOST_VALUES)
        if rows.size <= values:
            yield on_block(0, len(rows), self._threads)
            return
        blocks = self._threads * math.ceil(rows.size / values / self._threads)
        edges = [len(rows) * block // blocks for block in range(blocks + 1)]
        with ThreadPoolExecutor(self._threads, "predict") as pool:
            yield from pool.map(on_block, edges, edges[1:])

    @cached_property
    def _threads(self) -> int:
        return usable_cores()

    def _own_columns(self, data: Any) -> Any:
        """The model's columns of a frame. Anything else is taken as it is."""
        if hasattr(type(data), "collect") or not hasattr(data, "columns"):
            return data
        present, columns = set(map(str, data.columns)), self.columns
        if (name := list_column(columns)) in present:
            lists = data[name].to_numpy()
            return lists if lists.ndim == 2 else list(lists)
        if columns == column_names(len(columns)) and not present.issuperset(columns):
            return data
        own = list(data.columns)
        return data[[own[at] for at in column_positions(columns, own)]]

    def _prediction(self, batch: Batch, threads: int) -> Prediction:
        labels, distances = self._nearest(batch, threads), np.empty(0)
        if len(labels):
            distances = self.measure.distances(batch.rows, labels, self.scaled_centers)
        distances = in_place(distances, batch.kept, np.nan)
        far = distances > (np.inf if self.far_beyond is None else self.far_beyond)
        labels = in_place(labels, batch.kept, DROPPED)
        return Prediction(labels, distances, far, batch.filled, batch.ids, batch.first, batch.notes)

    def _nearest(self, batch: Batch, threads: int) -> Array:
        if not len(batch.rows):
            return np.empty(0, np.int32)
        self._require_measurable(batch)
        return self.measure.nearest(batch.rows, self.scaled_centers, threads)

    def _require_measurable(self, batch: Batch) -> None:
        """The kernels take no row that a job would have refused."""
        rows, cosine = batch.rows, self.measure.metric == "cosine"
        with np.errstate(over="ignore"):
            squares = np.einsum("ij,ij->i" if cosine else "ij,ij->", rows, rows)
        # One fast pass clears nearly all data. Sums of squares in float32 can only raise doubt.
        if np.max(squares) < np.float64(LARGEST_VALUE) ** 2 and not (
            cosine and squares.min() < 1e-30
        ):
            return
        sizes, places = (
            np.abs(rows).max(axis=1).astype(float),
            batch.first + np.flatnonzero(batch.kept),
        )
        if sizes.max() > LARGEST_VALUE:
            column = self.columns[np.abs(rows[sizes.argmax()]).argmax()]
            raise InputError(
                f"row {places[sizes.argmax()]}, column {column!r}: the value is too large"
            )
        if cosine and sizes.min() < SMALLEST_LENGTH:
            raise InputError(
                f"row {places[sizes.argmin()]} is all zeros, or nearly, so it has no direction for "
                "the cosine metric; drop the row"
            )


def in_place(values: Array, kept: Array | None, dropped: float) -> Array:
    """Spread the values of the kept rows over all rows of the input."""
    if kept is None or len(kept) == len(values):
        return values
    spread = np.full(len(kept), dropped, values.dtype)
    spread[kept] = values
    return spread


def column_positions(names: Sequence[str], present: Sequence[object]) -> list[int]:
    """Where each name is among a table's: as written, or else in any case. Raises InputError."""
    own, exact, folded = list(map(str, present)), defaultdict(list), defaultdict(list)
    for at, name in enumerate(own):
        exact[name].append(at)
        folded[fold(name)].append(at)
    found = [exact[name] or folded[fold(name)] for name in names]
    if absent := [repr(name) for name, places in zip(names, found, strict=True) if not places]:
        raise InputError(f"the data has no column {listed(absent)}; it has {listed(own, 20)}")
    for name, places in zip(names, found, strict=True):
        if len(places) > 1:
            raise InputError(f"the data has {len(places)} columns called {name!r}")
    return [at for (at,) in found]


def list_column(columns: Sequence[str]) -> str | None:
    """The name of the column of lists that these columns are, if they are all of one."""
    name = columns[0].removesuffix("[0]")
    return name if list(columns) == [f"{name}[{at}]" for at in range(len(columns))] else None
