"""Arranges the batches of a stream so that a model labels them quickly."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from vericlust.reading import Batch
from vericlust_common.errors import InputError


def arranged(batches: Iterator[Batch], least_rows: int) -> Iterator[Batch]:
    """Join short batches, and read each while the one before is labelled. Raises InputError."""
    return _read_ahead(_at_least(least_rows, _with_ids_alike(batches)))


def _at_least(rows: int, batches: Iterator[Batch]) -> Iterator[Batch]:
    group: list[Batch] = []
    for batch in batches:
        group.append(batch)
        if batch.first + len(batch.kept) - group[0].first >= rows:
            yield _joined(group)
            group = []
    if group:
        yield _joined(group)


def _joined(group: list[Batch]) -> Batch:
    if len(group) == 1:
        return group[0]
    return Batch(
        np.concatenate([each.rows for each in group]),
        np.concatenate([each.kept for each in group]),
        np.sum([each.filled for each in group], axis=0),
        group[0].first,
        group[0].ids and [row_id for each in group for row_id in each.ids or ()],
        [note for each in group for note in each.notes],
    )


def _with_ids_alike(batches: Iterator[Batch]) -> Iterator[Batch]:
    """The job's column of ids may be absent, but not from just some parts. Raises InputError."""
    first = next(batches)
    yield first
    for batch in batches:
        if (batch.ids is None) != (first.ids is None):
            raise InputError(f"only some parts have the ids: that changes at row {batch.first}")
        yield batch


def _read_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Read each batch while the one before is labelled."""
    with ThreadPoolExecutor(1, "reader") as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch
