"""A job as the user describes it, and what the user gets back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
import numpy as np

from vericlust.arrays import as_rows
from vericlust_common.errors import InputError, MalformedError, RejectedError
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.protocol.messages import checked_name
from vericlust_common.protocol.payloads import Array, Blob, Payload
from vericlust_common.protocol.receipts import PublicKeys, Receipt
from vericlust_common.protocol.records import DatasetStatus, JobOptions
from vericlust_common.shards import MAX_SHARDS, rows_per_shard, shard_name

T = TypeVar("T")
MAX_WHOLE_BYTES = 128 * 2**20
"""Larger rows are cut into shards, and a larger upload is staged. Idempotency keys rest on it."""
_SENT_IF_SET = ("shards", "metric", "init", "tol")
"""Release 0.1.0 lacked these, and its idempotency keys match only the same bytes."""
_POOL_FIELDS = ("pools", "avoid_pools")
_DEFAULT_OPTIONS = JobOptions()


@dataclass(frozen=True)
class Job:
    """Rows and what to do with them.

    The rows are an array or a frame (a memory map is streamed), or a deployment's dataset: "@NAME",
    or what `Client` returned for it. Jobs that share a `Blob` of the rows hash them only once.
    """

    spec: KMeansSpec | MeanShiftSpec
    rows: Array | Blob | str | DatasetStatus
    start: Array | None = None
    weights: Array | None = None
    attachment: Payload | None = None
    """Handed back with the result. The receipt has its hash, and the `source` among its params."""

    @property
    def kind(self) -> str:
        return str(self.spec.__struct_config__.tag)

    @property
    def dataset(self) -> str:
        """The name of the dataset that has the rows, if one has. Raises InputError."""
        if isinstance(self.rows, DatasetStatus):
            return self.rows.name
        if isinstance(self.rows, str) and self.rows.startswith("@"):
            return dataset_name(self.rows)
        return ""

    def request(self, *, sharded: bool = False) -> Payload:
        """With `sharded`, large rows for k-means are cut into shards. Raises InputError."""
        rows: Mapping[str, Array | Blob] = {}
        if not self.dataset:
            blob = self.rows if isinstance(self.rows, Blob) else Blob(as_rows(self.rows))
            rows = {"rows": blob}
            if sharded and self.kind == "kmeans" and blob.read().nbytes > MAX_WHOLE_BYTES:
                rows = cut_into_shards(blob.read())
        start = None if self.start is None else np.asarray(as_rows(self.start), np.float64)
        weights = None if self.weights is None else np.array(self.weights, np.float64, ndmin=1)
        # numpy's scalars are what users often have at hand, and msgpack does not know them.
        params = msgspec.to_builtins(self.spec, enc_hook=_plain_number)
        for field in msgspec.structs.fields(self.spec):
            if field.name in _SENT_IF_SET and params[field.name] == field.default:
                del params[field.name]
        for name, value in params.items():
            if isinstance(value, int) and abs(value) >= 2**63:
                raise InputError(f"{name} is too large: {value}")
        return Payload.of(params, **rows, start=start, weights=weights)


def dataset_name(name: str) -> str:
    """The name without its "@". Raises InputError."""
    return checked_name(name.removeprefix("@"))


def cut_into_shards(rows: Array) -> dict[str, Array]:
    """Views of the rows. Only their shape and type decide the cuts. Raises InputError."""
    step = rows_per_shard(max(1, rows.shape[1]), rows.itemsize)
    begins = range(0, max(1, len(rows)), step)
    if len(begins) > MAX_SHARDS:
        limit = MAX_SHARDS * rows[:step].nbytes
        raise InputError(
            f"the data has {rows.nbytes / 1e9:,.1f} GB, and the limit is {limit / 1e9:,.1f} GB"
        )
    return {shard_name(at, len(begins)): rows[row : row + step] for at, row in enumerate(begins)}


def _plain_number(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    raise InputError(f"{value!r} cannot be a parameter of a job")


def checked_options(options: JobOptions | None) -> JobOptions:
    """Apply the limits that the owner would. Raises InputError."""
    if options is None:
        return _DEFAULT_OPTIONS
    if isinstance(options.name, str) and not options.name.isprintable():
        raise InputError(f"a job's name must be one line of text, not {options.name!r}")
    return checked(msgspec.structs.asdict(options), JobOptions, "job option")


def checked(fields: Mapping[str, Any], expected: type[T], what: str) -> T:
    """Build options or terms from what a caller gave. Raises InputError."""
    pools = {key: _pool_names(key, fields[key]) for key in _POOL_FIELDS if key in fields}
    try:
        plain = msgspec.to_builtins({**fields, **pools}, enc_hook=_plain_number)
        return msgspec.convert(plain, expected)
    except msgspec.ValidationError as error:
        raise InputError(f"bad {what}: {error}") from error


def _pool_names(field: str, given: Any) -> list[str] | None:
    if given is None:
        return None if field == "pools" else []
    if not isinstance(given, Iterable):
        raise InputError(f"{field} must be the names of pools, not {given!r}")
    names = sorted({checked_name(each) for each in ([given] if isinstance(given, str) else given)})
    if field == "pools" and not names:
        raise InputError("pools is empty, so no pool would be allowed; None allows any")
    return names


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
