"""Compares the files of a result folder with its receipt.

To cover another file, name it in `_expected`, and compare it in `compare_files`.
"""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError

import numpy as np
import polars as pl

from vericlust.reading import Scaling
from vericlust.results import formats, sources
from vericlust.results.center_files import read_centers, read_scaling
from vericlust.results.formats import MODEL, SCALING, WRONG_ROWS, Format, id_header
from vericlust.results.label_files import read_labels
from vericlust.results.measures import Measure, far_limit
from vericlust.results.model import Model
from vericlust.results.model_file import compare_model, read_model
from vericlust.results.origins import sampled_rows
from vericlust.results.reports import choice
from vericlust.results.sources import Source
from vericlust.results.study_receipt import StudyReceipt, shown_centers
from vericlust.wording import listed
from vericlust_common.errors import InputError, MalformedError
from vericlust_common.protocol.payloads import Array, Blob
from vericlust_common.protocol.receipts import Receipt

_ROUNDING = 1e-9


@dataclass(frozen=True)
class SavedFiles:
    """The files that match a receipt, what they hold, and the files that were not compared."""

    compared: list[str] = field(default_factory=list)
    arrays: dict[str, Array] = field(default_factory=dict)
    """The released arrays and, if they were written, the `distances`."""
    model: Model | None = None
    absent: list[str] = field(default_factory=list)
    uncovered: list[str] = field(default_factory=list)

    @property
    def measured(self) -> list[str]:
        """What was measured on the rows after the receipt was signed, so that it takes them."""
        has_limit = self.model is not None and self.model.far_beyond is not None
        return ["each row's distance"] * ("distances" in self.arrays) + [
            f"the limit for far rows in {MODEL}"
        ] * has_limit

    def compare_measured(self, receipt: Receipt, rows: Array) -> None:
        """Measure again on the job's rows. Raises MalformedError."""
        labels, centers = self.arrays["labels"], self.arrays["centers"]
        if labels.shape != rows.shape[:1] or centers.shape[1:] != rows.shape[1:]:
            raise MalformedError("its labels and centers do not fit its rows")
        measure, sampled = Measure.of(receipt), sampled_rows(*rows.shape)
        if "distances" in self.arrays:
            distances = measure.distances(rows, labels, centers)
            if not np.allclose(self.arrays["distances"], distances, _ROUNDING, 0):
                raise MalformedError("the saved distances are not those of the rows")
        if self.model is not None and self.model.far_beyond is not None:
            distances = measure.distances(rows[sampled], labels[sampled], centers)
            limit = far_limit(distances, sampled, self.arrays.get("outliers"))
            if not math.isclose(self.model.far_beyond, limit, rel_tol=_ROUNDING):
                raise MalformedError(f"{MODEL} does not hold the job's limit for far rows")


def compare_files(receipt: Receipt, source: Source | None, folder: Path) -> SavedFiles:
    """Compare the result files beside a receipt with it. Raises InputError.

    The folder must hold all of them, or none. Only the model may be there alone, or be missing.
    """
    format = (formats.format_in(folder) if receipt.released else None) or "csv"
    label_files, centers_file = formats.label_files(format), f"centers.{format}"
    covered = [*label_files, centers_file, SCALING, WRONG_ROWS]
    present = [name for name in covered if (folder / name).exists()]
    expected = _expected(receipt, source, format, present)
    # Without a source, nothing says whether these belong here.
    unknown = [] if source else [SCALING, WRONG_ROWS, formats.IDS]
    if added := [name for name in present if name not in expected + unknown]:
        raise MalformedError(f"the job did not write {listed(added)}")
    absent = [name for name in expected if name not in present]
    alone = not present or (source is None and label_files[0] in absent)
    if absent and not alone:
        raise MalformedError(f"{listed(absent)} {'are' if absent[1:] else 'is'} missing")

    arrays = {}
    with _reading(folder):
        if receipt.released and not alone:
            arrays = _compare_tables(receipt, source, folder, format)
        if WRONG_ROWS in expected and not alone:
            _compare_wrong_rows(folder, source)
    compared = [] if alone else expected
    model = None
    if formats.holds_model(folder):
        model, centers = read_model(folder / MODEL)
        compare_model(model, centers, receipt, source)
        apart = [formats.MODEL_CENTERS] * isinstance(model.scaled_centers, np.memmap)
        compared = compared + [MODEL, *apart] * (source is not None)
    others = [
        name
        for name in (*formats.ALL_FILES, *choice.FILES)
        if name not in (*compared, formats.RECEIPT)
    ]
    uncovered = [name for name in others if (folder / name).exists()]
    return SavedFiles(compared, arrays, model, absent, uncovered)


