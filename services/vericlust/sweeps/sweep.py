"""Runs checked jobs for several values of k, scores them, and releases the best."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from vericlust.arrays import as_rows, sample_positions
from vericlust.jobs import Job, Outcome, checked_options
from vericlust.running import OnEvent, require_deployment
from vericlust.starts import auto_n_init
from vericlust.sweeps.candidates import AUTO_LAST, auto_candidates, candidates_of
from vericlust.sweeps.choice import Choice, Score, choose, larger_k_is_promising, separation
from vericlust.sweeps.runners import Limits, Runner, open_runner
from vericlust.sweeps.scores import Sample, adjusted_rand_index, sample_size
from vericlust_common.errors import Advice, InputError
from vericlust_common.kmeans.params import start_seeds
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.kmeans.validation import check_rows, check_weights
from vericlust_common.protocol.payloads import Array, Payload
from vericlust_common.protocol.records import DatasetStatus, JobOptions

_LEAST_AUTO_STARTS = 3
"""Stability needs starts to compare."""
_MOST_STARTS = 100
_TRIAL = Payload.of({"what": "a start of a sweep"})
"""As an attachment, it keeps a dataset's own, with all of its ids, from coming back each time."""

OnTrial = Callable[[int, int, int], None]


@dataclass(frozen=True)
class Sweep:
    """The choice of k, and the job that was released for it.

    If no pool passed the check for some job, that job is the `outcome`, and there is no `choice`.
    """

    choice: Choice | None
    outcome: Outcome


def choose_k(
    rows: Any,
    k: str | Iterable[int] = "auto",
    deployment: str | Path | None = None,
    *,
    n_init: int | Literal["auto"] = "auto",
    weights: Array | None = None,
    attachment: Payload | None = None,
    options: JobOptions | None = None,
    threads: int | None = None,
    on_event: OnEvent | None = None,
    on_trial: OnTrial | None = None,
    **parameters: Any,
) -> Sweep:
    """Run `n_init` checked jobs for each k, and release the best. Raises what `run` does.

    `k` is "auto", values such as `range(2, 11)`, or text such as "2-10". `rows`, `weights` and
    `attachment` are as for `Job`, and `parameters` are the other fields of `KMeansSpec`.
    `on_trial` gets the k that is being tried, how many of its starts are done, and how many it has.
    """
    candidates, options = candidates_of(k), checked_options(options)
    if options.idempotency_key is not None:
        raise InputError("a sweep is many jobs, so it takes no ", Advice("idempotency_key"))
    if n_init != "auto" and n_init not in range(1, _MOST_STARTS + 1):
        raise InputError(f"n_init must be auto, or between 1 and {_MOST_STARTS}, not {n_init!r}")
    job = Job(KMeansSpec(k=1, **parameters), rows, weights=weights, attachment=_TRIAL)
    limits = Limits(options)
    data = _data_of(job, deployment, candidates[-1] if candidates else AUTO_LAST)
    job = replace(job, rows=data.rows)
    with open_runner(deployment, limits, threads, on_event) as runner:
        trials = _Trials(job, data, runner, n_init, on_trial)
        try:
            scores = trials.score(candidates) if candidates else trials.score_while_promising()
        except _NoPoolPassed as failure:
            return Sweep(None, failure.outcome)
        choice = choose(scores, len(data.sampled))
        # Running the best start once more costs less than keeping every start's labels, and
        # only this job needs the attachment.
        seed = next(each.seed for each in scores if each.k == choice.k)
        (outcome,) = runner.run([replace(_with(job, choice.k, seed), attachment=attachment)])
    return Sweep(choice if outcome.accepted else None, outcome)


class _Data(NamedTuple):
    rows: Array | DatasetStatus
    shape: tuple[int, int]
    sampled: Array
    """The positions of the sample's rows."""
    sample: Sample


class _Best(NamedTuple):
    """The best start for one k."""

    seed: int
    inertia: float
    labels: Array
    """Of the sample."""
    stability: float | None
    starts: int


