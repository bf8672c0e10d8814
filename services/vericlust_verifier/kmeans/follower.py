"""Follows a pool's moves pass by pass, testing them, and makes the centers that they lead to.

In each pass:

1. Every move must bring its row nearer, so a pool cannot keep a run alive by toggling a row.
2. A fresh secret sample of rows must have the right labels.
3. So must the rows that matter most: the costliest, the heavy ones, and those of tiny clusters.
4. The moves are applied to exact sums, which give the next centers. A pool cannot forge one.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from vericlust_common.kmeans.cluster_sums import ClusterSums
from vericlust_common.kmeans.kernels import screening
from vericlust_common.kmeans.kernels.arrays import as_rows, as_weights
from vericlust_common.kmeans.kernels.products import PANEL
from vericlust_common.kmeans.paths import Moves, moves_between
from vericlust_common.kmeans.problem import read_weights
from vericlust_common.kmeans.statistics import inertia
from vericlust_common.protocol.payloads import Array, Payload
from vericlust_common.shards import Shards
from vericlust_verifier.kmeans import costly_rows, pass_kernel
from vericlust_verifier.kmeans.cases import Rejection

_COSTLY_ROWS, _LEAST_COSTLY_ROWS = 32, 16
_ROWS_OF_TINY_CLUSTERS, _LEAST_ROWS_OF_TINY_CLUSTERS = 256, 32
_TINY_ROWS, _TINY_SHARE = 16, 1 / 8
"""A tiny cluster has at most so many rows, and at most this share of an average cluster's."""
_ROUTES = 256

Costliest = list[tuple[Array, Array]]
"""For each shard, some rows and their weighted squared distances."""


class WrongRowError(Rejection):
    """Names a row that a pool moved or labelled wrongly, counted from the claim's first."""

    def __init__(self, statement: str, row: int) -> None:
        super().__init__(statement)
        self.row = row


