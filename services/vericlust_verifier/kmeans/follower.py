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
from vericlust_common.kmeans.kernels.arrays import Doubles, Rows, as_rows
from vericlust_common.kmeans.kernels.nearest import Labeller, label_rows
from vericlust_common.kmeans.paths import Moves, moves_between
from vericlust_common.kmeans.points import Points
from vericlust_common.kmeans.problem import read_weights
from vericlust_common.kmeans.spec import Metric
from vericlust_common.kmeans.statistics import inertia
from vericlust_common.protocol.payloads import Array, Payload
from vericlust_verifier.kmeans import costly_rows, pass_kernel
from vericlust_verifier.kmeans.cases import Rejection

_COSTLY_ROWS, _LEAST_COSTLY_ROWS = 32, 16
_ROWS_OF_TINY_CLUSTERS, _LEAST_ROWS_OF_TINY_CLUSTERS = 256, 32
_TINY_ROWS, _TINY_SHARE = 16, 1 / 8
"""A tiny cluster has at most so many rows, and at most this share of an average cluster's."""
_BATCH_VALUES, _LEAST_BATCH_ROWS = 2**17, 256
"""So many moving rows are taken at a time, and stay in the cache from their test to their sums."""
_CACHED_CENTER_VALUES = 2**19
"""With more, their sums outgrow the cache, and moves are taken cluster by cluster."""
_MISPLACED = "is not with its nearest center"

Costliest = list[tuple[Array, Array]]
"""For each shard, some rows and their weighted squared distances."""


class WrongRowError(Rejection):
    """Names a row that a pool moved or labelled wrongly, counted from the claim's first."""

    def __init__(self, statement: str, row: int) -> None:
        super().__init__(statement)
        self.row = row


