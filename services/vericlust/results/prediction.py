"""Labels new rows with a model, and writes them as a job's labels are written."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np

from vericlust.reading import is_paths, stream_sheets
from vericlust.reading.parts import as_texts
from vericlust.results import formats
from vericlust.results.folders import replacing, require_replaceable
from vericlust.results.formats import Contents, Format
from vericlust.results.label_files import LabelledRows, write_labels
from vericlust.results.model import DROPPED, Model, Prediction
from vericlust.results.model_file import load_model
from vericlust_common.errors import Advice, InputError
from vericlust_common.protocol.payloads import Array

_NAMED_ROWS = 5


@dataclass
class PredictionSummary:
    """What was found in the rows that were labelled, and which files were written."""

    sizes: Array
    """The rows in each cluster."""
    filled: Array
    """The missing values that were filled in, for each of the model's columns."""
    dropped_rows: int = 0
    far_rows: int = 0
    first_far_rows: dict[int, str | None] = field(default_factory=dict)
    """Their places in the input, and their ids."""
    notes: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return int(self.sizes.sum())

    def add(self, batch: Prediction) -> None:
        counts = np.bincount(batch.labels - DROPPED, minlength=len(self.sizes) + 1)
        self.dropped_rows += int(counts[0])
        self.sizes += counts[1:]
        self.filled += batch.filled
        far = np.flatnonzero(batch.far)
        self.far_rows += len(far)
        for row in far[: _NAMED_ROWS - len(self.first_far_rows)].tolist():
            self.first_far_rows[batch.first + row] = batch.ids[row] if batch.ids else None
        self.notes += [note for note in batch.notes if note not in self.notes]


def predict(
    model: Model | str | PathLike[str],
    data: Any,
    out: str | PathLike[str] | IO[bytes] | None = None,
    *,
    format: Format = "csv",
    distances: bool = False,
    annotate: bool = False,
    on_rows: Callable[[int], None] | None = None,
    **options: Any,
) -> PredictionSummary:
    """Do what `vericlust predict` does, with a model or a result folder.

    `out` is a folder, or a binary stream for labels.csv. `data` and `options` are as
    for a `Model`. `on_rows` is told how many rows are done. Raises InputError or UnfinishedError.
    """
    contents = Contents(format, distances, annotate)
    if not isinstance(out, str | PathLike) and (annotate or format != "csv"):
        raise InputError(Advice("annotate" if annotate else "format"), " needs ", Advice("out"))
    if annotate and not is_paths(data):
        raise InputError(Advice("annotate"), " needs files as the data")
    model = model if isinstance(model, Model) else load_model(model)
    reading = model.reading_with(**options)
    k, width = model.scaled_centers.shape
    summary = PredictionSummary(np.zeros(k, np.int64), np.zeros(width, np.int64))

    def batches() -> Iterator[Prediction]:
        for batch in model.stream(data, **options):
            summary.add(batch)
            if on_rows:
                on_rows(batch.first + len(batch.labels))
            yield batch

    if out is None:
        for _ in batches():
            pass
    elif not isinstance(out, str | PathLike):
        for batch in batches():
            # Given the stream, polars would turn a BrokenPipeError into a plain OSError.
            frame = _labelled(batch, distances).frame(reading.id_column)
            out.write(frame.write_csv(include_header=not batch.first).encode())
    else:
        stale = _require_writable(Path(out), data, contents)
        with replacing(Path(out), stale, last=formats.FAR_ROWS) as staging:
            added = _write_files(staging, batches(), contents, reading.id_column)
            if annotate:
                from vericlust.results.annotating import write_annotated

                sheets = stream_sheets(data, member=reading.part, dialect=reading.dialect)
                write_annotated(staging, sheets, added)
            names = [*contents.label_files, formats.FAR_ROWS]
            summary.files = [name for name in names if (staging / name).exists()]
    return summary


def _require_writable(folder: Path, data: Any, contents: Contents) -> list[str]:
    """Return the files of an earlier prediction, which this one replaces."""
    if (folder / formats.RECEIPT).exists() or formats.holds_model(folder):
        raise InputError(f"--out: {folder} holds the result of a job; name another folder")
    earlier = formats.written_earlier(folder)
    names = [*contents.label_files, formats.FAR_ROWS]
    require_replaceable(folder, names + earlier, as_texts(data) if is_paths(data) else ())
    formats.require_none_foreign(folder, names, earlier, contents.format)
    return earlier


def _write_files(
    folder: Path, batches: Iterator[Prediction], contents: Contents, id_column: str | None
) -> dict[str, Array]:
    """Write the labels and the far rows. Return the columns to annotate with, if that is asked."""
    added: dict[str, list[Array]] = {}

    def labelled(far_rows: IO[bytes]) -> Iterator[LabelledRows]:
        for batch in batches:
            if not batch.first or batch.far.any():
                far = _labelled(batch, True).frame(id_column, only=np.flatnonzero(batch.far))
                far.write_csv(far_rows, include_header=not batch.first)
            rows = _labelled(batch, contents.distances)
            for name, values in (
                rows.arrays | {"far": batch.far} if contents.annotate else {}
            ).items():
                added.setdefault(name, []).append(values)
            yield rows

    with (folder / formats.FAR_ROWS).open("wb") as far_rows:
        write_labels(folder, contents.format, labelled(far_rows), id_column)
    return {name: np.concatenate(parts) for name, parts in added.items()}


def _labelled(batch: Prediction, distances: bool) -> LabelledRows:
    shown = batch.distances if distances else None
    return LabelledRows(batch.first, batch.labels, distances=shown, ids=batch.ids)
