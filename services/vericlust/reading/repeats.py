"""Finds the data columns that only repeat a table's labels or weights."""

import numpy as np
import polars as pl

from vericlust.arrays import label_columns
from vericlust.reading.names import fold
from vericlust.reading.table import Table
from vericlust_common.protocol.payloads import Array

# As vericlust, R's broom and Spark call the column, and then as people do.
LABEL_NAMES = ("cluster", ".cluster", "prediction", "cluster_id", "label", "labels")
WEIGHT_NAMES = ("weight", "weights")


def repeats_of_labels(table: Table, labels: Array) -> list[str]:
    """Find the data columns that repeat the labels, however they number the clusters.

    As a feature, such a column would make any labels look right.
    """
    found = set(label_columns(table.rows, labels))
    for at, name in enumerate(table.columns):
        own = _as_in_file(table, at)
        # A name settles what the values leave open, such as a single cluster.
        if fold(name) in LABEL_NAMES:
            pairs = pl.DataFrame({"own": table.rows[own, at], "given": labels[own]}).unique()
            if all(column.is_unique().all() for column in pairs):
                found.add(at)
        elif not isinstance(own, slice) and label_columns(table.rows[own, at, None], labels[own]):
            found.add(at)
    return [table.columns[at] for at in sorted(found)]


def repeats_of_weights(table: Table, weights: Array) -> list[str]:
    """Find the data columns that repeat the weights.

    Weights that are all the same can be told from a constant column only by its name.
    """
    found, vary = [], weights.min() < weights.max()
    for at, name in enumerate(table.columns):
        own, slack = _as_in_file(table, at), 1e-6 if table.scaling else 0
        values, given = table.rows[own, at], weights[own]
        scale = table.scaling.of_columns([at]).apply if table.scaling else np.asarray
        if (vary or fold(name) in WEIGHT_NAMES) and all(
            np.allclose(values[:end], scale(given[:end]), 1e-6, slack)
            for end in (1, None)  # The first row rules out most columns.
        ):
            found.append(name)
    return found


def _as_in_file(table: Table, at: int) -> Array | slice:
    """The rows in which this column holds the file's value, and no median."""
    if table.filled is None or not table.filled[:, at].any():
        return slice(None)
    return ~table.filled[:, at]
