"""The sealed ticket from which the verifier learns where the traps are and how they must end."""

from __future__ import annotations

import hashlib
import struct
from typing import NamedTuple

import numpy as np

from vericlust_common.errors import MalformedError
from vericlust_common.protocol import signing
from vericlust_common.protocol.payloads import Array

_LABEL = "kmeans ticket"
_LAYOUT = struct.Struct("<32s6Q")
SEALED_BYTES = len(signing.seal(bytes(32), bytes(_LAYOUT.size), _LABEL))


class Ticket(NamedTuple):
    """Positions follow from a seed, so a sealed ticket's length says nothing about the traps."""

    seed: bytes
    rows: int
    clusters: int
    """Like `rows`, this counts the real ones and the traps together."""
    traps: int
    theta: int
    upper_cluster: int
    lower_cluster: int

    def seal(self, secret: bytes) -> bytes:
        return signing.seal(secret, _LAYOUT.pack(*self), _LABEL)

    @classmethod
    def unseal(cls, secret: bytes, sealed: bytes) -> Ticket:
        """Raises MalformedError."""
        try:
            return cls(*_LAYOUT.unpack(signing.unseal(secret, sealed, _LABEL)))
        except MalformedError as error:
            raise MalformedError("its ticket was not issued for this attempt") from error

    def positions(self) -> Array:
        """Each trap's row number: distinct, and uniform to anyone without the seed."""
        # SHAKE gives the same stream everywhere, which NumPy does not promise across versions.
        stream = hashlib.shake_256(self.seed)
        draws = 2 * self.traps
        while True:
            drawn = np.frombuffer(stream.digest(8 * draws), "<u8") % self.rows
            _, first_seen = np.unique(drawn, return_index=True)
            if len(first_seen) >= self.traps:
                return np.array(drawn[np.sort(first_seen)[: self.traps]], np.intp)
            draws *= 2

    def settled_labels(self) -> Array:
        """Each trap's label from iteration theta on."""
        return np.repeat([self.upper_cluster, self.lower_cluster], self.traps // 2)
