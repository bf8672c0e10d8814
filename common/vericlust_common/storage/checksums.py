"""A checksum that is computed as fast as memory is read. It finds accidents, not forgeries."""

import zlib

import numpy as np

from vericlust_common.protocol.payloads import Array

_SECTOR_BYTES = 4096


def quick_checksum(contents: Array) -> int:
    """A CRC of the sum of each sector's words, so it also changes when sectors trade places."""
    whole = len(contents) - len(contents) % _SECTOR_BYTES
    sums = contents[:whole].view(np.uint64).reshape(-1, _SECTOR_BYTES // 8).sum(axis=1)
    return zlib.crc32(contents[whole:].data, zlib.crc32(sums.data))
