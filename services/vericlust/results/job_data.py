"""Reads a job's data again, and tests that it is the data that the receipt names."""

from collections.abc import Iterable
from dataclasses import replace
from os import PathLike, fspath
from typing import Any

import msgspec
import numpy as np

from vericlust.arrays import as_rows
from vericlust.reading import Table, describe, is_paths, read_weights, without_companions
from vericlust.results import sources
from vericlust.results.result import Result, dtype_of_rows
from vericlust.results.sources import Reading, Source
from vericlust_common.errors import MalformedError
from vericlust_common.protocol.payloads import Array, Blob, BlobRef
from vericlust_common.protocol.receipts import Receipt
from vericlust_common.shards import named_shards


def with_data(result: Result, data: Any) -> Result:
    """The result with its job's rows at hand, from files or an array. Raises InputError."""
    source = Source.of(result.receipt)
    table, _ = read_job_data(result.receipt, source, data, None, Reading())
    compare_job_data(result.receipt, source, data, table, None)
    return replace(result, origin=replace(result.origin, table=table))


def name_of(data: Any) -> str:
    return describe(data) if is_paths(data) else "the data"


def read_job_data(
    receipt: Receipt, source: Source | None, data: Any, weights: Any, given: Reading
) -> tuple[Table, Array | None]:
    """`given` says how to read files where the receipt does not. Raises InputError."""
    recorded = source and source.reading
    reading = recorded or given
    if reading.columns is None and given.columns:
        reading = msgspec.structs.replace(reading, columns=given.columns, columns_named=True)
    dtype = dtype_of_rows(receipt)  # Earlier releases widened float16.
    table: Table
    if is_paths(data):
        table = reading.record(data, reading.read_again(data, dtype))
    else:
        rows = as_rows(data)
        table = Table(rows.astype(dtype, copy=False) if rows.dtype == np.float16 else rows, [])
    if weights is None:
        return table, None
    if not isinstance(weights, str | PathLike):
        return table, as_rows(weights, "the weights").ravel().astype(np.float64)
    values = np.asarray(read_weights(fspath(weights), table), np.float64)
    if is_paths(data) and reading.columns is None:
        table = without_companions(table, None, values)
    return table, values


def compare_job_data(
    receipt: Receipt, source: Source | None, data: Any, table: Table, weights: Array | None
) -> None:
    """`table` was read from `data`. Raises MalformedError."""
    name, recorded = name_of(data), is_paths(data) and source and source.reading
    if not _are_the_shards(table.rows, named_shards(receipt.inputs).values()):
        options = ", or read them with other options, such as --scale, --missing or --columns"
        hint = "" if recorded and recorded.columns else options
        raise MalformedError(f"the job ran on other rows than those of {name}{hint}")
    if weights is not None and Blob(weights).ref != receipt.inputs.get("weights"):
        raise MalformedError("the job did not run with these weights")
    if source is None or not recorded:
        return
    fills = source.fills_sha256 and sources.fills_sha256(table.fills)  # Older jobs kept none.
    for what, ours, signed in (
        ("column names", sources.texts_sha256(table.columns), source.columns_sha256),
        ("ids", sources.texts_sha256(table.ids), source.ids_sha256),
        ("incomplete rows", sources.kept_sha256(table.kept), source.kept_sha256),
        ("means and spreads", sources.scaling_sha256(table.scaling), source.scaling_sha256),
        ("medians", fills, source.fills_sha256),
    ):
        if ours != signed:
            raise MalformedError(f"the job's data had other {what} than {name}")


def _are_the_shards(rows: Array, shards: Iterable[BlobRef]) -> bool:
    """Cuts the rows where the receipt does, so the size of shards may change between releases."""
    for ref in shards:
        if Blob(rows[: ref.shape[0]]).ref != ref:
            return False
        rows = rows[ref.shape[0] :]
    return not len(rows)
