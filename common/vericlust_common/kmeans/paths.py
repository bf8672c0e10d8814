"""A run's path: which rows changed cluster in each pass, and the rule that ends it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import msgspec
import numpy as np

from vericlust_common.errors import MalformedError
from vericlust_common.protocol.payloads import Array, Payload

Moves = Array
"""The (row, new label) of each row that changed cluster in one pass, as uint32."""
_FIRST_CYCLE_MARK = 64


def moves_between(before: Array | None, after: Array) -> Moves:
    """The moves from one labelling to another. In the first pass, every row moves."""
    rows = np.arange(len(after)) if before is None else np.flatnonzero(before != after)
    moves = np.empty((len(rows), 2), np.uint32)
    moves[:, 0], moves[:, 1] = rows, after[rows]
    return moves


def routes_of(moves: Moves, before: Array | None, k: int) -> Array:
    """The (row, source, target) of each move. A row that had no label comes from cluster `k`."""
    routes = np.empty((len(moves), 3), np.uint32)
    routes[:, ::2] = moves
    routes[:, 1] = k if before is None else before[moves[:, 0]]
    return routes


@dataclass(frozen=True)
class Path:
    """The moves of consecutive passes, end to end in one array."""

    moves: Moves
    ends: Array
    """Where each pass's moves end."""

    @classmethod
    def of(cls, passes: Sequence[Moves]) -> Path:
        moves = np.concatenate(passes) if passes else np.empty((0, 2), np.uint32)
        return cls(moves, np.cumsum([len(each) for each in passes], dtype=np.int64))

    @classmethod
    def read(cls, payload: Payload, rows: int, k: int) -> Path:
        """A pool's path, made safe to index with. Raises MalformedError."""
        if "moves" not in payload.blobs:
            raise MalformedError("it does not say which rows moved in each iteration")
        moves, ends = payload.array("moves", "uint32"), payload.array("pass_ends", "int64")
        if moves.shape[1:] != (2,) or ends.ndim != 1 or not len(ends):
            raise MalformedError("its moves have the wrong shape")
        marks = [0, *ends.tolist()]
        if marks[-1] != len(moves) or marks != sorted(marks):
            raise MalformedError("its iterations do not divide its moves")
        if len(moves) and (moves[:, 0].max() >= rows or moves[:, 1].max() >= k):
            raise MalformedError("a move names a row or a cluster that does not exist")
        return cls(moves, ends)

    @property
    def blobs(self) -> dict[str, Array]:
        return {"moves": self.moves, "pass_ends": self.ends}

    def __len__(self) -> int:
        return len(self.ends)

    def __iter__(self) -> Iterator[Moves]:
        return (self.moves[begin:end] for begin, end in pairwise([0, *self.ends.tolist()]))

    def applied_to(self, labels: Array | None, rows: int, passes: int | None = None) -> Array:
        """The labels after all of these passes, or after the first few."""
        after = np.zeros(rows, np.int32) if labels is None else labels.copy()
        moves = self.moves[: [0, *self.ends.tolist()][-1 if passes is None else passes]]
        after[moves[:, 0]] = moves[:, 1]  # Of several moves of one row, NumPy keeps the last.
        return after


class PassCounter(msgspec.Struct, kw_only=True):
    """Counts a run's assignment passes, and says when it ends. Pool and checker both follow it.

    A run converges with a pass that changes nothing. After `max_iter` iterations it is capped,
    as it is once its centers move within the tolerance, or should rounding ever lead back to
    earlier centers. A capped run ends with one more pass, which leaves the centers alone, so that
    each row has the label of its nearest.
    """

    max_iter: int | None = None
    tolerance: float = 0.0
    """On the sum of the centers' squared moves in one iteration."""
    passes: int = 0
    iterations: int = 0
    """The passes that were followed by new centers."""
    at_cap: bool = False
    """Whether the next pass only assigns."""
    ended: bool = False
    converged: bool = False
    mark: int = _FIRST_CYCLE_MARK // 2
    marked_centers: bytes = b""
    """For Brent's cycle detection: the hash of the centers after pass `mark`, a power of two."""

    def count(self, moved: int, centers: Array, update: Callable[[], None]) -> None:
        """Count a pass in which so many rows moved. If due, `update` moves `centers` in place."""
        self.passes += 1
        self.converged, self.ended = not moved, not moved or self.at_cap
        if self.at_cap:
            return
        before = centers.copy() if self.tolerance else None
        update()
        self.iterations += 1
        # A running sum adds in the same order on every machine.
        settled = before is not None and np.cumsum((centers - before) ** 2)[-1] <= self.tolerance
        self.at_cap = bool(settled) or self.passes == self.max_iter or self._closes_cycle(centers)

    def copy(self) -> PassCounter:
        return msgspec.structs.replace(self)

    def _closes_cycle(self, centers: Array) -> bool:
        if self.passes < _FIRST_CYCLE_MARK:
            return False
        digest = hashlib.sha256(centers.data).digest()
        if self.passes == 2 * self.mark:
            self.mark, self.marked_centers = self.passes, digest
        # Centers that repeat at once are no cycle: the next pass changes nothing.
        return self.passes > self.mark + 1 and digest == self.marked_centers
