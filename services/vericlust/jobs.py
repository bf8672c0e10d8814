"""A job as the user describes it, and what the user gets back."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from vericlust.arrays import as_rows
from vericlust_common.errors import InputError, RejectedError
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.parcels import Array, Parcel
from vericlust_common.receipts import Receipt
from vericlust_common.records import JobOptions


@dataclass(frozen=True)
class Job:
    """Rows (an array or a frame; a memory map is streamed) and what to do with them."""

    spec: KMeansSpec | MeanShiftSpec
    rows: Array
    start: Array | None = None
    weights: Array | None = None
    attachment: Parcel | None = None
    """Kept by the owner unread, and handed back with the result."""

    def request(self) -> Parcel:
        """Raises InputError."""
        rows = as_rows(self.rows)
        start = None if self.start is None else np.asarray(as_rows(self.start), np.float64)
        weights = None if self.weights is None else np.array(self.weights, np.float64, ndmin=1)
        # numpy's scalars are what users often have at hand, and msgpack does not know them.
        terms = msgspec.to_builtins(self.spec, enc_hook=_plain_number)
        for name, value in terms.items():
            if isinstance(value, int) and abs(value) >= 2**63:
                raise InputError(f"{name} is too large: {value}")
        return Parcel.of(terms, rows=rows, start=start, weights=weights)


def _plain_number(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    raise InputError(f"{value!r} cannot be a parameter of a job")


def checked_options(options: JobOptions | None) -> JobOptions:
    """Apply the limits that the owner would. Raises InputError."""
    try:
        fields = msgspec.to_builtins(options or JobOptions(), enc_hook=_plain_number)
        return msgspec.convert(fields, JobOptions)
    except msgspec.ValidationError as error:
        raise InputError(f"bad job option: {error}") from error


@dataclass(frozen=True)
class Outcome:
    """A job that ended with a verdict. A rejected one has a receipt and no result."""

    receipt: Receipt
    result: Parcel | None
    attachment: Parcel | None = None

    @property
    def accepted(self) -> bool:
        return self.receipt.verdict == "accepted"

    @property
    def summary(self) -> dict[str, Any]:
        return self.receipt.summary

    @property
    def labels(self) -> Array:
        """Raises RejectedError."""
        return self._released("labels")

    @property
    def centers(self) -> Array:
        """Raises RejectedError."""
        return self._released("centers")

    def _released(self, name: str) -> Array:
        if self.result is None:
            reasons = "; ".join(f"{each.pool}: {each.reason}" for each in self.receipt.attempts)
            raise RejectedError(f"no pool returned an acceptable result ({reasons})")
        return self.result.array(name)
