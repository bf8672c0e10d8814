"""A table as an ordered list of arrays, so that no machine has to hold all of it."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np

from vericlust_common.errors import InputError
from vericlust_common.protocol.payloads import Array, Blob, Payload

T = TypeVar("T")
SHARD_BYTES = 32 * 2**20
MAX_SHARDS = 2048
"""A receipt names each one, and must fit in a message."""


def shard_name(index: int, count: int) -> str:
    """What one of `count` shards is called in a request and in a receipt."""
    return "rows" if count == 1 else f"rows_{index}"


def named_shards(blobs: Mapping[str, T]) -> dict[str, T]:
    """The shards among a payload's blobs or a receipt's inputs, in order."""
    if "rows" in blobs and "rows_0" not in blobs:
        return {"rows": blobs["rows"]}
    names = [name for name in blobs if name == "rows" or re.fullmatch(r"rows_\d+", name)]
    return {name: blobs[name] for name in sorted(names, key=lambda name: (len(name), name))}


def rows_per_shard(columns: int, itemsize: int) -> int:
    return max(1, SHARD_BYTES // (columns * itemsize))


def take_rows(array: Array, rows: slice | Array) -> Array:
    """`array[rows]`, by way of `take`, which gathers faster than indexing does."""
    return array[rows] if isinstance(rows, slice) else array.take(rows, axis=0)


class Shards:
    """The rows of a payload. Nothing is read until it is asked for, and then only once."""

    def __init__(self, blobs: Mapping[str, Blob]) -> None:
        """Raises InputError unless the blobs are the parts of one table."""
        self.blobs = named_shards(blobs)
        refs = [blob.ref for blob in self.blobs.values()]
        if not refs:
            raise InputError("the request has no array named 'rows'")
        if len(refs[0].shape) != 2:
            raise InputError(
                f"The data must have rows and columns, but its shape is {refs[0].shape}."
            )
        if any((ref.dtype, ref.shape[1:]) != (refs[0].dtype, refs[0].shape[1:]) for ref in refs):
            raise InputError("the shards differ in their columns or their type")
        if len(refs) > MAX_SHARDS:
            raise InputError(f"the data has {len(refs):,} shards; the limit is {MAX_SHARDS:,}")
        self.edges = [0, *accumulate(ref.shape[0] for ref in refs)]
        """Where each shard begins, and where the last ends."""
        self.shape = self.edges[-1], refs[0].shape[1]
        self.dtype = np.dtype(refs[0].dtype)
        self.nbytes = sum(ref.size for ref in refs)
        self.size = self.shape[0] * self.shape[1]

    @classmethod
    def of(cls, payload: Payload) -> Shards:
        return cls(payload.blobs)

    def __len__(self) -> int:
        """The number of rows."""
        return self.shape[0]

    @cached_property
    def arrays(self) -> Sequence[Array]:
        return [blob.read() for blob in self.blobs.values()]

    def whole(self) -> Array:
        """All rows as one array, which is a copy unless there is one shard."""
        return self.arrays[0] if len(self.blobs) == 1 else np.concatenate(self.arrays)

    def __getitem__(self, rows: slice | Array) -> Array:
        """A range of rows, or those at some ascending positions."""
        if len(self.blobs) == 1:
            return take_rows(self.arrays[0], rows)
        if isinstance(rows, slice):
            begin, end, step = rows.indices(len(self))
            shard = bisect_right(self.edges, begin, hi=len(self.blobs)) - 1
            if end <= self.edges[shard + 1]:
                return self.arrays[shard][
                    begin - self.edges[shard] : end - self.edges[shard] : step
                ]
            rows = np.arange(begin, end, step)
        cuts, picked = (
            np.searchsorted(rows, self.edges),
            np.empty((len(rows), self.shape[1]), self.dtype),
        )
        for shard in np.flatnonzero(np.diff(cuts)).tolist():
            own = slice(cuts[shard], cuts[shard + 1])
            # With "clip", NumPy writes straight to `out`.
            self.arrays[shard].take(rows[own] - self.edges[shard], 0, picked[own], "clip")
        return picked

    def between(self, begin: int, end: int) -> Iterator[Blob]:
        """The blobs that hold exactly this range of rows. Only a shard that it cuts is read."""
        for blob, (first, last) in zip(self.blobs.values(), pairwise(self.edges), strict=True):
            if begin <= first and last <= end:
                yield blob
            elif begin < last and first < end:
                yield Blob(blob.read()[max(begin - first, 0) : end - first])
