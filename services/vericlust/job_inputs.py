"""Reads what a job is given: its table or dataset, with labels, weights or starting centers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from vericlust.jobs import Job
from vericlust.reading import (
    OnPart,
    Paths,
    Table,
    read_centers,
    read_labels,
    read_weights,
    without_companions,
)
from vericlust.reading.ids import Ids
from vericlust.results.origins import Origin
from vericlust.results.sources import Reading, ReadTable
from vericlust.starts import auto_n_init
from vericlust_common.errors import InputError
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.protocol.payloads import Array
from vericlust_common.protocol.records import DatasetStatus

if TYPE_CHECKING:
    from vericlust.client import Client


class Inputs(NamedTuple):
    """A table, with the labels and weights that were read for its rows."""

    table: ReadTable
    labels: Array | None
    weights: Array | None


def read_inputs(
    reading: Reading,
    paths: Paths,
    *,
    labels: str | None = None,
    weights: str | None = None,
    on_part: OnPart | None = None,
) -> Inputs:
    """Raises InputError.

    A data column that repeats the labels or weights is left out, unless the reading names it.
    """
    table = reading.read(paths, on_part)
    given_labels = None if labels is None else read_labels(labels, table)
    given_weights = None if weights is None else read_weights(weights, table)
    if not reading.columns_named:
        table = without_companions(table, given_labels, given_weights)
    return Inputs(reading.record(paths, table), given_labels, given_weights)


def fetch_dataset(client: "Client", name: str) -> tuple[DatasetStatus, Origin]:
    """Raises InputError or UnfinishedError."""
    dataset, attachment = client.dataset_attachment(name)
    return dataset, Origin.from_payload(attachment, name, dataset.columns)


class KMeansData(NamedTuple):
    """All that a k-means job has beside its parameters. `init` and `weights` name files."""

    rows: Array | DatasetStatus
    shape: tuple[int, ...]
    start: Array | None = None
    weights: Array | None = None
    origin: Origin | None = None
    """None for a dataset, whose own the owner attaches."""
    notes: Sequence[str] = ()
    """On the files that go with a dataset."""

    @classmethod
    def of_table(cls, name: str, table: Table, init: str | None, weights: Array | None) -> Self:
        start = None if init is None else read_centers(init, table)
        origin = Origin.of(name, table, show_rows=True)
        return cls(table.rows, table.rows.shape, start, weights, origin)

    @classmethod
    def of_dataset(cls, client: "Client", name: str, init: str | None, weights: str | None) -> Self:
        if init is None and weights is None:
            dataset = client.dataset(name)
            return cls(dataset, (dataset.rows, dataset.columns))
        dataset, origin = fetch_dataset(client, name)
        described = origin.description
        # These files are matched to the columns, scaling, ids and kept rows, and to no value.
        unread = np.broadcast_to(np.nan, (dataset.rows, dataset.columns))
        table = Table(
            unread,
            described.columns,
            kept=origin.kept,
            scaling=origin.scaling,
            id_column=described.id_column,
            ids=None if described.ids is None else Ids.of(described.ids),
        )
        start = None if init is None else read_centers(init, table)
        given_weights = None if weights is None else read_weights(weights, table)
        if given_weights is not None:
            _require_no_column_of(given_weights, origin)
        return cls(dataset, unread.shape, start, given_weights, notes=table.notes)

    def job(self, spec: KMeansSpec, starts: int | Literal["auto"]) -> Job:
        if starts == "auto":
            starts = auto_n_init(spec, self.shape) if self.start is None else 1
        return Job(replace(spec, n_init=starts), self.rows, self.start, self.weights)


def _require_no_column_of(weights: Array, origin: Origin) -> None:
    """From a file, a column that repeats the weights is left out. A dataset's columns are fixed."""
    from vericlust.reading.repeats import repeats_of_weights

    if origin.sample is None or (origin.reading and origin.reading.columns_named):
        return
    sample = Table(origin.sample, origin.description.columns, scaling=origin.scaling)
    if repeats := repeats_of_weights(sample, weights[origin.sampled]):
        raise InputError(
            f"the column {repeats[0]!r} of {origin.description.name} repeats the weights; add the "
            "dataset again, and say with --columns which columns are data"
        )
