"""Audits what a caller gives: arrays, frames or the names of files."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from vericlust.arrays import as_rows, sample_positions
from vericlust.auditing.verdicts import AuditVerdict, audit_rows
from vericlust.reading import (
    Table,
    is_paths,
    read_centers,
    read_labels,
    read_weights,
    without_companions,
)
from vericlust_common.errors import InputError
from vericlust_common.kmeans.points import as_points
from vericlust_common.kmeans.problem import Objective
from vericlust_common.kmeans.spec import Algorithm, Method, Metric
from vericlust_common.protocol.payloads import Array

_PROBED_ROWS = 2000


def audit(
    X: Any,
    labels: Any,
    centers: Any = None,
    *,
    columns: Sequence[Any] | None = None,
    sample_weight: Any = None,
    tolerance: float = 0.0,
    algorithm: Algorithm = "kmeans",
    metric: Metric = "euclidean",
    method: Method = "auto",
    **reading: Any,
) -> AuditVerdict:
    """Test whether a clustering of `X` is finished: a local optimum of `algorithm`.

    Labels may be numbered from anywhere or be text, and centers may come in any order.
    A frame's or file's column that repeats the labels or the weights is left out, unless `columns`,
    the names of those to use, has it. An array is used whole.
    `tolerance` is a length in the data's units: by so much a row may be nearer to another center,
    and a center off its cluster's mean. Under the cosine `metric`, only the directions of rows
    and centers count, and the tolerance is a length between unit vectors.

    If `X` names files, so may the labels, centers and weights, and `reading` has the options for
    reading them, such as `id_column`, `missing` and `scale`. Raises InputError.
    """
    options: dict[str, Any] = {"algorithm": algorithm, "metric": metric, "method": method}
    if not is_paths(X):
        if reading:
            raise InputError(f"{min(reading)} is an option for files, and the data is no file")
        if any(map(_is_path, (labels, centers, sample_weight))):
            raise InputError("the labels, centers and weights may be files only if the data is")
        return audit_rows(X, labels, centers, columns, sample_weight, tolerance, **options)

    from vericlust.results.sources import read_data

    table: Table = read_data(X, columns=columns, **reading)
    labels = read_labels(labels, table) if _is_path(labels) else _of_kept(labels, table, "label")
    weights = sample_weight
    if _is_path(weights):
        weights = read_weights(weights, table)
    elif weights is not None:
        weights = _of_kept(as_rows(weights, "the weights"), table, "weight")
    table = without_companions(table, labels, weights) if columns is None else table
    if centers is not None:
        centers = read_centers(centers, table)
    verdict = audit_table(table, labels, centers, weights, tolerance, **options)
    unscaled = table.scaling.undo(verdict.centers) if table.scaling else verdict.centers
    return replace(verdict, centers=unscaled)


def audit_table(
    table: Table,
    labels: Array,
    centers: Array | None,
    weights: Array | None,
    tolerance: float,
    **options: Any,
) -> AuditVerdict:
    """Centers are given and returned in the units of `table.rows`. Raises InputError."""
    if centers is not None and table.scaling is not None and tolerance >= 0:
        tolerance = max(tolerance, table.scaling.rounding(centers))
    verdict = audit_rows(table.rows, labels, centers, None, weights, tolerance, **options)
    if centers is not None and len(verdict.stray_centers) and _were_scaled(centers, table):
        raise InputError(
            "the centers seem to be scaled already, but --centers takes them in the input's "
            "units; convert them back, or leave --centers out to audit the labels alone"
        )
    return replace(verdict, columns=table.columns, kept=table.kept)


def _is_path(given: Any) -> bool:
    """A list of texts is labels, and no list of files."""
    return isinstance(given, str | PathLike)


def _of_kept(given: Any, table: Table, noun: str) -> Array:
    values = np.asarray(given).ravel()
    if len(values) not in (table.rows_in_file, len(table.rows)):
        raise InputError(f"there must be one {noun} for each of the {table.rows_in_file:,} rows")
    values = values[table.positions] if len(values) == table.rows_in_file else values
    if values.dtype == object:  # Names, which are sorted as text.
        return np.array(["" if each is None else str(each) for each in values])
    return values


def _were_scaled(centers: Array, table: Table) -> bool:
    """Whether the centers seem to be in scaled units already.

    Scaled again, they then fit worse than a single center would, and as written they fit better.
    """
    if table.scaling is None:
        return False
    sample = as_points(table.rows[sample_positions(len(table.rows), _PROBED_ROWS)])
    objective = Objective(sample, None, "kmeans")
    as_written, one_center, as_read = (
        objective.inertia(objective.assign(each), each)
        for each in (table.scaling.undo(centers), sample.mean(0, "f8", keepdims=True), centers)
    )
    return as_written < one_center < as_read
