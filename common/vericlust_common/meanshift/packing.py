"""Shrinks SEAL's bytes. It keeps each 30- to 48-bit residue in eight bytes, so many are zero.

The bytes are cut into pages, and a page into eight lanes, one for each byte of a word. Only lanes
that hold something travel. That halves keys and ciphertexts and needs no knowledge of their format.
"""

from typing import Annotated

import msgspec
import numpy as np

from vericlust_common.errors import MalformedError
from vericlust_common.protocol.payloads import Array

_LANES = 8
_WORDS = 512


class Packed(msgspec.Struct, frozen=True, array_like=True):
    """Bytes without their all-zero lanes, and what it takes to put those back."""

    length: Annotated[int, msgspec.Meta(ge=0)]
    used: memoryview
    """One byte for each lane of each whole page: nonzero if the lane is in `lanes`."""
    lanes: memoryview
    rest: bytes


def pack(data: bytes) -> Packed:
    whole = len(data) - len(data) % (_LANES * _WORDS)
    pages = np.frombuffer(data, np.uint8, whole).reshape(-1, _WORDS, _LANES)
    used = np.bitwise_or.reduce(pages.view(np.uint64), axis=1).view(np.uint8)
    lanes = np.ascontiguousarray(_by_lane(pages)[used != 0])
    return Packed(len(data), used.ravel().data, lanes.ravel().data, data[whole:])


def unpack(packed: Packed) -> bytes:
    """Restore the bytes. Raises MalformedError.

    Check `packed.length` first if the sender is not trusted.
    """
    count, rest = divmod(packed.length, _LANES * _WORDS)
    used = np.frombuffer(packed.used, np.uint8) != 0
    sizes = len(used), len(packed.lanes), len(packed.rest)
    if sizes != (count * _LANES, used.sum() * _WORDS, rest):
        raise MalformedError("packed bytes do not match their stated length")
    data = np.zeros(packed.length, np.uint8)
    pages = data[: packed.length - rest].reshape(count, _WORDS, _LANES)
    lanes = np.frombuffer(packed.lanes, np.uint8).reshape(-1, _WORDS)
    _by_lane(pages)[used.reshape(count, _LANES)] = lanes
    data[packed.length - rest :] = np.frombuffer(packed.rest, np.uint8)
    return data.tobytes()


def _by_lane(pages: Array) -> Array:
    return pages.transpose(0, 2, 1)
