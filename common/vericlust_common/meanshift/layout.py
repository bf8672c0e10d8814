"""Where rows and dusts lie in a ciphertext's slots. Every count here is a power of two.

A block is one ciphertext per column, in which each of `height` rows fills `copies` slots in a
row. The dusts repeat along the slots, so a row faces `copies` of them at once, and meets the
rest as they rotate past. A block shorter than the ciphertext repeats to fill it.
"""

from __future__ import annotations

import msgspec
import numpy as np

from vericlust_common.protocol.payloads import Array

_LONGEST_STAGE = 16


class SlotLayout(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How many slots, dusts, copies of a row and rows a block has, and how to pack them."""

    slots: int
    dusts: int
    copies: int
    height: int

    @classmethod
    def of(cls, rows: int, *, slots: int, dusts: int, copies: int) -> SlotLayout:
        height = max(power_of_two(rows), dusts // copies)
        return cls(slots, dusts, copies, min(height, slots // copies))

    @property
    def turns(self) -> int:
        """The rotations by `copies` that take every dust past every row."""
        return self.dusts // self.copies

    @property
    def fold(self) -> list[tuple[int, int]]:
        """Stages that add up a block's rows, as (rotation, terms). Each needs a key of its own."""
        if self.height <= _LONGEST_STAGE:
            return [(self.copies, self.height)] if self.height > 1 else []
        first = 1 << (self.height.bit_length() // 2)
        return [(self.copies, first), (self.copies * first, self.height // first)]

    def blocks(self, rows: int) -> int:
        return -(-rows // self.height)

    def block(self, number: int) -> slice:
        return slice(number * self.height, (number + 1) * self.height)

    def pack_rows(self, values: Array) -> Array:
        """Slots from one value per row, or one per row and copy. Missing rows are zero."""
        table = np.zeros((self.height, self.copies))
        table[: len(values)] = values.reshape(len(values), -1)
        return np.resize(table, self.slots)

    def unpack_rows(self, slots: Array) -> Array:
        """One value per row and copy."""
        return slots[: self.height * self.copies].reshape(self.height, self.copies)

    def pack_dusts(self, values: Array, period: int) -> Array:
        """Slots from one value per dust. The dusts repeat to fill a period."""
        return np.tile(np.resize(values, period), self.slots // period)

    def dust_means(self, slots: Array) -> Array:
        """Average the slots that belong to each dust."""
        means: Array = slots.reshape(-1, self.dusts).mean(axis=0)
        return means

    def dust_totals(self, slots: Array) -> Array:
        """Add up each dust's slots over one block, counting a repeated block once."""
        return self.dust_means(slots) * (self.height * self.copies // self.dusts)


def power_of_two(count: int) -> int:
    """Round up to a power of two."""
    return 1 << (count - 1).bit_length()
