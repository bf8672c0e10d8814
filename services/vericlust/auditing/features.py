"""Chooses the columns that an audit takes as data.

A column that repeats the labels bears out any labels, so it is data only if the caller says so.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from vericlust.arrays import label_columns, weight_columns
from vericlust.wording import listed
from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array


class Features(NamedTuple):
    """The data without the columns that were left out."""

    data: Any
    rows: Array
    note: str
    """What the verdict must say about the columns, or nothing."""


def named_columns(frame: Any, names: Sequence[Any]) -> Any:
    """Select the columns that the caller named. Raises InputError."""
    if isinstance(names, str) or not hasattr(frame, "columns"):
        raise InputError("columns must be a list of names, and the data a frame that has them")
    if absent := [name for name in names if name not in frame.columns]:
        raise InputError(f"the data has no column {absent[0]!r}")
    if len(set(names)) < len(names):
        raise InputError(f"a column is named twice in {listed(list(map(str, names)))}")
    return frame[list(names)]


def take_features(
    data: Any, rows: Array, labels: Array, weights: Array | None, *, whole: bool
) -> Features:
    """Turn the caller's data into the rows to audit. Raises InputError.

    Unless `whole`, a frame's columns that repeat the labels or weights are left out.
    """
    repeats = dict.fromkeys(label_columns(rows, labels), "the labels")
    if whole or not hasattr(data, "columns"):
        note = "A column that was given as data repeats the labels, and so favors them."
        return Features(data, rows, note if repeats else "")
    if weights is not None:
        repeats = dict.fromkeys(weight_columns(rows, weights), "the weights") | repeats
    if not repeats:
        return Features(data, rows, "")
    names = list(data.columns)
    found = listed([f"{names[at]} (repeats {what})" for at, what in repeats.items()], 3)
    kept = [at for at in range(len(names)) if at not in repeats]
    if not kept:
        raise InputError(
            f"there is no data column, only {found}; if one of these is data, name it in columns="
        )
    note = f"Left out {found}; to keep a column, name it in columns= with the others."
    return Features(data[[names[at] for at in kept]], rows[:, kept], note)