def compare_study_files(receipt: StudyReceipt, folder: Path) -> SavedFiles:
    """Compare the model and the centers beside a study's receipt with it. Raises InputError."""
    covered = [MODEL, "centers.csv"]
    present = [name for name in covered if (folder / name).exists()]
    if MODEL in present:
        receipt.compare_model(read_model(folder / MODEL)[0])
    if "centers.csv" in present:
        with _reading(folder):
            names, centers = read_centers(folder, "csv")
        signed = sources.as_cells(receipt.terms.names), shown_centers(receipt.model).tolist()
        if (names, centers.tolist()) != signed:
            raise MalformedError("centers.csv does not hold the centers that the analyst signed")
    others = [name for name in formats.ALL_FILES if name not in (*covered, formats.RECEIPT)]
    return SavedFiles(
        present,
        absent=[name for name in covered if name not in present],
        uncovered=[name for name in others if (folder / name).exists()],
    )


def _expected(
    receipt: Receipt, source: Source | None, format: Format, present: list[str]
) -> list[str]:
    released, arrays = receipt.released, receipt.released and format == "npy"
    written = {
        f"labels.{format}": released,
        "outliers.npy": arrays and "outliers" in released and released["outliers"].size,
        "distances.npy": arrays and "distances.npy" in present,
        formats.IDS: arrays and source and source.id_column is not None,
        f"centers.{format}": released,
        SCALING: released and source and source.scaling_sha256,
        WRONG_ROWS: source and source.wrong_rows_sha256,
    }
    return [name for name, is_written in written.items() if is_written]


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    unreadable = OSError, ValueError, TypeError, RecursionError, SyntaxError, TokenError
    try:
        yield
    except InputError:
        raise
    except (*unreadable, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{folder}: {str(error).splitlines()[0]}") from error


def _compare_tables(
    receipt: Receipt, source: Source | None, folder: Path, format: Format
) -> dict[str, Array]:
    labels_file, centers_file = f"labels.{format}", f"centers.{format}"
    header, table = read_labels(folder, format)
    arrays = _arrays_in(labels_file, header, table, source)
    names, arrays["centers"] = read_centers(folder, format)
    scaling = None
    if (folder / SCALING).exists():
        scaling, arrays["centers"] = _unscaled_from(folder, centers_file, arrays["centers"])
    for name, file in ("labels", labels_file), ("outliers", labels_file), ("centers", centers_file):
        released = receipt.released.get(name)
        saved = Blob(arrays[name]).ref if name in arrays else None
        if saved != (released if released and released.size else None):
            raise MalformedError(f"{file} does not hold the {name} that were released")
    if "distances" in arrays:
        _compare_inertia(receipt, arrays["distances"])
    if source is not None:
        _compare_labels(labels_file, header, table, source, arrays)
        if names is not None and sources.cells_sha256(names) != source.columns_sha256:
            raise MalformedError(f"{centers_file} does not name the job's columns, in their order")
        if sources.scaling_sha256(scaling) != source.scaling_sha256:
            raise MalformedError(f"{SCALING} does not hold the job's means and spreads")
    return arrays


def _arrays_in(
    file: str, header: list[str], table: pl.DataFrame, source: Source | None
) -> dict[str, Array]:
    if missing := [name for name in ("row", "cluster") if name not in header]:
        raise MalformedError(f"{file} has no column {missing[0]!r}")

    def column(name: str) -> pl.Series:
        return table.to_series(header.index(name))

    if not all(each.dtype.is_integer() or each.dtype == pl.String for each in table[:, :2]):
        raise MalformedError(f"{file} does not begin with two columns of whole numbers")
    if not column("row").cast(pl.Int64).equals(pl.int_range(len(table), eager=True)):
        raise MalformedError(f"{file} does not list the rows in order")
    kept = column("cluster").is_not_null()
    arrays = {"labels": column("cluster").drop_nulls().cast(pl.Int32).to_numpy()}
    if "outlier" in header:
        flags = column("outlier").cast(pl.String).filter(kept)
        arrays["outliers"] = np.flatnonzero(flags.eq_missing("1"))
    has_ids = source is not None and source.id_column is not None
    if "distance" in header[: len(header) - has_ids]:  # The ids may have that name.
        if not column("distance").is_not_null().equals(kept):
            raise MalformedError(f"{file} does not have a distance for just the labelled rows")
        arrays["distances"] = column("distance").drop_nulls().cast(pl.Float64).to_numpy()
    return arrays


def _unscaled_from(folder: Path, file: str, shown: Array) -> tuple[Scaling, Array]:
    """The scaling, and the scaled centers from which those in `file` must follow."""
    scaling, scaled = read_scaling(folder)
    if not np.array_equal(scaling.undo(scaled), shown):
        raise MalformedError(f"{file} does not hold the centers of {SCALING}")
    return scaling, scaled


def _compare_inertia(receipt: Receipt, distances: Array) -> None:
    if not (np.isfinite(distances) & (distances >= 0)).all():
        raise MalformedError("the saved distances are not all distances")
    inertia = receipt.summary.get("inertia")
    if "weights" in receipt.inputs or not isinstance(inertia, int | float):
        return
    total = Measure.of(receipt).inertia(distances)
    if not math.isclose(total, inertia, rel_tol=_ROUNDING, abs_tol=1e-300):
        raise MalformedError("the saved distances do not add up to the job's inertia")


def _compare_labels(
    file: str, header: list[str], table: pl.DataFrame, source: Source, arrays: dict[str, Array]
) -> None:
    expected = ["row", "cluster"]
    expected += [name for name in ("outlier", "distance") if f"{name}s" in arrays]
    as_text = not file.endswith(".parquet")
    if source.id_column is not None:
        expected.append(id_header(source.id_column, expected, as_text=as_text))
    if header != expected:
        raise MalformedError(f"{file} has the columns {listed(header)}, not {listed(expected)}")
    kept = table.to_series(1).is_not_null()
    if sources.kept_sha256(kept.to_numpy()) != source.kept_sha256:
        raise MalformedError(f"{file} leaves other rows without a cluster than the job dropped")
    if "outliers" in arrays:
        flags = table.to_series(2).cast(pl.String).fill_null("")
        if not np.where(kept, flags.is_in(["0", "1"]), flags == "").all():
            raise MalformedError(f"{file} does not hold the outliers that were released")
    if source.id_column is not None:
        ids = table.to_series(len(header) - 1).cast(pl.String).fill_null("")
        digest = sources.cells_sha256(ids) if as_text else sources.texts_sha256(ids)  # type: ignore[arg-type]
        if digest != source.ids_sha256:
            where = formats.IDS if file.endswith(".npy") else file
            raise MalformedError(f"{where} does not hold the job's ids, in their order")


def _compare_wrong_rows(folder: Path, source: Source | None) -> None:
    with (folder / WRONG_ROWS).open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    if source is None or digest != source.wrong_rows_sha256:
        raise MalformedError(f"{WRONG_ROWS} is not what the audit wrote")