class Follower:
    """The labels and sums of a claim's rows, which may be all of a job's or some of its shards."""

    def __init__(self, claim: Payload, centers: Array, rows: int, first_row: int = 0) -> None:
        """`rows` counts those of the whole job. No row has a label yet."""
        self.rows, self._first_row, k = Shards.of(claim), first_row, len(centers)
        weights = read_weights(claim)
        all_weights = np.empty(0) if weights is None else weights
        self.sums = ClusterSums(centers, claim.array("tops"), all_weights, rows)
        self.labels: Array = np.full(len(self.rows), k, np.int32)
        self._sizes = np.zeros(k + 1, np.int64)
        self._sizes[k] = len(self.rows)
        self._scratch = pass_kernel.Scratch(
            self._sizes,
            min(_TINY_ROWS, int(_TINY_SHARE * rows / k)),
            np.empty((_ROUTES, 3), np.uint32),
            screening.make_narrow(PANEL, centers.shape[1]),
            screening.make_panel(self.sums.targets),
        )
        self._heavy = costly_rows.heavy_rows(all_weights, first_row, len(self.rows))
        self._shards = [
            self._shard(array, slice(*span), all_weights[first_row:])
            for array, span in zip(self.rows.arrays, pairwise(self.rows.edges), strict=True)
        ]

    def start_from(self, labels: Array, *, with_sums: bool, sizes: Array | None = None) -> None:
        """Take up labels that were checked before. `sizes` are the whole job's clusters'."""
        if with_sums:
            self._apply(moves_between(None, labels), 0)
        else:
            self.labels[:] = labels
        if sizes is not None:
            self._sizes[:-1], self._sizes[-1] = sizes, 0

    @property
    def costliest(self) -> Costliest:
        """The costliest rows so far, which every pass tests whether they move or not."""
        return [(each.costly[1].copy(), each.costs[1].copy()) for each in self._shards]

    @costliest.setter
    def costliest(self, lists: Costliest) -> None:
        for shard, (rows, costs) in zip(self._shards, lists, strict=True):
            shard.costly[1], shard.costs[1] = rows, costs

    def find_costliest(self) -> None:
        """Choose them anew, by every row's distance to its present center."""
        for shard in self._shards:
            costly_rows.list_costliest(shard, self.sums.centers)

    def check_pass(self, moves: Moves, picks: Array, iteration: int) -> None:
        """Do steps 1 to 3 on these moves and sampled rows. Raises WrongRowError."""
        if iteration == 2 and len(picks) < len(self.rows):
            # The first update can take a center far from a row that cost nothing at the start.
            self.find_costliest()
        if len(self._heavy):
            picks = np.concatenate([picks, self._heavy])
        self._apply(moves, iteration)
        if self._sizes[-1]:
            row = int(np.argmax(self.labels == len(self.sums.centers)))
            raise self._wrong("has no label after the first iteration", row, iteration)
        for shard, first, own in self._by_shard(picks):
            if len(self._shards) > 1:  # Moves in another shard may have made a cluster tiny.
                shard.in_tiny[-1] = len(shard.in_tiny)
            row = pass_kernel.find_wrong_label(shard, own, self.sums.targets, self._scratch)
            if row >= 0:
                raise self._wrong("is not with its nearest center", first + row, iteration)

    def check_every_label(self, iteration: int, threads: int) -> None:
        """Raises WrongRowError unless each row is with its nearest center."""
        for shard, first in zip(self._shards, self.rows.edges, strict=False):
            nearest, _ = screening.label_rows(shard.rows, self.sums.targets, threads)
            if len(wrong := np.flatnonzero(nearest != shard.labels)):
                raise self._wrong(
                    "is not with its nearest center", first + int(wrong[0]), iteration
                )

    def inertia(self) -> float:
        return sum(
            inertia(
                each.rows,
                each.labels,
                self.sums.centers,
                each.weights if len(each.weights) else None,
            )
            for each in self._shards
        )

    def _apply(self, moves: Moves, iteration: int) -> None:
        sums = self.sums
        for shard, first, own in self._by_shard(moves):
            row = pass_kernel.apply_moves(shard, own, sums.targets, sums.sums, self._scratch)
            if row >= 0:
                raise self._wrong("was moved to a center that is no nearer", first + row, iteration)

    def _by_shard(self, listed: Array) -> Iterator[tuple[pass_kernel.Shard, int, Array]]:
        """Divide picks or moves among the shards, with rows counted from each shard's first."""
        if len(self._shards) == 1:
            yield self._shards[0], 0, _read_only(listed)
            return
        rows = listed if listed.ndim == 1 else listed[:, 0]
        order = np.argsort(rows, kind="stable")
        cuts = pairwise(np.searchsorted(rows[order], self.rows.edges))
        for shard, first, (begin, end) in zip(self._shards, self.rows.edges, cuts, strict=False):
            own = listed[order[begin:end]]
            (own if own.ndim == 1 else own[:, 0])[:] -= np.uint32(first)
            yield shard, first, _read_only(own)

    def _shard(self, rows: Array, span: slice, weights: Array) -> pass_kernel.Shard:
        count = len(self.rows.blobs)
        costly = max(_LEAST_COSTLY_ROWS, _COSTLY_ROWS // count)
        in_tiny = max(_LEAST_ROWS_OF_TINY_CLUSTERS, _ROWS_OF_TINY_CLUSTERS // count) + 1
        return pass_kernel.Shard(
            as_rows(rows),
            as_weights(weights[span] if len(weights) else None, rows),
            self.labels[span].view(np.uint32),
            np.zeros((2, costly), np.uint32),
            np.full((2, costly), -1.0),
            np.full(in_tiny, in_tiny, np.uint32),
        )

    def _wrong(self, what: str, row: int, iteration: int) -> WrongRowError:
        return WrongRowError(
            f"In iteration {iteration:,}, row {self._first_row + row:,} {what}.", row
        )


def _read_only(array: Array) -> Array:
    """numba would compile a kernel once for writable arrays and once for read-only ones."""
    if array.flags.writeable:
        array = array.view()
        array.flags.writeable = False
    return array
