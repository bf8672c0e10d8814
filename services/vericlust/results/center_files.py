"""Writes centers as CSV, Parquet or NPY, with their scaling, and reads them back bit for bit."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from vericlust.reading import Scaling
from vericlust.results.formats import SCALING, Format
from vericlust.results.label_files import read_cells
from vericlust.results.model import list_column
from vericlust.results.sources import as_cells
from vericlust_common.chunks import row_chunks
from vericlust_common.errors import InputError
from vericlust_common.protocol import canonical
from vericlust_common.protocol.payloads import Array

_SCALING_FORMATS = 1, 2
"""The second adds `log`, and is written only with it."""


class _ScalingFile(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The scaling, and the centers as the receipt hashes them. Unscaling would round those."""

    format: int = 1
    mean: list[float]
    spread: list[float]
    log: bool | msgspec.UnsetType = msgspec.UNSET
    scaled_centers: list[list[float]]


def write_centers(
    folder: Path, format: Format, centers: Array, columns: Sequence[str], scaling: Scaling | None
) -> None:
    """Write the centers in the input's units and, if they were scaled, also as they are."""
    shown = np.asarray(centers if scaling is None else scaling.undo(centers), np.float64)
    with (folder / f"centers.{format}").open("wb") as stream:
        if format == "npy":
            np.save(stream, shown)
        elif format == "parquet":
            name = list_column(columns)
            table = pl.DataFrame({name: shown}) if name else _frame(shown, columns)
            table.write_parquet(stream, compression="uncompressed", statistics=False)
        else:
            header = pl.DataFrame([pl.Series(as_cells(columns))]).transpose()
            header.write_csv(stream, include_header=False)
            _frame(shown).write_csv(stream, include_header=False)
    if scaling is not None:
        _write_scaling(folder / SCALING, scaling, centers)


def read_centers(folder: Path, format: Format) -> tuple[list[str] | None, Array]:
    """The names as CSV has them, if the format has any, and the centers in the input's units."""
    file = folder.absolute() / f"centers.{format}"
    if format == "npy":
        return None, np.lib.format.open_memmap(file, "r")
    if format == "csv":
        header, cells = read_cells(file)
        return header, cells.cast(pl.Float64).to_numpy(order="c")
    table = pl.read_parquet(file, glob=False)
    if table.width == 1 and isinstance(table.dtypes[0], pl.Array):
        centers = table.to_series().to_numpy()
        return as_cells([f"{table.columns[0]}[{at}]" for at in range(centers.shape[1])]), centers
    return as_cells(table.columns), table.to_numpy(order="c")


def read_scaling(folder: Path) -> tuple[Scaling, Array]:
    """The scaling and the scaled centers. Raises InputError, or what msgspec and numpy do."""
    fields = canonical.loads((folder / SCALING).read_bytes())
    version = fields.get("format", 1) if isinstance(fields, dict) else 1
    if version not in _SCALING_FORMATS:
        raise InputError(f"{SCALING} has format {version}; upgrade vericlust to read it")
    saved = msgspec.convert(fields, _ScalingFile)
    scaling = Scaling.from_dict(
        {"mean": saved.mean, "spread": saved.spread, "log": bool(saved.log)}
    )
    return scaling, np.array(saved.scaled_centers)


def _frame(centers: Array, columns: Sequence[str] | None = None) -> pl.DataFrame:
    return pl.from_numpy(centers, schema=columns, orient="row")


def _write_scaling(file: Path, scaling: Scaling, centers: Array) -> None:
    """The centers go in a few at a time, because as Python floats they take much memory."""
    saved = _ScalingFile(
        format=_SCALING_FORMATS[scaling.log],
        mean=scaling.mean.tolist(),
        spread=scaling.spread.tolist(),
        log=scaling.log or msgspec.UNSET,
        scaled_centers=[],
    )
    with file.open("wb") as stream:
        stream.write(msgspec.json.encode(saved).removesuffix(b"]}"))
        for block in row_chunks(*centers.shape):
            stream.write(b"," * bool(block.start))
            stream.write(msgspec.json.encode(centers[block].tolist())[1:-1])
        stream.write(b"]}\n")
