"""Compares the files of a result folder with its receipt.

To cover another file, name it in `outputs.COVERED_FILES` and in `_expected`, and compare it in
`compare_files`.
"""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from vericlust.results import sources
from vericlust.results.outputs import COVERED_FILES, id_header, released_arrays, saved_scaling
from vericlust.results.sources import Source
from vericlust.wording import listed
from vericlust_common.errors import InputError, MalformedError
from vericlust_common.protocol.payloads import Array, Blob
from vericlust_common.protocol.receipts import Receipt

_FILE_OF = {"labels": "labels.csv", "outliers": "labels.csv", "centers": "centers.csv"}


@dataclass(frozen=True)
class SavedFiles:
    """The files that match a receipt, the arrays in them, and the files that were not compared."""

    compared: list[str] = field(default_factory=list)
    arrays: dict[str, Array] = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)
    uncovered: list[str] = field(default_factory=list)


def compare_files(receipt: Receipt, source: Source | None, folder: Path) -> SavedFiles:
    """Compare the result files beside a receipt with it. Raises InputError.

    The folder must hold all of them, or none.
    """
    present = [name for name in COVERED_FILES if (folder / name).exists()]
    expected = _expected(receipt, source)
    # Without a source, nothing says whether these two belong here.
    unknown = [] if source else ["scaling.json", "wrong-rows.csv"]
    if added := [name for name in present if name not in expected + unknown]:
        raise MalformedError(f"the job did not write {listed(added)}")
    absent = [name for name in expected if name not in present]
    uncovered = [name for name in ("report.html", *unknown) if (folder / name).exists()]
    if not present or (source is None and "labels.csv" in absent):
        return SavedFiles(absent=absent, uncovered=list(dict.fromkeys(present + uncovered)))
    if absent:
        raise MalformedError(f"{listed(absent)} {'are' if absent[1:] else 'is'} missing")
    arrays = _compare_arrays(receipt, folder) if receipt.released else {}
    try:
        if source and receipt.released:
            _compare_labels(folder, source, arrays.get("outliers"))
            _compare_centers(folder, source)
        if source and source.wrong_rows_sha256:
            with (folder / "wrong-rows.csv").open("rb") as stream:
                if hashlib.file_digest(stream, "sha256").hexdigest() != source.wrong_rows_sha256:
                    raise MalformedError("wrong-rows.csv is not what the audit wrote")
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{folder}: {str(error).splitlines()[0]}") from error
    return SavedFiles(expected, arrays, uncovered=uncovered)


def _expected(receipt: Receipt, source: Source | None) -> list[str]:
    written = {
        "labels.csv": receipt.released,
        "centers.csv": receipt.released,
        "scaling.json": receipt.released and source and source.scaling_sha256,
        "wrong-rows.csv": source and source.wrong_rows_sha256,
    }
    return [name for name in COVERED_FILES if written[name]]


def _compare_arrays(receipt: Receipt, folder: Path) -> dict[str, Array]:
    arrays = released_arrays(folder)
    for name, file in _FILE_OF.items():
        released = receipt.released.get(name)
        saved = Blob(arrays[name]).ref if name in arrays else None
        if saved != (released if released and released.size else None):
            raise MalformedError(f"{file} does not hold the {name} that were released")
    return arrays


def _compare_labels(folder: Path, source: Source, outliers: Array | None) -> None:
    header, table = _read_cells(folder / "labels.csv")
    expected = ["row", "cluster"] + ["outlier"] * (outliers is not None)
    if source.id_column is not None:
        expected.append(id_header(source.id_column, expected))
    if header != expected:
        raise MalformedError(f"labels.csv has the columns {listed(header)}, not {listed(expected)}")
    kept = table.to_series(1).is_not_null()
    if sources.kept_sha256(kept.to_numpy()) != source.kept_sha256:
        raise MalformedError("labels.csv leaves other rows without a cluster than the job dropped")
    if outliers is not None:
        flags = table.to_series(2).fill_null("")
        if not np.where(kept, flags.is_in(["0", "1"]), flags == "").all():
            raise MalformedError("labels.csv does not hold the outliers that were released")
    if source.id_column is not None:
        ids = table.to_series(len(header) - 1).fill_null("")
        if sources.cells_sha256(ids) != source.ids_sha256:
            raise MalformedError("labels.csv does not hold the job's ids, in their order")


def _compare_centers(folder: Path, source: Source) -> None:
    if sources.cells_sha256(_read_cells(folder / "centers.csv")[0]) != source.columns_sha256:
        raise MalformedError("centers.csv does not name the job's columns, in their order")
    if sources.scaling_sha256(saved_scaling(folder)) != source.scaling_sha256:
        raise MalformedError("scaling.json does not hold the job's means and spreads")


def _read_cells(file: Path) -> tuple[list[str], pl.DataFrame]:
    """Read a CSV file's header and its cells apart, since polars would rename a repeated name."""
    table = pl.read_csv(file.absolute(), has_header=False, infer_schema=False, glob=False)
    return [cell or "" for cell in table.row(0)], table[1:]
