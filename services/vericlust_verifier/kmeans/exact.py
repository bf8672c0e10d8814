"""The fixed-point test on every row, and the guards: `exact` for a run that has no path."""

from vericlust_verifier.kmeans import guards, replay
from vericlust_verifier.kmeans.cases import Case, Established


def check(case: Case) -> Established:
    if not case.run.converged:
        return replay.decide_unconverged(case)
    method = case.require_fixed_point()
    if reason := guards.doubt(case):
        return replay.decide(case, reason)
    rows = len(case.run.labels)
    return Established(
        case.run,
        f"The result is a local optimum: all {rows:,} rows are with their nearest center, and "
        f"every center is the {case.center_name} of its cluster.",
        "A local optimum need not be the best one, nor the one that the job's start leads to.",
        {"checked_rows": rows, "method": method},
    )