class Follower:
    """The labels and sums of a claim's rows, which may be all of a job's or some of its shards."""

    def __init__(
        self, claim: Payload, metric: Metric, centers: Array, rows: int, first_row: int = 0
    ) -> None:
        """`rows` counts those of the whole job. No row has a label yet."""
        weights = read_weights(claim)
        all_weights = np.empty(0) if weights is None else weights
        self.rows = Points(claim.blobs, metric, all_weights[first_row:])
        self._first_row, k = first_row, len(centers)
        self.sums = ClusterSums(centers, claim.array("tops"), all_weights, rows, metric)
        self.keeps_sums = True
        self.labels: Array = np.full(len(self.rows), k, np.int32)
        self._sizes = np.zeros(k + 1, np.int64)
        self._sizes[k] = len(self.rows)
        self._batch = max(_LEAST_BATCH_ROWS, _BATCH_VALUES // centers.shape[1])
        self._scratch = pass_kernel.Scratch(
            self._sizes,
            min(_TINY_ROWS, int(_TINY_SHARE * rows / k)),
            np.empty((self._batch, 3), np.uint32),
        )
        self._heavy = costly_rows.heavy_rows(all_weights, first_row, len(self.rows))
        self._labeller = Labeller(self.sums.targets)
        self._whole: tuple[Rows, Doubles] | None = None
        """A lone shard's points and weights. Of several, only the rows in question are read."""
        if len(self.rows.blobs) == 1:
            self._whole = self.rows.weighted(slice(0, len(self.rows)))
        self._shards = [self._shard(slice(*span)) for span in pairwise(self.rows.edges)]

    def start_from(self, labels: Array, *, with_sums: bool, sizes: Array | None = None) -> None:
        """Take up labels that were checked before. `sizes` are the whole job's clusters'."""
        if with_sums:
            self._apply(moves_between(None, labels), 0)
            for shard in self._shards:
                pass_kernel.end_pass(shard, self._scratch, np.uint32(0))
                shard.in_tiny[-1] = len(shard.in_tiny)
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
        for shard, _, points, weights in self._whole_shards():
            costly_rows.list_costliest(shard, points, weights, self.sums.centers)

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
        rows = self._with_rows_that_matter(picks)
        points, labels = self._pick(rows)
        if (wrong := self._labeller.label(points)[0] != labels).any():
            raise self._wrong(_MISPLACED, int(rows[wrong.argmax()]), iteration)

    def check_every_label(self, iteration: int, threads: int) -> None:
        """Raises WrongRowError unless each row is with its nearest center."""
        for shard, first, points, _ in self._whole_shards():
            nearest, _ = label_rows(points, self.sums.targets, threads)
            if (wrong := nearest != shard.labels).any():
                raise self._wrong(_MISPLACED, first + int(wrong.argmax()), iteration)

    def inertia(self) -> float:
        return sum(
            inertia(points, shard.labels, self.sums.centers, weights if len(weights) else None)
            for shard, _, points, weights in self._whole_shards()
        )

    def _with_rows_that_matter(self, picks: Array) -> Array:
        """The sampled rows and those of step 3, in the order of their shards."""
        parts = []
        for index, own in self._by_shard(picks):
            shard = self._shards[index]
            if len(self._shards) > 1:  # Moves in another shard may have made a cluster tiny.
                shard.in_tiny[-1] = len(shard.in_tiny)
            pass_kernel.end_pass(shard, self._scratch, own[0] if len(own) else np.uint32(0))
            listed = [own, shard.costly.ravel(), shard.in_tiny[: shard.in_tiny[-1]]]
            parts.append(np.concatenate(listed))
        if self._whole:
            return parts[0]
        firsts = np.repeat(self.rows.edges[:-1], [len(each) for each in parts])
        return np.sort(np.concatenate(parts) + firsts)

    def _apply(self, moves: Moves, iteration: int) -> None:
        sums, scratch = self.sums, self._scratch
        for index, own in self._by_shard(moves):
            shard, first = self._shards[index], self.rows.edges[index]
            if sums.centers.size > _CACHED_CENTER_VALUES:
                own = _read_only(own[np.argsort(own[:, 1], kind="stable")])
            for begin in range(0, len(own), self._batch):
                batch = own[begin : begin + self._batch]
                points, weights = self._whole or self.rows.weighted(batch[:, 0], index)
                movers = points, weights, not self._whole
                row = pass_kernel.apply_moves(shard, batch, movers, sums.centers, scratch)
                if row >= 0:
                    what = "was moved to a center that is no nearer"
                    raise self._wrong(what, first + row, iteration)
                if self.keeps_sums:
                    sums.move(points, weights, scratch.routes[: len(batch)])

    def _whole_shards(self) -> Iterator[tuple[pass_kernel.Shard, int, Rows, Doubles]]:
        """Each shard with its first row, its points and its weights."""
        for shard, span in zip(self._shards, pairwise(self.rows.edges), strict=True):
            yield shard, span[0], *(self._whole or self.rows.weighted(slice(*span)))

    def _pick(self, rows: Array) -> tuple[Rows, Array]:
        if not self._whole:
            return self.rows[rows], self.labels[rows]
        whole, labels = self._whole[0], np.empty(len(rows), np.uint32)
        points = np.empty((len(rows), whole.shape[1]), whole.dtype)
        pass_kernel.gather((whole, self._shards[0].labels), rows, (points, labels))
        return as_rows(points), labels

    def _by_shard(self, listed: Array) -> Iterator[tuple[int, Array]]:
        """Divide picks or moves among the shards, with rows counted from each shard's first."""
        if len(self._shards) == 1:
            yield 0, _read_only(listed)
            return
        rows = listed if listed.ndim == 1 else listed[:, 0]
        order = np.argsort(rows, kind="stable")
        cuts = pairwise(np.searchsorted(rows[order], self.rows.edges))
        for index, (begin, end) in enumerate(cuts):
            own = listed[order[begin:end]]
            (own if own.ndim == 1 else own[:, 0])[:] -= np.uint32(self.rows.edges[index])
            yield index, _read_only(own)

    def _shard(self, span: slice) -> pass_kernel.Shard:
        count = len(self.rows.blobs)
        costly = max(_LEAST_COSTLY_ROWS, _COSTLY_ROWS // count)
        in_tiny = max(_LEAST_ROWS_OF_TINY_CLUSTERS, _ROWS_OF_TINY_CLUSTERS // count) + 1
        return pass_kernel.Shard(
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
