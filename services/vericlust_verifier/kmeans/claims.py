"""Runs the chosen check on each start's result, and words one finding on them all."""

from collections.abc import Callable

import msgspec
import numpy as np

from vericlust_common.kinds import CheckContext
from vericlust_common.kmeans.params import ClaimParams, run_blob
from vericlust_common.kmeans.problem import Objective, read_run, read_starts
from vericlust_common.plans import CheckOutput
from vericlust_common.protocol.findings import Figures, Finding, Scope
from vericlust_common.protocol.payloads import Payload
from vericlust_verifier.kmeans import exact, guards, replay, sample, steps, traps
from vericlust_verifier.kmeans.cases import Case, Established, Rejection

_CHECKS: dict[str, Callable[[Case], Established]] = {
    "exact": exact.check,
    "replay": replay.check,
    "sample": sample.check,
    "steps": steps.check,
}


def check(claim: Payload, context: CheckContext) -> CheckOutput:
    return CheckOutput(examine_claim(claim, context))


def examine_claim(
    claim: Payload, context: CheckContext, rng: np.random.Generator | None = None
) -> Finding:
    """Raises MalformedError.

    Only experiments pass `rng`. Otherwise the operating system seeds it, now that the result is in.
    """
    params = claim.params_as(ClaimParams)
    try:
        if params.spec.check == "traps":
            # This check sees neither the rows nor the result without its traps.
            scope = Scope(parameters=msgspec.to_builtins(params.spec))
            return msgspec.structs.replace(traps.check(claim, params, context.secret), scope=scope)
        return _check_runs(claim, params, context.threads, rng or np.random.default_rng())
    except Rejection as rejection:
        return Finding(
            accepted=False,
            check=params.spec.check,
            statement=str(rejection),
            figures=rejection.figures,
        )


def _check_runs(
    claim: Payload, params: ClaimParams, threads: int, rng: np.random.Generator
) -> Finding:
    spec = params.spec
    objective = Objective.of(claim, spec.algorithm, threads)
    shape = len(objective.rows), spec.k, objective.rows.shape[1]
    cases = [
        Case(spec, objective, start, read_run(claim, reported, shape, index), rng)
        for index, (start, reported) in enumerate(
            zip(read_starts(claim), params.results, strict=True)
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
        scope=Scope(
            parameters=msgspec.to_builtins(spec),
            inputs=[name for name in ("rows", "weights") if name in claim.blobs],
            released={name: run_blob(name, index) for name in ("labels", "centers")},
        ),
    )


def _check_run(case: Case) -> Established:
    iterations, max_iter = case.run.iterations, case.spec.max_iter
    if max_iter is not None and iterations > max_iter:
        raise Rejection(f"The pool reports {iterations:,} iterations; max_iter is {max_iter:,}.")
    return _CHECKS[case.spec.check](case)
