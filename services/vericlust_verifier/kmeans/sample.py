"""The fixed-point test on secret random rows, against centers recomputed from all labels."""

from vericlust_common.kmeans.params import sample_size
from vericlust_verifier.kmeans import exact, guards, replay
from vericlust_verifier.kmeans.cases import Case, Established
from vericlust_verifier.kmeans.wording import percent


def check(case: Case) -> Established:
    spec, total = case.spec, len(case.run.labels)
    assert spec.alpha is not None
    assert spec.beta is not None
    if not case.run.converged or sample_size(spec.alpha, spec.beta) >= total:
        return exact.check(case)
    checked = require_sample(case)
    case.require_fitting_centers()
    if reason := guards.doubt(case, estimate=True):
        return replay.decide(case, reason)
    return Established(
        case.run,
        f"All {checked:,} secretly sampled rows of {total:,} are with their nearest center, and "
        f"every center is the {case.center_name} of its cluster. Had {percent(1 - spec.beta)} of "
        f"the rows or more been misplaced, this would have shown with a probability of at least "
        f"{percent(spec.alpha)}.",
        "Fewer misplaced rows can go unseen, and a run that stopped with few of them may still "
        "be far from its end.",
        {"checked_rows": checked, "alpha": spec.alpha, "beta": spec.beta},
    )


def require_sample(case: Case) -> int:
    """Test a fresh sample of rows, and return its size."""
    picks = case.draw(len(case.run.labels), sample_size(case.spec.alpha, case.spec.beta))
    case.require_nearest_centers(picks)
    return len(picks)
