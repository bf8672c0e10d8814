"""scikit-learn estimators whose `fit` runs a checked job."""

from __future__ import annotations

from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from vericlust.arrays import as_rows, in_columns_of, require_numeric_columns
from vericlust.jobs import Job, Outcome
from vericlust.running import run
from vericlust_common.errors import InputError
from vericlust_common.kmeans.problem import Objective
from vericlust_common.kmeans.spec import Algorithm, CheckName, KMeansSpec, Method
from vericlust_common.machine import usable_cores
from vericlust_common.meanshift.geometry import nearest_center
from vericlust_common.meanshift.spec import KernelName, Labelling, MeanShiftSpec
from vericlust_common.protocol.payloads import Array
from vericlust_common.protocol.receipts import Receipt

RandomState = int | np.random.RandomState | None
Spec = TypeVar("Spec", KMeansSpec, MeanShiftSpec)


class _CheckedClusterer(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Holds a path to its deployment and never a key, so it pickles without secrets."""

    deployment: str | Path | None
    threads: int | None
    random_state: RandomState

    labels_: Array
    cluster_centers_: Array
    receipt_: Receipt

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "labels_")

    def _rows(self, X: Any, *, fitting: bool = False) -> Array:
        if fitting:
            # Nothing of an earlier fit may outlive a fit that fails.
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
        else:
            check_is_fitted(self)
        if isinstance(X, str) and X.startswith("@"):
            raise InputError(f"an estimator takes rows; for a dataset, use run(Job(spec, {X!r}))")
        require_numeric_columns(X)
        # The owner looks at every value anyway, and names the cell that it refuses.
        rows: Array = validate_data(
            self,
            X,
            reset=fitting,
            dtype=[np.float64, np.float32],
            order="C",
            ensure_all_finite=not fitting,
        )
        return rows

    def _seed(self) -> int:
        """A whole number is the seed itself, so that it gives what `--seed` gives."""
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _spec(self, spec_type: type[Spec], **translated: Any) -> Spec:
        """Build a spec from the parameters that have its fields' names, and from `translated`."""
        given = self.get_params(deep=False) | {"seed": self._seed()} | translated
        return spec_type(
            **{name: given[name] for name in spec_type.__struct_fields__ & given.keys()}
        )

    def _run(self, job: Job) -> Outcome:
        outcome = run(job, self.deployment, threads=self.threads)
        self.receipt_ = outcome.receipt
        self.cluster_centers_ = outcome.centers.copy()
        self.labels_ = outcome.labels.copy()
        return outcome


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _CheckedClusterer):  # type: ignore[misc]
    """k-means on an untrusted pool, run to convergence and checked by the verifier.

    `fit` raises InputError (a ValueError) for bad input, UnfinishedError when the job cannot be
    finished, and RejectedError when no pool's result passes; `receipt_` then says why.

    Parameters
    ----------
    n_clusters : the number of clusters.
    init : "k-means++", or the starting centers. A frame's columns are matched by name.
    n_init : how many starts to try, keeping the best. "auto" is 1.
    max_iter : stop after so many iterations. None runs until no label changes.
    random_state : chooses the starts, and nothing that a check depends on.
    algorithm : "kmeans", "kmedians" or "kmedoids". "lloyd" and "elkan" mean "kmeans".
    check : "exact", "sample", "traps", "steps" or "replay".
    method, alpha, beta, theta : settings of the check, as on the command line.
    shards : into how many tasks to divide each iteration. None chooses by the job's size.
    deployment : the folder that `vericlust init` made. None runs embedded, unisolated.
    threads : how many to use without a deployment. None is all cores.

    Attributes
    ----------
    labels_, cluster_centers_, inertia_, n_iter_ : as in scikit-learn.
    receipt_ : the signed receipt.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | Literal["auto"] = 1,
        max_iter: int | None = None,
        random_state: RandomState = None,
        algorithm: Algorithm | Literal["lloyd", "elkan"] = "kmeans",
        check: CheckName = "exact",
        method: Method = "auto",
        alpha: float | None = None,
        beta: float | None = None,
        theta: int | None = None,
        shards: int | None = None,
        deployment: str | Path | None = None,
        threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state
        self.algorithm = algorithm
        self.check = check
        self.method = method
        self.alpha = alpha
        self.beta = beta
        self.theta = theta
        self.shards = shards
        self.deployment = deployment
        self.threads = threads

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        rows = self._rows(X, fitting=True)
        if isinstance(self.init, str) and self.init != "k-means++":
            raise InputError(f"init must be 'k-means++' or an array of centers, not {self.init!r}")
        spec = self._spec(
            KMeansSpec,
            k=self.n_clusters,
            algorithm="kmeans" if self.algorithm in ("lloyd", "elkan") else self.algorithm,
            n_init=1 if self.n_init == "auto" else self.n_init,
        )
        init = in_columns_of(X, self.init, "init")
        start = None if isinstance(init, str) else as_rows(init, "init")
        summary = self._run(Job(spec, rows, start, _weights(sample_weight, rows))).summary
        self.inertia_: float = summary["inertia"]
        self.n_iter_: int = summary["iterations"]
        return self

    def predict(self, X: Any) -> Array:
        """Each row's nearest center, computed locally."""
        return self._objective(X).assign(self.cluster_centers_)

    def transform(self, X: Any) -> Array:
        """Each row's distance to each center: city-block for k-medians, and else Euclidean."""
        rows = self._rows(X)
        metric = "cityblock" if self._fitted_algorithm == "kmedians" else "euclidean"
        return np.asarray(cdist(rows, self.cluster_centers_, metric), rows.dtype)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The opposite of the inertia of `X` about the fitted centers."""
        objective, centers = self._objective(X, sample_weight), self.cluster_centers_
        return -objective.inertia(objective.assign(centers), centers)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _fitted_algorithm(self) -> Algorithm:
        algorithm: Algorithm = self.receipt_.parameters["algorithm"]
        return algorithm

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _objective(self, X: Any, sample_weight: Any = None) -> Objective:
        rows, threads = self._rows(X), self.threads or usable_cores()
        return Objective(rows, _weights(sample_weight, rows), self._fitted_algorithm, threads)


class EncryptedMeanShift(_CheckedClusterer):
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
    random_state, deployment, threads : as for `KMeans`.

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

    def fit(self, X: Any, y: Any = None) -> Self:
        rows = self._rows(X, fitting=True)
        outcome = self._run(Job(self._spec(MeanShiftSpec), rows))
        assert outcome.result is not None
        self.bandwidth_: float = outcome.summary["bandwidth"]
        self.outliers_: Array = outcome.result.array("outliers").copy()
        return self

    def predict(self, X: Any) -> Array:
        """Each row's nearest mode, computed locally."""
        return nearest_center(self._rows(X), self.cluster_centers_)


def _weights(sample_weight: Any, rows: Array) -> Array | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        return np.full(len(rows), sample_weight, np.float64)
    weights: Array = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight"
    )
    if weights.shape != (len(rows),):
        raise InputError(f"sample_weight has the shape {weights.shape}, not ({len(rows)},)")
    return weights