class _NoPoolPassed(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


@dataclass(frozen=True)
class _Trials:
    """Runs and scores the starts for any k."""

    job: Job
    data: _Data
    runner: Runner
    n_init: int | Literal["auto"]
    on_trial: OnTrial | None

    def score_while_promising(self) -> list[Score]:
        rows, distinct = len(self.data.sampled), self.data.sample.count_distinct()
        if distinct < 2:
            raise InputError("the rows are all the same, so there is no k to choose")
        scores = self.score(auto_candidates(1, rows, distinct))
        while larger_k_is_promising(scores) and (
            more := auto_candidates(scores[-1].k, rows, distinct)
        ):
            scores += self.score(more)
        return scores

    def score(self, candidates: Sequence[int]) -> list[Score]:
        # The largest goes first, because it is the one that the owner may refuse.
        bests = [self._best_start(k) for k in reversed(candidates)][::-1]
        silhouettes = self.data.sample.silhouettes([each.labels for each in bests])
        scores = []
        for k, best, silhouette in zip(candidates, bests, silhouettes, strict=True):
            gap = self.data.sample.gap(best.labels)
            figures = best.inertia, silhouette, best.stability, gap.depth
            scores.append(Score(k, *figures, *separation(*gap), best.starts, best.seed))
        return scores

    def _best_start(self, k: int) -> _Best:
        seeds, inertias, labellings = self._seeds(k), [], []
        report = self.on_trial or (lambda *_: None)
        report(k, 0, len(seeds))
        for outcome in self.runner.run([_with(self.job, k, seed) for seed in seeds]):
            if not outcome.accepted:
                raise _NoPoolPassed(outcome)
            inertias.append(outcome.summary["inertia"])
            labellings.append(outcome.labels[self.data.sampled])
            report(k, len(inertias), len(seeds))
        labels = labellings.pop(best := inertias.index(min(inertias)))
        agreements = [adjusted_rand_index(labels, other) for other in labellings]
        stability = fmean(agreements) if agreements else None
        return _Best(seeds[best], inertias[best], labels, stability, len(seeds))

    def _seeds(self, k: int) -> list[int]:
        spec = msgspec.structs.replace(_spec_of(self.job), k=k)
        if self.n_init != "auto":
            return start_seeds(spec.seed, int(self.n_init))
        return start_seeds(spec.seed, max(_LEAST_AUTO_STARTS, auto_n_init(spec, self.data.shape)))


def _spec_of(job: Job) -> KMeansSpec:
    assert isinstance(job.spec, KMeansSpec)
    return job.spec


def _with(job: Job, k: int, seed: int) -> Job:
    return replace(job, spec=msgspec.structs.replace(job.spec, k=k, seed=seed))


def _data_of(job: Job, deployment: str | Path | None, largest_k: int) -> _Data:
    """The job's rows, and the sample on which to score. Raises InputError."""
    spec = _spec_of(job)
    weights = None if job.weights is None else np.array(job.weights, np.float64, ndmin=1)
    rows: Array | DatasetStatus
    if job.dataset:
        rows, known, values = _dataset_sample(job, deployment)
        shape = rows.rows, rows.columns
    else:
        rows = values = as_rows(job.rows)
        check_rows(rows)  # The owner would too, but only after the sample has met a NaN.
        shape, known = (len(rows), rows.shape[1]), np.arange(len(rows))
    picks = np.arange(len(known))
    if weights is not None:
        check_weights(weights, shape[0])
        picks = np.flatnonzero(weights[known])
    if len(picks := picks[sample_positions(len(picks), sample_size(largest_k))]) < 2:
        raise InputError("choosing k takes at least two rows with positive weight to score")
    sampled = known[picks]
    metric = "cityblock" if spec.algorithm == "kmedians" else spec.metric
    sample = Sample(values[picks], None if weights is None else weights[sampled], metric)
    return _Data(rows, shape, sampled, sample)


def _dataset_sample(job: Job, deployment: str | Path | None) -> tuple[DatasetStatus, Array, Array]:
    """A dataset, and the positions and values of the rows that it keeps for its reports."""
    from vericlust.client import Client
    from vericlust.results.origins import Origin

    with Client(require_deployment(job, deployment)) as client:
        dataset, attachment = client.dataset_attachment(job.dataset)
    origin = Origin.from_payload(attachment, job.dataset, dataset.columns)
    if origin.sample is None or origin.sampled is None:
        raise InputError(
            f"@{job.dataset} was added from an array, so it has no sample of rows to score; "
            "give the array itself, or add the dataset from a file"
        )
    given = job.rows if isinstance(job.rows, DatasetStatus) else dataset
    return given, origin.sampled, origin.sample
