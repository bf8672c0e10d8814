"""Refuses parameters that mean nothing or nothing sound, and fills in each check's defaults."""

import math
from decimal import Decimal

import msgspec

from vericlust_common.errors import InputError
from vericlust_common.kmeans.params import MAX_ITERATIONS, sample_size
from vericlust_common.kmeans.spec import Algorithm, CheckName, KMeansSpec, Method, Metric

MAX_STARTS = 100
MAX_TASKS = 512
MAX_MEDOID_ROWS = 50_000
MAX_THETA = 10_000
MAX_TRAPS = 1_000_000
DEFAULT_THETA = 20

_DEFAULT_ALPHA_BETA: dict[CheckName, tuple[float, float]] = {
    "sample": (0.99, 0.999),  # 4,603 rows: a run that stopped late leaves few rows wrong
    "traps": (0.99, 0.95),  # 90 rows: the chain catches early stops, whatever its length
}
_BUDGET_FIELDS = ("budget", "hourly_price", "iterations_per_hour")
_CHECKS_THAT_USE: dict[str, tuple[CheckName, ...]] = {
    "alpha": ("exact", "steps", "sample", "traps"),
    "beta": ("exact", "steps", "sample", "traps"),
    **dict.fromkeys(("theta", *_BUDGET_FIELDS), ("traps",)),
}


def with_defaults(spec: KMeansSpec) -> KMeansSpec:
    """`spec` with every value that its check needs. Raises InputError."""
    if spec.seed < 0:
        raise InputError(f"the seed must not be negative, and is {spec.seed}")
    _require_count("n_init", spec.n_init, MAX_STARTS)
    if spec.max_iter is not None:
        _require_count("max_iter", spec.max_iter, MAX_ITERATIONS)
    if spec.shards is not None:
        _require_count("shards", spec.shards, MAX_TASKS)
    if not 0 <= spec.tol < math.inf:
        raise InputError(f"tol must be a number from 0 up, not {spec.tol}")
    for name, share in ("alpha", spec.alpha), ("beta", spec.beta):
        if share is not None and not 0 < share < 1:
            raise InputError(f"{name} must lie strictly between 0 and 1, not {share}")
    _refuse_unsound_combinations(spec)
    if spec.check in _DEFAULT_ALPHA_BETA:
        spec = _with_alpha_and_beta(spec)
    return _with_theta(spec) if spec.check == "traps" else spec


def follows_path(spec: KMeansSpec) -> bool:
    """Whether the job's check follows its path, so that it can resume and be sharded."""
    return spec.algorithm == "kmeans" and spec.check in ("exact", "steps")


def require_sound_method(algorithm: Algorithm, method: Method) -> None:
    if algorithm != "kmeans" and method not in ("auto", "brute"):
        raise InputError(f"the {method} method is for means; check {algorithm} by brute")


def require_sound_metric(algorithm: Algorithm, metric: Metric) -> None:
    if metric == "cosine" and algorithm == "kmedians":
        raise InputError(
            "a median has no unit length; use the cosine metric with kmeans or kmedoids"
        )


def require_few_medoid_rows(rows: int) -> None:
    if rows > MAX_MEDOID_ROWS:
        raise InputError(
            f"k-medoids takes time quadratic in the rows, so it is limited to {MAX_MEDOID_ROWS:,} "
            f"and this data has {rows:,}; k-medians also resists outliers, and has no limit"
        )


def _require_count(name: str, value: int, most: int) -> None:
    if not 1 <= value <= most:
        raise InputError(f"{name} must be between 1 and {most:,}, not {value:,}")


def _refuse_unsound_combinations(spec: KMeansSpec) -> None:
    for name, checks in _CHECKS_THAT_USE.items():
        if getattr(spec, name) is not None and spec.check not in checks:
            raise InputError(
                f"{name} means nothing to the {spec.check} check; it belongs to {', '.join(checks)}"
            )
    if spec.algorithm != "kmeans" and spec.check not in ("exact", "replay"):
        raise InputError(
            f"the {spec.check} check holds only for means; check {spec.algorithm} "
            "with exact or replay"
        )
    require_sound_method(spec.algorithm, spec.method)
    require_sound_metric(spec.algorithm, spec.metric)
    if spec.algorithm != "kmeans" and spec.tol:
        raise InputError(f"tol is for means; {spec.algorithm} takes only max_iter")
    if spec.check == "traps" and spec.tol:
        raise InputError("with a tol, an honest pool could stop before it has finished the traps")
    if spec.check == "traps" and spec.metric == "cosine":
        raise InputError(
            "traps lie far from the rows, and under the cosine metric there is no such place; "
            "use another check"
        )
    if spec.check == "traps" and spec.method != "auto":
        raise InputError("the traps check runs no fixed-point test, so it takes no method")
    if spec.check == "traps" and spec.n_init > 1:
        raise InputError(
            "traps cannot tell one start's result from another's; use n_init=1, or another check"
        )
    if (spec.shards or 1) > 1 and not follows_path(spec):
        raise InputError(
            "only k-means with the exact or the steps check can be divided into shards; "
            "any other job is one task on one worker"
        )
    if spec.algorithm != "kmeans" and (spec.alpha, spec.beta) != (None, None):
        raise InputError(
            f"the check of {spec.algorithm} has no sample, so it takes no alpha or beta"
        )


def _with_alpha_and_beta(spec: KMeansSpec) -> KMeansSpec:
    alpha, beta = _DEFAULT_ALPHA_BETA[spec.check]
    return msgspec.structs.replace(spec, alpha=spec.alpha or alpha, beta=spec.beta or beta)


def _with_theta(spec: KMeansSpec) -> KMeansSpec:
    theta = spec.theta
    if any(getattr(spec, name) is not None for name in _BUDGET_FIELDS):
        if theta is not None:
            raise InputError("give either theta or a budget, not both")
        theta = _iterations_bought(spec)
    elif theta is None:
        theta = min(DEFAULT_THETA, spec.max_iter or DEFAULT_THETA)
    _require_count("theta", theta, MAX_THETA)
    if spec.max_iter is not None and spec.max_iter < theta:
        raise InputError(
            f"max_iter ({spec.max_iter}) is below theta ({theta}), "
            "so an honest pool could not finish the traps"
        )
    if (traps := sample_size(spec.alpha, spec.beta)) > MAX_TRAPS:
        raise InputError(
            f"this alpha and beta need {traps:,} traps, and the limit is "
            f"{MAX_TRAPS:,}; lower beta, or use the exact check"
        )
    return msgspec.structs.replace(spec, theta=theta)


def _iterations_bought(spec: KMeansSpec) -> int:
    amounts = []
    for name in _BUDGET_FIELDS:
        amount = getattr(spec, name)
        if amount is None:
            raise InputError(f"a budget needs {', '.join(_BUDGET_FIELDS)}; {name} is missing")
        if not 0 < amount < math.inf:
            raise InputError(f"{name} must be a positive number, not {amount}")
        amounts.append(Decimal(str(amount)))  # in binary, 0.3 / 0.1 is less than 3
    budget, hourly_price, iterations_per_hour = amounts
    iterations = int(budget * iterations_per_hour / hourly_price)
    if not 1 <= iterations <= MAX_THETA:
        raise InputError(
            f"this budget buys {iterations:,} iterations, and traps can force 1 to {MAX_THETA:,}"
        )
    return iterations
