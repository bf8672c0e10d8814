"""One k-means job, timed in vericlust and in its peers from the same start."""

from functools import cached_property

import faiss
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin
from threadpoolctl import threadpool_limits

from benchmarks.datasets import Dataset
from benchmarks.rows import Row
from benchmarks.timing import best_seconds, show
from vericlust_common.kmeans import lloyd
from vericlust_common.kmeans.spec import Method
from vericlust_common.kmeans.statistics import cluster_means
from vericlust_verifier import fixed_point

SCIKIT_LEARN = "scikit-learn lloyd", "scikit-learn elkan"
PEERS = ("faiss", *SCIKIT_LEARN)


class Race:
    def __init__(self, dataset: Dataset, k: int, max_iter: int | None = None) -> None:
        self.rows, self.k, self.max_iter = dataset.rows, k, max_iter
        self.name = f"{dataset.name}, k={k:,}"
        self.start = dataset.start(k)
        self.run = lloyd.fit(self.rows, self.start, max_iter=max_iter)
        self._peer_seconds: dict[tuple[str, int], float] = {}

    def fit_row(self, measure: str, threads: int, target: float) -> Row:
        ours = best_seconds(
            lambda: lloyd.fit(self.rows, self.start, max_iter=self.max_iter, threads=threads), 2
        )
        peers: tuple[str, ...] = PEERS
        if threads > 1:  # Leave out those that could not win even if they scaled perfectly.
            limit = 1.25 * threads * self.fastest(PEERS)[1]
            peers = tuple(peer for peer in PEERS if self.seconds(peer, 1) < limit)
        peer, theirs = self.fastest(peers, threads)
        return Row(
            measure=measure,
            case=self.name,
            figure=theirs / ours,
            target=target,
            detail=f"{show(ours)}; {peer} {show(theirs)}; {self.run.iterations} iterations",
        )

    def argmin_row(self) -> Row:
        with threadpool_limits(1):
            theirs = best_seconds(lambda: pairwise_distances_argmin(self.rows, self.run.centers))
        return Row(
            measure="Fixed-point test over `pairwise_distances_argmin`",
            case=self.name,
            figure=theirs / self.test_seconds,
            target=2,
            detail=f"{show(self.test_seconds)}; scikit-learn {show(theirs)}",
        )

    @cached_property
    def test_seconds(self) -> float:
        """Both halves of the fixed-point test, recomputing the means included."""

        def test() -> None:
            means = cluster_means(self.rows, self.run.labels, self.k)
            fixed_point.stray_centers(means, self.run.centers)
            fixed_point.find_misplaced(self.rows, self.run.labels, means)

        return best_seconds(test, 3)

    def search_seconds(self, method: Method) -> float:
        """The second half alone, by one way."""
        means = cluster_means(self.rows, self.run.labels, self.k)

        def search() -> None:
            found = fixed_point.find_misplaced(self.rows, self.run.labels, means, method=method)
            assert found.method == method

        return best_seconds(search, 3)

    def fastest(self, peers: tuple[str, ...], threads: int = 1) -> tuple[str, float]:
        peer = min(peers, key=lambda peer: self.seconds(peer, threads))
        return peer, self.seconds(peer, threads)

    def seconds(self, peer: str, threads: int) -> float:
        if (peer, threads) not in self._peer_seconds:
            with threadpool_limits(threads):
                seconds = self._faiss() if peer == "faiss" else self._scikit_learn(peer.split()[1])
            self._peer_seconds[peer, threads] = seconds
        return self._peer_seconds[peer, threads]

    def _scikit_learn(self, algorithm: str) -> float:
        options = {"n_init": 1, "tol": 0, "max_iter": self.max_iter or 10**6}
        peer = KMeans(self.k, init=self.start, algorithm=algorithm, **options)
        return best_seconds(lambda: peer.fit(self.rows))

    def _faiss(self) -> float:
        """On all rows, for as many iterations as ours. Converting to float32 is not timed."""
        rows, start = self.rows.astype(np.float32), self.start.astype(np.float32)
        peer = faiss.Kmeans(
            rows.shape[1],
            self.k,
            niter=self.run.iterations,
            min_points_per_centroid=1,
            max_points_per_centroid=len(rows),
            early_stop_threshold=-1,  # It would stop once its float32 objective stands still.
        )
        seconds = best_seconds(lambda: peer.train(rows, init_centroids=start))
        assert len(peer.obj) == self.run.iterations
        return seconds
