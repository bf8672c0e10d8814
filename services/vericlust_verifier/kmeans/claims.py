"""Hands each claim to its check. For finished runs, words one finding on them all."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from vericlust_common.kinds import CheckContext
from vericlust_common.kmeans.params import Claim, PathClaim, ResultClaim, RoundClaim
from vericlust_common.kmeans.problem import Objective, read_run, read_starts, read_tolerance
from vericlust_common.plans import CheckOutput
from vericlust_common.protocol.findings import Figures, Finding, Scope
from vericlust_common.protocol.payloads import Payload
from vericlust_verifier.kmeans import exact, guards, paths, replay, rounds, sample, traps
from vericlust_verifier.kmeans.cases import Case, Established, Rejection, result_scope

_CHECKS: dict[str, Callable[[Case], Established]] = {
    "exact": exact.check,
    "replay": replay.check,
    "sample": sample.check,
}


def check(
    claim: Payload, context: CheckContext, rng: np.random.Generator | None = None
) -> CheckOutput:
    """Raises MalformedError.

    Only experiments pass `rng`. Otherwise the operating system seeds it, now that the result is in.
    """
    either: Any = Claim
    params: Claim = claim.params_as(either)
    spec, threads, rng = params.spec, context.threads, rng or np.random.default_rng()
    try:
        if isinstance(params, PathClaim):
            return paths.check(claim, params, threads, rng)
        if isinstance(params, RoundClaim):
            return rounds.check(claim, params, threads, rng)
        if spec.check != "traps":
            return CheckOutput(_check_runs(claim, params, threads, rng))
        # This check sees neither the rows nor the result without its traps.
        finding, scope = (
            traps.check(claim, params, context.secret),
            Scope(parameters=msgspec.to_builtins(spec)),
        )
        return CheckOutput(msgspec.structs.replace(finding, scope=scope))
    except Rejection as rejection:
        statement, figures = str(rejection), rejection.figures
        return CheckOutput(
            Finding(accepted=False, check=spec.check, statement=statement, figures=figures)
        )


def _check_runs(
    claim: Payload, params: ResultClaim, threads: int, rng: np.random.Generator
) -> Finding:
    spec = params.spec
    objective = Objective.of(claim, spec, threads)
    shape = len(objective.rows), spec.k, objective.rows.shape[1]
    cases = [
        Case(
            spec,
            objective,
            start,
            read_run(claim, reported, shape, index),
            rng,
            read_tolerance(claim),
        )
        for index, (start, reported) in enumerate(
            zip(read_starts(claim, spec.metric), params.results, strict=True)
        )
    ]
    established = [_check_run(case) for case in cases]
    if spec.check in ("exact", "sample"):
        for twin in guards.twins_to_replay(cases):
            replay.decide(twin, "several starts gave the same result")
    index = min(range(len(cases)), key=lambda index: cases[index].inertia)
    best = established[index]
    figures: Figures = {
        "best_start": index,
        "inertia": cases[index].inertia,
        "iterations": best.run.iterations,
        "converged": int(best.run.converged),
        "occupied": cases[index].occupied,
    }
    preface = f"All {len(cases)} starts passed, and this is the best. " if cases[1:] else ""
    return Finding(
        accepted=True,
        check=spec.check,
        statement=preface + best.statement,
        caveat=best.caveat,
        figures=best.figures | figures,
        scope=result_scope(spec, claim, run=index),
    )


def _check_run(case: Case) -> Established:
    iterations, max_iter = case.run.iterations, case.spec.max_iter
    if max_iter is not None and iterations > max_iter:
        raise Rejection(f"The pool reports {iterations:,} iterations; max_iter is {max_iter:,}.")
    return _CHECKS[case.spec.check](case)
