"""Writes a result into the folder that `--out` names, and reads its arrays back."""

import os
import signal
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from vericlust.reading import Scaling
from vericlust.reading.ids import BLOCK_IDS, in_blocks
from vericlust.results.origins import Origin
from vericlust.results.reports.job import job_report
from vericlust.results.result import Moves, Result
from vericlust.results.sources import as_cells
from vericlust_common.errors import InputError, UnfinishedError
from vericlust_common.protocol import canonical
from vericlust_common.protocol.payloads import Array

SCALING_FORMAT = 1
_RECEIPT = "receipt.json"
COVERED_FILES = ("labels.csv", "centers.csv", "scaling.json", "wrong-rows.csv")
"""Those that are checked against the receipt."""
_FILES = (*COVERED_FILES, "report.html", _RECEIPT)


class _ScalingFile(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The scaling, and the centers as the receipt hashes them. Unscaling would round those."""

    format: int = SCALING_FORMAT
    mean: list[float]
    spread: list[float]
    scaled_centers: list[list[float]]


def require_writable(folder: Path, inputs: Iterable[str | None] = ()) -> None:
    """Raise InputError if the results cannot be written to the folder. Creates nothing."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"--out: {existing} is not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"--out: {existing} is not writable")
    precious = {Path(path).resolve() for path in inputs if path is not None}
    for data in precious & {folder.resolve(), *folder.resolve().parents}:
        raise InputError(f"--out is inside {data}, whose files are the data; name another folder")
    for target in (folder / name for name in _FILES):
        if target.is_dir():
            raise InputError(f"--out: {target} is a folder")
        if target.resolve() in precious:
            raise InputError(f"--out would overwrite the input {target}; name another folder")


