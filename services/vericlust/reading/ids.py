"""A column of ids, packed, because ten million Python strings would take most of a gigabyte."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import overload

import msgspec
import numpy as np

from vericlust_common.protocol.payloads import Array, decode

BLOCK_IDS = 2**16
_HEADER_BYTES = 5


def in_blocks(texts: Iterable[str]) -> Iterator[list[str]]:
    rest = iter(texts)
    return iter(lambda: list(islice(rest, BLOCK_IDS)), [])


class Ids(Sequence[str]):
    """A list of texts, kept as its msgpack and unpacked a block at a time."""

    def __init__(self, packed: bytearray | memoryview | None = None, edges: Array | None = None):
        """With no arguments it is empty. Otherwise they are another's `packed` and `edges`."""
        self.packed = bytearray(_header(0)) if packed is None else packed
        self._edges: list[list[int]] = [[0, _HEADER_BYTES]] if edges is None else edges.tolist()

    @classmethod
    def of(cls, texts: Iterable[str]) -> Ids:
        ids = cls()
        ids.extend(texts)
        return ids

    @property
    def edges(self) -> Array:
        """The position and the byte at which each block begins, and at which the last ends."""
        return np.array(self._edges, np.int64)

    def extend(self, texts: Iterable[str]) -> None:
        assert isinstance(self.packed, bytearray)
        for block in in_blocks(texts):
            self.packed += b"".join(map(msgspec.msgpack.encode, block))
            self._edges.append([len(self) + len(block), len(self.packed)])
        self.packed[:_HEADER_BYTES] = _header(len(self))

    def __len__(self) -> int:
        return self._edges[-1][0]

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(map(self._block, range(len(self._edges) - 1)))

    def __eq__(self, other: object) -> bool:
        same_length = isinstance(other, list | Ids) and len(self) == len(other)
        return same_length and all(map(str.__eq__, self, other))  # type: ignore[call-overload]

    @overload
    def __getitem__(self, position: int) -> str: ...

    @overload
    def __getitem__(self, position: slice) -> list[str]: ...

    def __getitem__(self, position: int | slice) -> str | list[str]:
        if isinstance(position, slice):
            return self.at(range(len(self))[position])
        return self.at([range(len(self))[position]])[0]

    def at(self, positions: Sequence[int]) -> list[str]:
        """The ids at these positions. Each block is unpacked once."""
        wanted, starts = np.array(positions, np.int64), self.edges[:, 0]
        blocks = np.searchsorted(starts, wanted, "right") - 1
        found: dict[int, str] = {}
        for index in np.unique(blocks).tolist():
            block = self._block(index)
            found |= {at: block[at - starts[index]] for at in wanted[blocks == index].tolist()}
        return [found[at] for at in positions]

    def _block(self, index: int) -> list[str]:
        (first, begin), (last, end) = self._edges[index : index + 2]
        return decode(_header(last - first) + self.packed[begin:end], list[str])


def _header(count: int) -> bytes:
    """What begins an "array 32" in msgpack."""
    return b"\xdd" + count.to_bytes(4, "big")
