"""A job as the user describes it, and what the user gets back."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from vericlust.arrays import as_rows
from vericlust_common.errors import InputError, MalformedError, RejectedError
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.protocol.payloads import Array, Payload
from vericlust_common.protocol.receipts import PublicKeys, Receipt
from vericlust_common.protocol.records import JobOptions


@dataclass(frozen=True)
class Job:
    """Rows (an array or a frame; a memory map is streamed) and what to do with them."""

    spec: KMeansSpec | MeanShiftSpec
    rows: Array
    start: Array | None = None
    weights: Array | None = None
    attachment: Payload | None = None
    """Handed back with the result. The receipt has its hash, and the `source` among its params."""

    @property
    def kind(self) -> str:
        return str(self.spec.__struct_config__.tag)

    def request(self) -> Payload:
        """Raises InputError."""
        rows = as_rows(self.rows)
        start = None if self.start is None else np.asarray(as_rows(self.start), np.float64)
        weights = None if self.weights is None else np.array(self.weights, np.float64, ndmin=1)
        # numpy's scalars are what users often have at hand, and msgpack does not know them.
        params = msgspec.to_builtins(self.spec, enc_hook=_plain_number)
        for name, value in params.items():
            if isinstance(value, int) and abs(value) >= 2**63:
                raise InputError(f"{name} is too large: {value}")
        return Payload.of(params, rows=rows, start=start, weights=weights)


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
    result: Payload | None
    attachment: Payload | None = None

    @property
    def accepted(self) -> bool:
        return self.receipt.verdict == "accepted"

    @property
    def summary(self) -> dict[str, Any]:
        summary = self.receipt.summary  # A receipt writes 4.0 as 4.
        reals = {name: float(summary[name]) for name in ("inertia", "bandwidth") if name in summary}
        return summary | reals

    @property
    def labels(self) -> Array:
        """Raises RejectedError."""
        return self._released("labels")

    @property
    def centers(self) -> Array:
        """Raises RejectedError."""
        return self._released("centers")

    def verify(self, trusted: PublicKeys, job: str) -> None:
        """Check the receipt, and that it is this job's and these arrays'. Raises MalformedError."""
        receipt = self.receipt
        receipt.verify(trusted)
        released = self.result.manifest.blobs if self.result else {}
        if (receipt.job, receipt.released) != (job, released):
            raise MalformedError("it describes another result")
        attached = self.attachment.manifest.sha256 if self.attachment else msgspec.UNSET
        if receipt.format > 1 and receipt.attachment_sha256 != attached:
            raise MalformedError("it describes another attachment")

    def _released(self, name: str) -> Array:
        if self.result is None:
            reasons = "; ".join(f"{each.pool}: {each.reason}" for each in self.receipt.attempts)
            raise RejectedError(f"no pool returned an acceptable result ({reasons})")
        return self.result.array(name)
