"""Writes labels as CSV, Parquet or NPY, a batch at a time, and reads them back."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from vericlust.results import formats
from vericlust.results.formats import Format, id_header
from vericlust.results.model import DROPPED
from vericlust.results.sources import as_cells
from vericlust_common.errors import MalformedError
from vericlust_common.protocol.payloads import Array

_ARRAYS = {"cluster": "labels.npy", "outlier": "outliers.npy", "distance": "distances.npy"}


@dataclass(frozen=True)
class LabelledRows:
    """Consecutive rows of the input, the dropped ones among them."""

    first: int
    labels: Array
    outliers: Array | None = None
    distances: Array | None = None
    ids: Sequence[str] | None = None

    @property
    def arrays(self) -> dict[str, Array]:
        """By the name of their column."""
        given = {"cluster": self.labels, "outlier": self.outliers, "distance": self.distances}
        return {name: values for name, values in given.items() if values is not None}

    def frame(
        self, id_column: str | None, *, as_text: bool = True, only: Array | None = None
    ) -> pl.DataFrame:
        """The table for CSV or else for Parquet, of all rows or `only` those at some positions."""
        rows = np.arange(len(self.labels)) if only is None else only
        picked = {name: each if only is None else each[only] for name, each in self.arrays.items()}
        frame = with_empty_cells(picked).insert_column(0, pl.Series("row", rows + self.first))
        if id_column is None or self.ids is None:
            return frame
        ids = self.ids if only is None else [self.ids[at] for at in only.tolist()]
        name = id_header(id_column, frame.columns, as_text=as_text)
        return frame.hstack(
            [(text_cells(ids) if as_text else pl.Series(ids, dtype=pl.String)).alias(name)]
        )


def text_cells(texts: Sequence[str]) -> pl.Series:
    """What `as_cells` gives. Few texts begin with a sign or a space, and only those are tested."""
    cells = pl.Series(texts, dtype=pl.String)
    suspects = cells.str.contains(r"^[^\w]").arg_true()
    return (
        cells.scatter(suspects, as_cells(cells.gather(suspects).to_list()))
        if len(suspects)
        else cells
    )


def with_empty_cells(arrays: dict[str, Array]) -> pl.DataFrame:
    """A table of these columns, in which flags are 0 or 1 and a dropped row has no values."""
    table = pl.DataFrame(arrays).with_columns(pl.col(pl.Boolean).cast(pl.Int32))
    if arrays["cluster"].min(initial=0) != DROPPED:
        return table
    return table.select(pl.when(pl.col("cluster") != DROPPED).then(pl.all()))


def write_labels(
    folder: Path, format: Format, batches: Iterable[LabelledRows], id_column: str | None
) -> None:
    if format == "npy":
        _write_arrays(folder, batches, id_column)
    elif format == "parquet":
        frames = (each.frame(id_column, as_text=False) for each in batches)
        write_parquet(folder / "labels.parquet", frames)
    else:
        with (folder / "labels.csv").open("wb") as stream:
            write_csv(stream, (each.frame(id_column) for each in batches))


def write_csv(stream: IO[bytes], frames: Iterable[pl.DataFrame], separator: str = ",") -> None:
    for at, frame in enumerate(frames):
        frame.write_csv(stream, include_header=not at, separator=separator)


def write_parquet(file: Path, frames: Iterable[pl.DataFrame]) -> None:
    """Write frames of the same columns as one file, without holding them all."""
    frames = iter(frames)
    head = list(islice(frames, 2))
    with tempfile.TemporaryDirectory(dir=file.parent) as spool, file.open("wb") as stream:
        table = head[0].lazy()
        if head[1:]:  # polars cannot append to Parquet.
            table = pl.concat(_spooled(chain(head, frames), Path(spool)), how="vertical_relaxed")
        table.sink_parquet(stream, compression="snappy")


def read_labels(folder: Path, format: Format) -> tuple[list[str], pl.DataFrame]:
    """The header and the cells of the table of labels or, for NPY, of what that table would be.

    They come apart, since polars would rename a repeated name. Raises what polars and numpy do.
    """
    if format == "csv":
        return read_cells(folder / "labels.csv")
    if format == "parquet":
        table = pl.read_parquet(folder.absolute() / "labels.parquet", glob=False)
        return table.columns, table
    outliers, distances = (
        _load(folder / name, dtype) if (folder / name).exists() else None
        for name, dtype in (("outliers.npy", "bool"), ("distances.npy", "float64"))
    )
    labels = _load(folder / "labels.npy", "int32")
    if distances is not None and not np.array_equal(np.isnan(distances), labels == DROPPED):
        raise MalformedError("distances.npy does not have a distance for just the labelled rows")
    table = LabelledRows(0, labels, outliers, distances).frame(None)
    if not (folder / formats.IDS).exists():
        return table.columns, table
    header, ids = read_cells(folder / formats.IDS)
    if header[0] != "row" or not ids.to_series().equals(table["row"].cast(pl.String)):
        raise MalformedError(f"{formats.IDS} does not list the rows in order")
    return table.columns + header[1:], table.hstack(ids[:, 1:])


def read_cells(file: Path) -> tuple[list[str], pl.DataFrame]:
    """Read a CSV file as text, with its header apart."""
    table = pl.read_csv(file.absolute(), has_header=False, infer_schema=False, glob=False)
    return [cell or "" for cell in table.row(0)], table[1:]


def _load(file: Path, dtype: str) -> Array:
    array: Array = np.lib.format.open_memmap(file, "r")
    if array.ndim != 1 or array.dtype != dtype:
        raise MalformedError(f"{file.name} does not hold one {dtype} for each row")
    return array


def _spooled(frames: Iterable[pl.DataFrame], folder: Path) -> Iterator[pl.LazyFrame]:
    for at, frame in enumerate(frames):
        frame.write_ipc(file := folder.absolute() / str(at))
        yield pl.scan_ipc(file, glob=False)


def _write_arrays(folder: Path, batches: Iterable[LabelledRows], id_column: str | None) -> None:
    """numpy pads a header so that its length can grow, so each is written again at the end."""
    with ExitStack() as stack:
        streams: dict[str, IO[bytes]] = {}

        def stream_of(name: str) -> IO[bytes]:
            if name not in streams:
                streams[name] = stack.enter_context((folder / name).open("wb"))
            return streams[name]

        for batch in batches:
            for column, values in batch.arrays.items():
                stream = stream_of(_ARRAYS[column])
                header = np.lib.format.header_data_from_array_1_0(values)
                stream.seek(0)
                np.lib.format.write_array_header_1_0(
                    stream, header | {"shape": (batch.first + len(values),)}
                )
                stream.seek(batch.first * values.itemsize, 1)
                stream.write(np.ascontiguousarray(values).data)
            if batch.ids is not None and id_column is not None:
                ids = batch.frame(id_column).drop(*batch.arrays)
                ids.write_csv(stream_of(formats.IDS), include_header=not batch.first)
