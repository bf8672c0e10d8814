"""Encrypted mean-shift as a scikit-learn estimator."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Self

from vericlust.estimators.base import CheckedClusterer, RandomState
from vericlust.jobs import Job
from vericlust.running import run
from vericlust_common.meanshift.geometry import nearest_center
from vericlust_common.meanshift.spec import KernelName, Labelling, MeanShiftSpec
from vericlust_common.protocol.payloads import Array
from vericlust_common.protocol.records import JobOptions


class EncryptedMeanShift(CheckedClusterer):
    """Mean-shift on a pool that sees only ciphertexts, checked by the verifier.

    `fit` raises what that of `KMeans` does, and InputError when the data has no stable answer.

    Parameters
    ----------
    bandwidth : in the rows' units. None lets the plan choose.
    assisted : have the owner encrypt again between rounds, which suits large data.
    kernel : "chebyshev" or "paper".
    labelling : "owner", or "worker" to label under encryption.
    components : project onto so many principal components first.
    clusters : a hint; look for a bandwidth that gives so many clusters.
    random_state, deployment, threads, options : as for `KMeans`.

    Attributes
    ----------
    labels_, cluster_centers_ : as in scikit-learn.
    bandwidth_ : the bandwidth that was used.
    outliers_ : the positions of far rows, which were labelled without being sent out.
    receipt_ : the signed receipt.
    """

    def __init__(
        self,
        *,
        bandwidth: float | None = None,
        assisted: bool = False,
        kernel: KernelName = "chebyshev",
        labelling: Labelling = "owner",
        components: int | None = None,
        clusters: int | None = None,
        random_state: RandomState = 0,
        deployment: str | Path | None = None,
        threads: int | None = None,
        options: JobOptions | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.assisted = assisted
        self.kernel = kernel
        self.labelling = labelling
        self.components = components
        self.clusters = clusters
        self.random_state = random_state
        self.deployment = deployment
        self.threads = threads
        self.options = options

    def fit(self, X: Any, y: Any = None) -> Self:
        rows = self._rows(X, fitting=True)
        outcome = run(
            Job(self._spec(MeanShiftSpec), rows),
            self.deployment,
            options=self.options,
            threads=self.threads,
        )
        self._keep(outcome)
        assert outcome.result is not None
        self.bandwidth_: float = outcome.summary["bandwidth"]
        self.outliers_: Array = outcome.result.array("outliers").copy()
        return self

    def predict(self, X: Any) -> Array:
        """Each row's nearest mode, computed locally."""
        return nearest_center(self._rows(X), self.cluster_centers_)
