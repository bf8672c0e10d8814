"""For capped jobs: recomputes the last iteration, and a secret random few of the others."""

import math
from itertools import pairwise

import numpy as np

from vericlust_common.kmeans.params import sample_size
from vericlust_common.protocol.payloads import Array
from vericlust_verifier.kmeans import guards, replay
from vericlust_verifier.kmeans.cases import Case, Established, Rejection
from vericlust_verifier.kmeans.labellings import examine
from vericlust_verifier.kmeans.wording import ending, percent

_ROUNDING = 2.0**-40


def check(case: Case) -> Established:
    run = case.run
    assert run.history is not None
    if run.converged:
        case.require_fixed_point()
    elif run.iterations != case.spec.max_iter:
        raise Rejection(
            f"The pool stopped unconverged after {run.iterations:,} of "
            f"{case.spec.max_iter:,} iterations."
        )
    last = run.iterations - 1
    if not np.array_equal(run.history[last], run.centers):
        raise Rejection("The centers are not those of the last iteration.")
    if not np.array_equal(_recompute(case, run.history, last), run.labels):
        raise Rejection("The labels are not those of the last iteration.")
    if _stands_still(run.history[:last] if run.converged else run.history):
        return replay.decide(case, "its centers stood still before its last iteration")
    drawn = case.draw(last, sample_size(case.spec))
    for step in drawn.tolist():
        _recompute(case, run.history, step)
    if len(drawn) == last:
        return Established(
            run,
            f"Every iteration was recomputed, {run.iterations:,} in all, and is right.",
            ending(case.run),
            {"checked_steps": run.iterations},
        )
    if reason := guards.doubt(case, estimate=True):
        return replay.decide(case, reason)
    return _spot_checked(case, len(drawn))


def _stands_still(history: Array) -> bool:
    """Repeats of a finished run are all right steps, and would hide the faked ones among them."""
    return any(
        np.allclose(before, after, rtol=_ROUNDING, atol=0) for before, after in pairwise(history)
    )


def _recompute(case: Case, history: Array, step: int) -> Array:
    """The labels of this step, if it leads from the centers before it to those after it."""
    before, after = history[step - 1] if step else case.start, history[step]
    labels = case.objective.assign(before)
    labelling = examine(case.objective, labels, case.spec.k)
    idle = ~labelling.has_weight
    if len(labelling.stray_centers(after)) or (after[idle] != before[idle]).any():
        raise Rejection(f"Iteration {step + 1:,} does not follow from the centers before it.")
    return labels


def _spot_checked(case: Case, drawn: int) -> Established:
    assert case.spec.beta is not None
    earlier = case.run.iterations - 1
    faked = max(1, math.ceil(round((1 - case.spec.beta) * earlier, 9)))
    chance = _chance_to_catch(faked, drawn, earlier)
    return Established(
        case.run,
        f"The last iteration and {drawn:,} secretly chosen of the {earlier:,} before it were "
        f"recomputed, and are right. Had {faked:,} or more of those been faked, this would have "
        f"shown with a probability of at least {percent(chance)}.",
        f"A single faked iteration shows with a probability of only "
        f"{percent(_chance_to_catch(1, drawn, earlier))}. {ending(case.run)}",
        {"checked_steps": drawn + 1, "faked_steps": faked, "chance_to_catch": chance},
    )


def _chance_to_catch(faked: int, drawn: int, steps: int) -> float:
    """Rounded down to a thousandth."""
    draws = math.comb(steps, drawn)
    return 1000 * (draws - math.comb(steps - faked, drawn)) // draws / 1000
