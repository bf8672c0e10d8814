"""Repeats the fixed-point test of a k-means result on its rows, for whoever holds a receipt."""

import msgspec
import numpy as np

from vericlust.wording import counted
from vericlust_common.errors import MalformedError
from vericlust_common.kmeans.points import as_points
from vericlust_common.kmeans.problem import Objective
from vericlust_common.kmeans.spec import Algorithm, Metric
from vericlust_common.kmeans.statistics import EPSILON
from vericlust_common.kmeans.validation import LARGEST_VALUE, check_directions, check_rows
from vericlust_common.machine import usable_cores
from vericlust_common.protocol.payloads import Array
from vericlust_common.protocol.receipts import Receipt
from vericlust_verifier.kmeans.labellings import MediansOrMedoids, center_name, examine

_CAPPED = "the run stopped before it converged"
_NO_WEIGHTS = "the job's weights are not at hand (give them with --weights)"


class _Parameters(msgspec.Struct):
    algorithm: Algorithm = "kmeans"
    metric: Metric = "euclidean"
    tolerance: float = 0.0


def retest(
    receipt: Receipt, rows: Array, weights: Array | None, labels: Array, centers: Array
) -> str:
    """Test every row, whatever the job's check, and say what was tested. Raises MalformedError."""
    parameters = _parameters(receipt, rows, labels, centers)
    check_rows(rows, weights)
    algorithm, metric = parameters.algorithm, parameters.metric
    if metric == "cosine":
        check_directions(rows)
    objective = Objective(as_points(rows, metric), weights, algorithm, usable_cores(), metric)
    center, check = center_name(algorithm, metric), receipt.findings[-1].check
    converged = bool(receipt.summary.get("converged", True))
    nearest = f"all {len(rows):,} rows are with their nearest center"
    fitting = f"every center is the {center} of its cluster"

    # In format 1, a capped run ended by moving its centers, and not by assigning its rows.
    if not converged and receipt.format > 1:
        _require_none(_misplaced_by(objective, labels, centers, parameters.tolerance), check)
        return f"Tested again: {nearest}. Whether {fitting} was not tested, because {_CAPPED}."
    if weights is None and "weights" in receipt.inputs:
        # An audit releases one of the tied medians or medoids, which need not be the tool's.
        if not converged or (check == "audit" and objective.algorithm != "kmeans"):
            return f"The test was not repeated, because {_NO_WEIGHTS}."
        _require_none(_misplaced_by(objective, labels, centers, parameters.tolerance), check)
        return f"Tested again: {nearest}. Whether {fitting} was not tested, because {_NO_WEIGHTS}."

    labelling = examine(objective, labels, len(centers), parameters.tolerance)
    if stray := len(labelling.stray_centers(centers)):
        raise MalformedError(f"tested again, the {center} of {counted(stray, 'cluster')} differs")
    if not converged:
        return (
            f"Tested again: {fitting}. Whether each row is with its nearest center was not "
            f"tested, because {_CAPPED}."
        )
    wrong = labelling.misplaced(centers, None, "auto").rows
    if check == "audit" and isinstance(labelling, MediansOrMedoids):
        wrong = wrong[labelling.misplaced_whatever_the_ties(wrong)]
    _require_none(len(wrong), check)
    return f"Tested again: {nearest}, and {fitting}."


def _parameters(receipt: Receipt, rows: Array, labels: Array, centers: Array) -> _Parameters:
    """Read and validate the receipt's parameters.

    Anyone can sign a receipt with keys of their own, and the kernels check no bounds.
    """
    fit = labels.shape == rows.shape[:1] and centers.shape[1:] == rows.shape[1:]
    fit = fit and bool((np.abs(centers) <= LARGEST_VALUE).all())
    if not (fit and len(labels) and 0 <= labels.min() <= labels.max() < len(centers)):
        raise MalformedError("its labels and centers do not fit its rows")
    try:
        return msgspec.convert(receipt.parameters, _Parameters)
    except msgspec.ValidationError as error:
        raise MalformedError(f"its parameters cannot be read: {error}") from error


def _misplaced_by(objective: Objective, labels: Array, centers: Array, tolerance: float) -> int:
    """Count against the centers as they stand, each of which may be off its mean by rounding."""
    own = objective.distances(labels, centers)
    least = objective.distances(objective.assign(centers), centers)
    rounding = 2**10 * EPSILON * (np.abs(centers).sum(axis=1).max() + own.max())
    return int(np.count_nonzero(own > least + tolerance + rounding))


def _require_none(misplaced: int, check: str) -> None:
    if misplaced:
        why = f", which the {check} check can miss" if check in ("sample", "traps", "steps") else ""
        raise MalformedError(
            f"tested again, {counted(misplaced, 'row')} would move to a nearer center{why}"
        )
