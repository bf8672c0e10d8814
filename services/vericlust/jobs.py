"""A job as the user describes it, and what the user gets back."""

from dataclasses import dataclass
from typing import Any

from vericlust_common.errors import RejectedError
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.parcels import Array, Parcel
from vericlust_common.receipts import Receipt


@dataclass(frozen=True)
class Job:
    """Rows (float32 or float64; a memory map is streamed) and what to do with them."""

    spec: KMeansSpec | MeanShiftSpec
    rows: Array
    start: Array | None = None
    weights: Array | None = None
    attachment: Parcel | None = None
    """Kept by the owner unread, and handed back with the result."""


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
