"""Runs the job again, and compares bit for bit."""

import numpy as np

from vericlust_verifier.kmeans.cases import Case, Established, Rejection
from vericlust_verifier.kmeans.wording import ending


def check(case: Case) -> Established:
    # The replay shares its shortcuts with the worker, and the fixed-point test does not.
    if case.run.converged:
        case.require_fixed_point()
    return _compare(case, "")


def decide_unconverged(case: Case) -> Established:
    """Only a replay can tell a run that reached max_iter from one that merely says so."""
    return decide(case, "the pool says that it did not converge")


def decide(case: Case, reason: str) -> Established:
    """Decide a result that a cheaper check left in doubt."""
    return _compare(case, f" The job was replayed because {reason}.")


def _compare(case: Case, why: str) -> Established:
    honest, rows = (
        case.objective.fit(case.start, case.spec.max_iter, case.tolerance),
        len(case.run.labels),
    )
    if differing := int(np.count_nonzero(honest.labels != case.run.labels)):
        raise Rejection(
            f"A replay from the job's start labels {differing:,} of {rows:,} rows otherwise.{why}",
            wrong_rows=differing,
            checked_rows=rows,
        )
    if not np.array_equal(honest.centers, case.run.centers):
        raise Rejection(f"A replay from the job's start ends with other centers.{why}")
    return Established(
        honest,
        f"A replay from the job's start gave the same labels and centers.{why}",
        ending(honest),
        {"checked_rows": rows, "method": "replay"},
    )
