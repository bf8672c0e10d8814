"""Checked k-means as a scikit-learn estimator, with the parameters of scikit-learn's own."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
from msgspec.structs import asdict, replace
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state

from vericlust.arrays import as_rows, in_columns_of
from vericlust.estimators.base import CheckedClusterer, RandomState
from vericlust.estimators.distances import distances_to
from vericlust.jobs import Job, Outcome
from vericlust.running import run
from vericlust.sweeps.choice import Choice
from vericlust.sweeps.sweep import choose_k
from vericlust.wording import counted, number, pace, sentence
from vericlust_common.errors import InputError
from vericlust_common.kmeans.points import as_points
from vericlust_common.kmeans.problem import Objective
from vericlust_common.kmeans.seeding import require_distinct_rows
from vericlust_common.kmeans.spec import Algorithm, CheckName, Init, KMeansSpec, Method, Metric
from vericlust_common.kmeans.validation import check_directions
from vericlust_common.machine import usable_cores
from vericlust_common.protocol.events import Action, Event
from vericlust_common.protocol.payloads import Array
from vericlust_common.protocol.records import JobOptions

_RANDOM_STARTS = 10
"""What n_init="auto" means in scikit-learn, if the start is random or a callable's."""


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, CheckedClusterer):  # type: ignore[misc]
    """k-means on an untrusted pool, run to convergence and checked by the verifier.

    `fit` raises InputError (a ValueError) for bad input, UnfinishedError when the job cannot be
    finished, and RejectedError when no pool's result passes; `receipt_` then says why.

    Parameters
    ----------
    n_clusters : the number of clusters; or "auto", or several numbers, for a sweep to choose.
    init : "auto", "k-means++", "random", the starting centers, or a callable that returns them
        for `(X, n_clusters, random_state)`. A frame's columns are matched by name.
    n_init : how many starts to try, keeping the best. "auto" is 10 for a random or callable
        `init`, 3 to 10 in a sweep, and else 1.
    max_iter : stop after so many iterations. None runs until no label changes.
    tol : stop once the centers' squared moves sum to this share of a column's mean variance.
    verbose : print progress.
    random_state : chooses the starts, and nothing that a check depends on.
    copy_x : ignored, because `X` is never changed.
    algorithm : "kmeans", "kmedians" or "kmedoids". "lloyd" and "elkan" mean "kmeans".
    metric : "euclidean", or "cosine" to give rows and centers unit length.
    check : "exact", "sample", "traps", "steps" or "replay".
    method, alpha, beta, theta : settings of the check, as on the command line.
    shards : into how many tasks to divide each iteration. None chooses by the job's size.
    deployment : the folder that `vericlust init` made. None runs embedded, unisolated.
    threads : how many to use without a deployment. None is all cores.
    options : a `JobOptions`, for the job's pools, priority, name, deadline and attempts.

    Attributes
    ----------
    labels_, cluster_centers_, inertia_, n_iter_ : as in scikit-learn.
    receipt_ : the signed receipt.
    choice_ : after a sweep, its scores and why it chose its k.
    """

    def __init__(
        self,
        n_clusters: int | str | Iterable[int] = 8,
        *,
        init: Any = "auto",
        n_init: int | Literal["auto"] = "auto",
        max_iter: int | None = None,
        tol: float = 0.0,
        verbose: int = 0,
        random_state: RandomState = None,
        copy_x: bool = True,
        algorithm: Algorithm | Literal["lloyd", "elkan"] = "kmeans",
        metric: Metric = "euclidean",
        check: CheckName = "exact",
        method: Method = "auto",
        alpha: float | None = None,
        beta: float | None = None,
        theta: int | None = None,
        shards: int | None = None,
        deployment: str | Path | None = None,
        threads: int | None = None,
        options: JobOptions | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.check = check
        self.method = method
        self.alpha = alpha
        self.beta = beta
        self.theta = theta
        self.shards = shards
        self.deployment = deployment
        self.threads = threads
        self.options = options

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        rows = self._rows(X, fitting=True)
        weights = _weights(sample_weight, rows)
        if isinstance(self.init, str) and self.init not in get_args(Init):
            raise InputError(
                "init must be 'auto', 'k-means++', 'random', an array of centers or a callable, "
                f"not {self.init!r}"
            )
        spec = self._spec(
            KMeansSpec,
            k=self.n_clusters,
            algorithm="kmeans" if self.algorithm in ("lloyd", "elkan") else self.algorithm,
            init=self.init if isinstance(self.init, str) else "auto",
            n_init=1,
        )
        if isinstance(self.n_clusters, Iterable):
            outcome = self._sweep(self.n_clusters, spec, rows, weights)
        else:
            outcome = self._best_of(self._jobs(X, spec, rows, weights))
        self._keep(outcome)
        summary, k = outcome.summary, len(self.cluster_centers_)
        self.inertia_: float = summary["inertia"]
        self.n_iter_: int = summary["iterations"]
        if summary["occupied"] < k:
            message = f"only {summary['occupied']:,} of the {k:,} clusters hold a row"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        ending = "converged" if summary["converged"] else "stopped"
        iterations = counted(self.n_iter_, "iteration")
        self._say(f"accepted: {ending} after {iterations}, with inertia {number(self.inertia_, 6)}")
        return self

    def predict(self, X: Any) -> Array:
        """Each row's nearest center, computed locally."""
        return self._objective(X).assign(self.cluster_centers_)

    def transform(self, X: Any) -> Array:
        """Each row's distance to each center: city-block for k-medians, and else Euclidean.

        Under the cosine metric the row has unit length first.
        """
        objective = self._objective(X)
        l1 = objective.algorithm == "kmedians"
        return distances_to(objective.rows, self.cluster_centers_, l1=l1)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The opposite of the inertia of `X` about the fitted centers."""
        objective, centers = self._objective(X, sample_weight), self.cluster_centers_
        return -objective.inertia(objective.assign(centers), centers)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A model that an earlier release pickled gets the defaults of newer parameters."""
        super().__setstate__(vars(KMeans()) | state)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _objective(self, X: Any, sample_weight: Any = None) -> Objective:
        rows, threads = self._rows(X), self.threads or usable_cores()
        fitted = self.receipt_.parameters
        if (metric := fitted.get("metric", "euclidean")) == "cosine":
            check_directions(rows)
        points, weights = as_points(rows, metric), _weights(sample_weight, rows)
        return Objective(points, weights, fitted["algorithm"], threads, metric)

    def _sweep(
        self, k: str | Iterable[int], spec: KMeansSpec, rows: Array, weights: Array | None
    ) -> Outcome:
        if not isinstance(self.init, str):
            raise InputError("with given centers or a callable init, n_clusters must be one number")

        def on_trial(k: int, done: int, starts: int) -> None:
            if not done:
                self._say(f"trying k = {k:,} from {counted(starts, 'start')}")

        parameters = asdict(spec)
        parameters.update(k=k, n_init=self.n_init, on_trial=on_trial)
        sweep = choose_k(
            rows,
            weights=weights,
            deployment=self.deployment,
            options=self.options,
            threads=self.threads,
            **parameters,
        )
        if sweep.choice:
            self.choice_: Choice = sweep.choice
            if not sweep.choice.stands_out:
                warnings.warn(sweep.choice.reason, stacklevel=3)
        return sweep.outcome

    def _jobs(self, X: Any, spec: KMeansSpec, rows: Array, weights: Array | None) -> Iterator[Job]:
        """One job, or one for each start of a callable, which cannot be sent to an owner."""
        count = self._start_count()
        if callable(self.init):
            random = check_random_state(self.random_state)
            for _ in range(count):
                start = self.init(rows, spec.k, random_state=random)
                yield Job(spec, rows, as_rows(start, "what init returns"), weights)
        elif not isinstance(self.init, str):
            if count > 1:
                message = f"init gives the centers, so there is one start and not n_init={count}"
                warnings.warn(message, RuntimeWarning, stacklevel=4)
            yield Job(spec, rows, as_rows(in_columns_of(X, self.init, "init"), "init"), weights)
        elif (start := _start_if_few_distinct(rows, spec.k, weights)) is not None:
            yield Job(spec, rows, start, weights)
        else:
            yield Job(replace(spec, n_init=count), rows, weights=weights)

    def _start_count(self) -> int:
        if self.n_init == "auto":
            random = callable(self.init) or (isinstance(self.init, str) and self.init == "random")
            return _RANDOM_STARTS if random and self.check != "traps" else 1
        if not isinstance(self.n_init, Integral) or self.n_init < 1:
            raise InputError(f"n_init must be 'auto' or a whole number from 1, not {self.n_init!r}")
        return int(self.n_init)

    def _best_of(self, jobs: Iterable[Job]) -> Outcome:
        """The outcome with the least inertia, or the first that was rejected."""
        best = None
        for job in jobs:
            on_event = self._say_event if self.verbose else None
            outcome = run(
                job, self.deployment, options=self.options, threads=self.threads, on_event=on_event
            )
            if not outcome.accepted:
                return outcome
            if best is None or outcome.summary["inertia"] < best.summary["inertia"]:
                best = outcome
        assert best
        return best

    def _say_event(self, event: Event) -> None:
        if event.action is Action.JOB_PROGRESS:
            self._say(pace(event.iteration, event.moving or 0.0, event.seconds_left))
        elif event.action.subject == "attempt":
            state = event.action.value.partition(".")[2]
            self._say(f"attempt {event.attempt} on the pool {event.pool}: {state}")

    def _say(self, text: str) -> None:
        if self.verbose:
            print(sentence(text))


def _start_if_few_distinct(rows: Array, k: Any, weights: Array | None) -> Array | None:
    """A start that repeats rows, if fewer than k are distinct.

    An owner would refuse to choose one, but scikit-learn leaves clusters empty and warns.
    """
    if not (isinstance(k, Integral) and 1 < int(k) <= len(rows)):
        return None
    try:
        require_distinct_rows(rows, int(k), weights)
    except InputError:
        distinct = np.unique(rows if weights is None else rows[weights > 0], axis=0)
        return np.resize(distinct, (int(k), rows.shape[1]))
    return None


def _weights(sample_weight: Any, rows: Array) -> Array | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(len(rows), sample_weight, np.float64)
    weights: Array = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight"
    )
    if weights.shape != (len(rows),):
        raise InputError(f"sample_weight has the shape {weights.shape}, not ({len(rows)},)")
    return None if (weights == 1).all() else weights  # So that they draw the same start as none.
