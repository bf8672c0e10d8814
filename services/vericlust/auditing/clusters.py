"""Reads another tool's labels and centers, however it numbers and orders its clusters."""

from typing import Any, NamedTuple

import numpy as np

from vericlust.arrays import as_rows, in_columns_of
from vericlust_common.errors import InputError
from vericlust_common.kmeans.problem import Objective
from vericlust_common.kmeans.validation import LARGEST_VALUE
from vericlust_common.protocol.payloads import Array

MAX_CLUSTERS = 100_000
MAX_CENTERS = 10_000
"""Pairing centers with clusters takes memory quadratic in their number."""


class Clusters(NamedTuple):
    """Another tool's clusters, numbered from 0, with their original names and any centers."""

    labels: Array
    """From 0, as int32."""
    names: list[str]
    """What the tool called each label. Clusters with a center and no rows come last."""
    centers: Array | None
    """The tool's centers, in the order of `names`."""
    reordered: bool = False
    """The labels are numbers, and not those of their centers."""


def read_labels(labels: Any, rows: int) -> Clusters:
    """Number the clusters of another tool's labels from 0. Raises InputError."""
    try:
        values = np.asarray(labels)
    except ValueError as error:
        raise InputError(f"the labels must be one list of numbers or names: {error}") from error
    if values.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"there must be one label for each of the {rows:,} rows, "
            f"but the labels have shape {values.shape}"
        )
    texts = values.dtype.kind not in "biuf"
    distinct, codes = np.unique(values.astype(str) if texts else values, return_inverse=True)
    if len(distinct) > MAX_CLUSTERS:
        raise InputError(
            f"the labels name {len(distinct):,} clusters, and the limit is {MAX_CLUSTERS:,}; "
            "are they row ids?"
        )
    codes = codes.ravel()
    names = [str(name) for name in distinct.tolist()]
    for code, name in enumerate(names):
        if name.strip().lower() in ("", "nan", "<na>") or (
            name == "None" and values.ravel()[np.argmax(codes == code)] is None
        ):
            raise InputError(f"row {np.argmax(codes == code)} (counting from 0) has no label")
    if values.dtype.kind == "f":
        if not (np.isfinite(distinct) & (distinct == np.rint(distinct))).all():
            raise InputError("the labels must be whole numbers or names, not fractions")
        names = [str(int(name)) for name in distinct]
    if texts and (numbers := _numbers(names)):
        order = np.argsort(numbers)
        names, codes = [names[code] for code in order], np.argsort(order)[codes]
    return Clusters(codes.astype(np.int32), names, None)


def read_centers(given: Any, data: Any, columns: int, note: str) -> Array:
    """Validate another tool's centers. Raises InputError.

    `note` says which columns were left out of the data.
    """
    centers = as_rows(in_columns_of(data, given, "the centers"), "the centers")
    if centers.shape[1] != columns:
        raise InputError(
            f"the centers must be rows of {columns:,} columns, as the data has, "
            f"but their shape is {centers.shape}{note and '. '}{note}"
        )
    if len(centers) > MAX_CENTERS:
        raise InputError(
            f"there are {len(centers):,} centers, and the limit is {MAX_CENTERS:,}; "
            "audit the labels alone"
        )
    if len(unusable := np.argwhere(~(np.abs(centers, dtype=np.float64) <= LARGEST_VALUE))):
        row, column = unusable[0]
        raise InputError(
            f"row {row}, column {column} of the centers (counting from 0) is {centers[row, column]}"
        )
    return centers


def with_centers(clusters: Clusters, centers: Array, objective: Objective) -> Clusters:
    """Pair each cluster with a center: by number if that fits as well as any pairing does."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    named = len(clusters.names)
    if len(centers) < named:
        raise InputError(
            f"the labels name {named:,} clusters, and the centers only {len(centers):,}"
        )
    own = objective.update(clusters.labels, np.array(centers[:named], np.float64))
    masses = np.bincount(clusters.labels, objective.weights)
    costs = cdist(own, centers, "sqeuclidean") * masses[:, None]
    each, paired = linear_sum_assignment(costs)
    numbers, first_number = _numbers(clusters.names), None
    for first in (0, 1) if numbers else ():
        if min(numbers) >= first and max(numbers) - first < len(centers):
            by_number = np.array(numbers) - first
            if costs[each, by_number].sum() <= costs[each, paired].sum() * (1 + 1e-9):
                paired, first_number = by_number, first
                break
    spare = np.setdiff1d(np.arange(len(centers)), paired)
    spare_names = [
        f"center {index}" if first_number is None else str(index + first_number) for index in spare
    ]
    return Clusters(
        clusters.labels,
        clusters.names + spare_names,
        centers[np.concatenate([paired, spare])],
        reordered=bool(numbers) and first_number is None,
    )


def _numbers(names: list[str]) -> list[int]:
    """The names as distinct whole numbers, or nothing."""
    if not all(name.removeprefix("-").isdecimal() and len(name) < 19 for name in names):
        return []
    numbers = [int(name) for name in names]
    return numbers if len(set(numbers)) == len(numbers) else []
