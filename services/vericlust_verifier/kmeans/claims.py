"""Runs the chosen check on each start's result, and words one finding on them all."""

from collections.abc import Callable

import numpy as np

from vericlust_common.kinds import Context, Figures, Finding
from vericlust_common.kmeans.problem import Objective, read_run, read_starts
from vericlust_common.kmeans.terms import ClaimTerms
from vericlust_common.parcels import Parcel
from vericlust_verifier.kmeans import exact, replay, sample, steps, traps
from vericlust_verifier.kmeans.cases import Case, Established, Rejection

_CHECKS: dict[str, Callable[[Case], Established]] = {
    "exact": exact.check,
    "replay": replay.check,
    "sample": sample.check,
    "steps": steps.check,
}


def check(claim: Parcel, context: Context, rng: np.random.Generator | None = None) -> Finding:
    """Raises MalformedError.

    Only experiments pass `rng`. Otherwise the operating system seeds it, now that the result is in.
    """
    terms = claim.terms_as(ClaimTerms)
    try:
        if terms.spec.check == "traps":
            return traps.check(claim, terms, context.secret)
        return _check_runs(claim, terms, context.threads, rng or np.random.default_rng())
    except Rejection as rejection:
        return Finding(
            accepted=False,
            check=terms.spec.check,
            statement=str(rejection),
            figures=rejection.figures,
        )


def _check_runs(
    claim: Parcel, terms: ClaimTerms, threads: int, rng: np.random.Generator
) -> Finding:
    spec = terms.spec
    objective = Objective.of(claim, spec.algorithm, threads)
    shape = len(objective.rows), spec.k, objective.rows.shape[1]
    passed = []
    for index, (start, reported) in enumerate(zip(read_starts(claim), terms.results, strict=True)):
        case = Case(spec, objective, start, read_run(claim, reported, shape, index), rng)
        if reported.iterations > (spec.max_iter or reported.iterations):
            raise Rejection(
                f"The pool ran {reported.iterations:,} iterations; max_iter is {spec.max_iter:,}."
            )
        established = _CHECKS[spec.check](case)
        run = established.run
        figures: Figures = {
            "best_start": index,
            "inertia": case.inertia,
            "iterations": run.iterations,
            "converged": int(run.converged),
            "occupied": case.occupied,
        }
        passed.append((case.inertia, established, figures))
    _, best, figures = min(passed, key=lambda entry: entry[0])
    preface = f"All {len(passed)} starts passed, and this is the best. " if passed[1:] else ""
    return Finding(
        accepted=True,
        check=spec.check,
        statement=preface + best.statement,
        caveat=best.caveat,
        figures=best.figures | figures,
    )
