"""The drill's own check of a result, in numpy and SciPy, with none of the verifier's code.

A result is wrong when it violates what its job's check establishes. Each function returns what
is wrong, or an empty string.
"""

from itertools import count

import numpy as np
from scipy.spatial.distance import cdist

from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.protocol.payloads import Array

# K-means rows are moved into the unit cube, so one absolute tolerance serves them all.
_ROUNDING = 1e-9
# Rows far from the origin carry its rounding, so the cube's side is at least this share of that.
_LEAST_SIDE = 1e-5
# In standard deviations of a blob, for each column.
_MODE_TOLERANCE = 1.0


def kmeans_flaw(spec: KMeansSpec, rows: Array, start: Array, labels: Array, centers: Array) -> str:
    """`spec` must hold the beta or theta that its check uses."""
    if flaw := _shape_flaw(rows, labels, centers):
        return flaw
    corner = rows.min(axis=0)
    side = max((rows - corner).max(), _LEAST_SIDE * np.abs(rows).max()) or 1.0
    rows, start, centers = ((each - corner) / side for each in (rows, start, centers))
    flaw = _center_flaw(rows, start, labels, centers) or _shortfall(
        spec, rows, start, labels, centers
    )
    if not flaw or len(centers) != len(start):
        return flaw
    # What plain Lloyd gives is right under every check, even if it was cut off by max_iter.
    plain = lloyd(rows, start, spec.max_iter)[1]
    nearest = _distances(rows, plain).argmin(axis=1)
    same = np.array_equal(labels, nearest) and np.abs(centers - plain).max() <= _ROUNDING
    return "" if same or _may_follow_from_a_tie(spec, rows, start, labels, centers) else flaw


def meanshift_flaw(rows: Array, truth: Array, labels: Array, centers: Array) -> str:
    """`truth` numbers the well-separated, unit-variance blobs that the rows were drawn from."""
    if flaw := _shape_flaw(rows, labels, centers):
        return flaw
    blobs = int(truth.max()) + 1
    if len(centers) != blobs:
        return f"it has {len(centers)} clusters, and the rows were drawn from {blobs}"
    blob_means = _means(rows, truth, centers)
    blob_of = _distances(centers, blob_means).argmin(axis=1)
    if misplaced := np.count_nonzero(blob_of[labels] != truth):
        return f"{misplaced:,} of {len(rows):,} rows are not with their blob"
    if np.abs(centers - blob_means[blob_of]).max() > _MODE_TOLERANCE:
        return "a center is far from the middle of its blob"
    return ""


def lloyd(rows: Array, start: Array, iterations: int | None) -> tuple[Array, Array]:
    """Labels and centers after so many iterations, or at the fixed point."""
    labels, centers = np.full(len(rows), -1), start
    for _ in count() if iterations is None else range(iterations):
        previous, labels = labels, _distances(rows, centers).argmin(axis=1)
        if np.array_equal(labels, previous):
            break
        centers = _means(rows, labels, centers)
    return labels, centers


def _shape_flaw(rows: Array, labels: Array, centers: Array) -> str:
    if labels.shape != (len(rows),) or centers.shape[1:] != rows.shape[1:]:
        return f"its labels have the shape {labels.shape}, and its centers {centers.shape}"
    if labels.min() < 0 or labels.max() >= len(centers) or not np.isfinite(centers).all():
        return "a label has no center"
    return ""


def _center_flaw(rows: Array, start: Array, labels: Array, centers: Array) -> str:
    if len(centers) != len(start):
        return f"it has {len(centers)} centers instead of {len(start)}"
    if np.abs(centers - _means(rows, labels, centers)).max() > _ROUNDING:
        return "its centers are not the means of their clusters"
    return ""


def _shortfall(spec: KMeansSpec, rows: Array, start: Array, labels: Array, centers: Array) -> str:
    if spec.check in ("replay", "steps"):
        return "its labels are not those that the start leads to"
    # No iteration raises the inertia, so it shows how far a run must have come.
    owed = spec.theta or 1
    excess = _inertia(rows, labels, centers) / max(_inertia(rows, *lloyd(rows, start, owed)), 1e-30)
    if excess > 1 + _ROUNDING:
        return f"its inertia is {excess - 1:.1%} above that of iteration {owed:,}"
    if spec.check == "traps":
        return ""
    restless = _restless(rows, labels, centers)
    if restless and (spec.beta is None or len(rows) - restless <= spec.beta * len(rows)):
        return f"{restless:,} of {len(rows):,} rows have a nearer center than their own"
    return "a cluster is empty" if len(np.unique(labels)) < len(centers) else ""


def _may_follow_from_a_tie(
    spec: KMeansSpec, rows: Array, start: Array, labels: Array, centers: Array
) -> bool:
    """Whether plain Lloyd meets a tie, and could end so if rounding broke it another way.

    Real data has ties. After the first, all that is certain is that the inertia does not rise, and
    that a run ends with an assignment: at a fixed point, unless it is capped.
    """
    if _restless(rows, labels, centers) or len(centers) < 2:
        return False
    if spec.max_iter is None and _center_flaw(rows, start, labels, centers):
        return False
    before, reached = np.full(len(rows), -1), start
    for _ in count() if spec.max_iter is None else range(spec.max_iter + 1):
        distances = _distances(rows, reached)
        nearest, (first, second) = distances.argmin(axis=1), np.sort(distances)[:, :2].T
        if (second - first <= _ROUNDING).any():
            return _inertia(rows, labels, centers) <= float(first @ first) + _ROUNDING
        if np.array_equal(nearest, before):
            break
        before, reached = nearest, _means(rows, nearest, reached)
    return False


def _restless(rows: Array, labels: Array, centers: Array) -> int:
    """How many rows have a nearer center than their own."""
    distances = _distances(rows, centers)
    own = distances[np.arange(len(rows)), labels]
    return int(np.count_nonzero(own > distances.min(axis=1) + _ROUNDING))


def _distances(rows: Array, centers: Array) -> Array:
    distances: Array = cdist(rows, centers)
    return distances


def _means(rows: Array, labels: Array, centers: Array) -> Array:
    """An empty cluster keeps its center."""
    clusters = [rows[labels == label] for label in range(len(centers))]
    pairs = zip(clusters, centers, strict=True)
    return np.array([members.mean(axis=0) if len(members) else kept for members, kept in pairs])


def _inertia(rows: Array, labels: Array, centers: Array) -> float:
    return float(((rows - centers[labels]) ** 2).sum())