def write_outputs(folder: Path, result: Result) -> list[str]:
    """Replace all the folder's outputs at once, and return their names. Raises UnfinishedError."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".vericlust-") as name:
            _write_files(Path(name), result)
            _move_files(Path(name), folder)
    except OSError as error:
        raise UnfinishedError(f"could not write to {folder}: {error.strerror or error}") from error
    return [name for name in _FILES if (folder / name).exists()]


def released_arrays(folder: Path) -> dict[str, Array]:
    """Read `labels`, `centers` and any `outliers` back, bit for bit. Raises InputError."""
    read = partial(pl.read_csv, infer_schema=False, glob=False)
    try:
        table = read(folder.absolute() / "labels.csv")
        if not table["row"].cast(pl.Int64).equals(pl.int_range(len(table), eager=True)):
            raise InputError("labels.csv does not list the rows in order")
        kept = table.drop_nulls("cluster")
        centers = read(folder.absolute() / "centers.csv").cast(pl.Float64).to_numpy(order="c")
        if (folder / "scaling.json").exists():
            centers = _scaled_centers(_read_scaling(folder), centers)
        arrays = {"labels": kept["cluster"].cast(pl.Int32).to_numpy(), "centers": centers}
    except (OSError, ValueError, RecursionError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{folder}: {str(error).splitlines()[0]}") from error
    if "outlier" in kept.columns:
        arrays["outliers"] = np.flatnonzero(kept["outlier"].eq_missing("1"))
    return arrays


def saved_scaling(folder: Path) -> Scaling | None:
    """The scaling in a folder whose arrays could be read."""
    if not (folder / "scaling.json").exists():
        return None
    saved = _read_scaling(folder)
    return Scaling(np.array(saved.mean), np.array(saved.spread))


def wrong_rows_csv(origin: Origin, labels: Array, cluster_names: list[str], moves: Moves) -> bytes:
    """The text of wrong-rows.csv, which an audit hashes before it signs."""
    names = _as_text(cluster_names)
    columns = {
        "row": pl.Series(origin.in_file(moves.rows)),
        "cluster": names.gather(labels[moves.rows]),
        "nearer_cluster": names.gather(moves.targets),
    }
    return _with_ids(origin, columns).write_csv().encode()


def id_header(id_column: str, others: Iterable[str]) -> str:
    """What the column of ids is called beside these others."""
    (name,) = as_cells([id_column])
    return f"{name} (id)" if name.lower() in (*others, "outlier") else name


def _read_scaling(folder: Path) -> _ScalingFile:
    fields = canonical.loads((folder / "scaling.json").read_bytes())
    version = fields.get("format", SCALING_FORMAT) if isinstance(fields, dict) else SCALING_FORMAT
    if version != SCALING_FORMAT:
        raise InputError(f"scaling.json has format {version}; upgrade vericlust to read it")
    saved = msgspec.convert(fields, _ScalingFile)
    if len(saved.mean) != len(saved.spread):
        raise InputError("scaling.json has not one spread for each mean")
    return saved


def _scaled_centers(saved: _ScalingFile, shown: Array) -> Array:
    scaled = np.array(saved.scaled_centers)
    if not np.array_equal(
        Scaling(np.array(saved.mean), np.array(saved.spread)).undo(scaled), shown
    ):
        raise InputError("centers.csv does not hold the centers of scaling.json")
    return scaled


def _write_files(folder: Path, result: Result) -> None:
    origin = result.origin
    (folder / _RECEIPT).write_bytes(result.receipt.to_json())
    (folder / "report.html").write_text(job_report(result), encoding="utf-8")
    if result.moves is not None and len(result.moves.rows):
        assert result.labels is not None
        text = wrong_rows_csv(origin, result.labels, result.names, result.moves)
        (folder / "wrong-rows.csv").write_bytes(text)
    if not result.accepted or result.labels is None or result.centers is None:
        return
    _write_labels(folder / "labels.csv", origin, _labels_table(result, result.labels))
    centers = pl.from_numpy(origin.in_input_units(result.centers).astype(np.float64), orient="row")
    with (folder / "centers.csv").open("wb") as stream:
        header = pl.DataFrame([_as_text(origin.description.columns)]).transpose()
        header.write_csv(stream, include_header=False)
        centers.write_csv(stream, include_header=False)
    if origin.scaling is not None:
        saved = _ScalingFile(
            mean=origin.scaling.mean.tolist(),
            spread=origin.scaling.spread.tolist(),
            scaled_centers=result.centers.tolist(),
        )
        (folder / "scaling.json").write_bytes(msgspec.json.encode(saved) + b"\n")


def _move_files(staging: Path, folder: Path) -> None:
    """The old receipt goes first and the new one comes last, so that even after a crash a
    receipt lies only beside its own files."""
    for path in staging.iterdir():
        with path.open("rb") as stream:
            os.fsync(stream.fileno())
    held = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        (folder / _RECEIPT).unlink(missing_ok=True)
        for name in _FILES:
            if (staging / name).exists():
                (staging / name).replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, held)


def _labels_table(result: Result, labels: Array) -> pl.DataFrame:
    """Build labels.csv. A row that was dropped keeps its place, with an empty cluster."""
    origin = result.origin
    places = origin.in_file(np.arange(len(labels)))
    rows = np.arange(len(labels) if origin.kept is None else len(origin.kept))

    def in_place(values: Array) -> pl.Series:
        return pl.repeat(None, len(rows), dtype=pl.Int32, eager=True).scatter(places, values)

    columns = {"row": pl.Series(rows), "cluster": in_place(labels)}
    if result.outliers is not None and len(result.outliers):
        columns["outlier"] = in_place(
            np.isin(np.arange(len(labels)), result.outliers).astype(np.int32)
        )
    return pl.DataFrame(columns)


def _write_labels(file: Path, origin: Origin, table: pl.DataFrame) -> None:
    """The ids are added a block at a time, because all at once they take much memory."""
    id_column, ids = origin.description.id_column, origin.description.ids
    if id_column is None or ids is None:
        table.write_csv(file)
        return
    name = id_header(id_column, table.columns)
    with file.open("wb") as stream:
        for at, block in enumerate(in_blocks(ids)):
            rows = table.slice(at * BLOCK_IDS, len(block)).hstack([_as_text(block).alias(name)])
            rows.write_csv(stream, include_header=not at)


def _with_ids(origin: Origin, columns: dict[str, pl.Series]) -> pl.DataFrame:
    description = origin.description
    if description.id_column is not None and description.ids is not None:
        name = id_header(description.id_column, columns)
        columns[name] = _as_text(description.ids).gather(columns["row"])
    return pl.DataFrame(columns)


def _as_text(texts: Iterable[str]) -> pl.Series:
    blocks = [pl.Series(as_cells(block), dtype=pl.String) for block in in_blocks(texts)]
    return pl.concat(blocks) if blocks else pl.Series(dtype=pl.String)
