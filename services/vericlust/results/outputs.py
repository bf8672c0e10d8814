"""Writes a result into the folder that `--out` names."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from vericlust.jobs import Outcome
from vericlust.reading import is_paths
from vericlust.reading.ids import in_blocks
from vericlust.reading.parts import as_texts
from vericlust.results import formats
from vericlust.results.center_files import write_centers
from vericlust.results.folders import replacing, require_replaceable
from vericlust.results.formats import Contents, Format, id_header
from vericlust.results.job_data import with_data
from vericlust.results.label_files import LabelledRows, text_cells, write_labels
from vericlust.results.model import DROPPED, in_place
from vericlust.results.model_file import model_of, write_model
from vericlust.results.origins import Origin
from vericlust.results.reports import choice
from vericlust.results.reports.job import job_report
from vericlust.results.result import Moves, Result
from vericlust.results.sources import ReadTable
from vericlust_common.errors import Advice, InputError
from vericlust_common.protocol.payloads import Array

_ALWAYS_REPLACED = [
    *("labels.csv", "centers.csv", formats.SCALING, formats.WRONG_ROWS),
    *(*choice.FILES, formats.REPORT, formats.RECEIPT),
]


def save_result(
    outcome: Outcome,
    folder: str | PathLike[str],
    data: Any = None,
    *,
    format: Format = "csv",
    distances: bool = False,
    annotate: bool = False,
) -> list[str]:
    """Write what `--out` writes, and return the files' names.

    `data` is the job's, as an array or as files. `distances` needs it, and `annotate` needs files.
    Raises InputError or UnfinishedError.
    """
    contents = Contents(format, distances, annotate)
    require_writable(Path(folder), as_texts(data) if is_paths(data) else (), contents)
    result = Result.of(outcome, Origin.attached_to(outcome))
    return write_outputs(
        Path(folder), result if data is None else with_data(result, data), contents
    )


def require_writable(
    folder: Path, inputs: Iterable[str | None] = (), contents: Contents | None = None
) -> None:
    """Raise InputError if the results cannot be written to the folder. Creates nothing."""
    earlier = _ALWAYS_REPLACED + formats.written_earlier(folder)
    names = [] if contents is None else _files_of(contents)
    require_replaceable(folder, names + earlier, inputs)
    if contents is not None:
        formats.require_none_foreign(folder, names, earlier, contents.format)


def write_outputs(folder: Path, result: Result, contents: Contents | None = None) -> list[str]:
    """Replace all the folder's outputs at once, and return their names.

    Raises InputError or UnfinishedError.
    """
    contents = contents or Contents()
    stale = _ALWAYS_REPLACED + formats.written_earlier(folder)
    with replacing(folder, stale, last=formats.RECEIPT) as staging:
        write_files(staging, result, contents)
        names = dict.fromkeys(_files_of(contents) + _ALWAYS_REPLACED)
        return [name for name in names if (staging / name).exists()]


def wrong_rows_csv(origin: Origin, labels: Array, cluster_names: list[str], moves: Moves) -> bytes:
    """The text of wrong-rows.csv, which an audit hashes before it signs."""
    names, description = text_cells(cluster_names), origin.description
    columns = {
        "row": pl.Series(origin.in_file(moves.rows)),
        "cluster": names.gather(labels[moves.rows]),
        "nearer_cluster": names.gather(moves.targets),
    }
    if description.id_column is not None and description.ids is not None:
        name = id_header(description.id_column, columns)
        columns[name] = text_cells(origin.ids_of(moves.rows))
    return pl.DataFrame(columns).write_csv().encode()


def _files_of(contents: Contents) -> list[str]:
    centers = f"centers.{contents.format}"
    return [*contents.label_files, centers, formats.MODEL, formats.MODEL_CENTERS]


def write_files(folder: Path, result: Result, contents: Contents, only: str = "") -> None:
    """Write into an empty folder. With `only`, leave out what that one file does not come with."""

    def wanted(*names: str) -> bool:
        return not only or only in names

    origin, description = result.origin, result.origin.description
    (folder / formats.RECEIPT).write_bytes(result.receipt.to_json())
    if wanted(formats.REPORT):
        (folder / formats.REPORT).write_text(job_report(result), encoding="utf-8")
    if result.choice is not None:
        for name, scores in choice.choice_files(result.choice).items():
            (folder / name).write_text(scores, encoding="utf-8")
    if result.moves is not None and len(result.moves.rows):
        assert result.labels is not None
        text = wrong_rows_csv(origin, result.labels, result.names, result.moves)
        (folder / formats.WRONG_ROWS).write_bytes(text)
    if not result.accepted or result.labels is None or result.centers is None:
        return
    labelled = _labelled_rows(result, result.labels, contents.distances)
    if wanted(*contents.label_files):
        write_labels(folder, contents.format, _with_ids(labelled, origin), description.id_column)
    if wanted(f"centers.{contents.format}", formats.SCALING):
        write_centers(folder, contents.format, result.centers, description.columns, origin.scaling)
    if wanted(formats.MODEL, formats.MODEL_CENTERS):
        write_model(folder, model_of(result))
    if contents.annotate:
        from vericlust.results.annotating import write_annotated

        if not isinstance(origin.table, ReadTable):
            raise InputError(Advice("annotate"), " needs the job's files: ", Advice("data"))
        write_annotated(folder, origin.table.sheets(), labelled.arrays)


def _labelled_rows(result: Result, labels: Array, distances: bool) -> LabelledRows:
    kept = result.origin.kept
    labelled = LabelledRows(0, in_place(labels.astype(np.int32, copy=False), kept, DROPPED))
    if result.outliers is not None and len(result.outliers):
        flags = np.zeros(len(labels), bool)
        flags[result.outliers] = True
        labelled = replace(labelled, outliers=in_place(flags, kept, False))
    if distances:
        if result.distances is None:
            raise InputError(Advice("distances"), " needs the job's rows: ", Advice("data"))
        labelled = replace(labelled, distances=in_place(result.distances, kept, np.nan))
    return labelled


def _with_ids(labelled: LabelledRows, origin: Origin) -> Iterator[LabelledRows]:
    """The ids are added a block at a time, because all at once they take much memory."""
    if origin.description.ids is None:
        yield labelled
        return
    first = 0
    for ids in in_blocks(origin.description.ids):
        block = slice(first, first + len(ids))
        arrays = labelled.outliers, labelled.distances
        outliers, distances = (None if each is None else each[block] for each in arrays)
        yield LabelledRows(first, labelled.labels[block], outliers, distances, ids)
        first = block.stop
