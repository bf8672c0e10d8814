"""Judges a result by the fixed-point test, and says how far off it is."""

import math
import numbers
import typing
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from vericlust.arrays import as_rows
from vericlust.auditing.causes import EXPLANATIONS, SINGLE_EPSILON, Cause, Evidence
from vericlust.auditing.clusters import Clusters, read_centers, read_labels, with_centers
from vericlust.auditing.features import Features, named_columns, take_features
from vericlust_common.errors import InputError
from vericlust_common.kmeans.points import as_points
from vericlust_common.kmeans.problem import Objective
from vericlust_common.kmeans.spec import Algorithm, Method, Metric
from vericlust_common.kmeans.statistics import EPSILON
from vericlust_common.kmeans.validation import check_directions, check_rows
from vericlust_common.protocol.findings import Figures, Finding
from vericlust_common.protocol.payloads import Array
from vericlust_owner.kmeans.parameters import (
    require_few_medoid_rows,
    require_sound_method,
    require_sound_metric,
)
from vericlust_verifier.kmeans.labellings import (
    Labelling,
    Means,
    MediansOrMedoids,
    center_name,
    examine,
)
from vericlust_verifier.kmeans.wording import LOCAL_OPTIMUM


@dataclass(frozen=True, eq=False)
class AuditVerdict:
    """Whether an audited clustering has converged and, if not, which rows are wrong and why."""

    labels: Array
    """Each row's cluster as int32 from 0, an index into `cluster_names` and `centers`."""
    cluster_names: list[str]
    centers: Array
    """Recomputed from the labels."""
    wrong_indices: Array
    """The rows that are nearer to another cluster's center, ascending."""
    nearer_clusters: Array
    """Where each of them would move."""
    stray_centers: Array
    """The clusters whose given center is not their mean, median or medoid."""
    inertia: float
    """Of the result as it was given."""
    inertia_drop: float
    """How far one more iteration would lower it. Later ones may lower it further."""
    cause: Cause | None
    """The likely cause of a rejection."""
    finding: Finding
    columns: list[Any] | None = None
    """Those of a file or frame that were taken as data."""
    kept: Array | None = None
    """For each row of a file, whether it was audited. None if all were. The others count these."""

    @property
    def accepted(self) -> bool:
        return self.finding.accepted

    @property
    def wrong_rows(self) -> int:
        return len(self.wrong_indices)

    def __bool__(self) -> bool:
        return self.accepted

    def __repr__(self) -> str:
        return f"<AuditVerdict {'accepted' if self else 'rejected'}: {self.finding.statement}>"


def audit_rows(
    X: Any,
    labels: Any,
    centers: Any,
    columns: Sequence[Any] | None,
    sample_weight: Any,
    tolerance: float,
    algorithm: Algorithm,
    metric: Metric,
    method: Method,
) -> AuditVerdict:
    """`audit`, for rows that are in memory. Raises InputError."""
    _check_options(tolerance, algorithm, metric, method)
    X = X if columns is None else named_columns(X, columns)
    rows = as_rows(X)
    weights = None if sample_weight is None else as_rows(sample_weight, "the weights").ravel()
    check_rows(rows, weights)
    weights = None if weights is None else weights.astype(np.float64)
    clusters = read_labels(labels, len(rows))
    features = take_features(X, rows, clusters.labels, weights, whole=columns is not None)
    if metric == "cosine":
        check_directions(features.rows)
    objective = Objective(as_points(features.rows, metric), weights, algorithm, metric=metric)
    if algorithm == "kmedoids":
        require_few_medoid_rows(len(rows))
    if centers is not None:
        given = read_centers(centers, features.data, features.rows.shape[1], features.note)
        given = _directions(given, objective) if metric == "cosine" else given
        clusters = with_centers(clusters, given, objective)
    return _noting(_judge(objective, clusters, tolerance, method), features)


def _directions(centers: Array, objective: Objective) -> Array:
    """With unit length. Medoids must round as the rows did, and means keep their own precision."""
    check_directions(centers, "the centers")
    if objective.algorithm == "kmedoids":
        return as_points(centers.astype(objective.rows.dtype), "cosine")
    return as_points(centers, "cosine").astype(centers.dtype)


def _noting(verdict: AuditVerdict, features: Features) -> AuditVerdict:
    if hasattr(features.data, "columns"):
        verdict = replace(verdict, columns=list(features.data.columns))
    if not features.note:
        return verdict
    statement = f"{verdict.finding.statement} {features.note}"
    return replace(verdict, finding=msgspec.structs.replace(verdict.finding, statement=statement))


def _check_options(tolerance: float, algorithm: Algorithm, metric: Metric, method: Method) -> None:
    for name, value, kind in (
        ("algorithm", algorithm, Algorithm),
        ("metric", metric, Metric),
        ("method", method, Method),
    ):
        if value not in (choices := typing.get_args(kind)):
            raise InputError(f"the {name} must be one of {', '.join(choices)}, not {value!r}")
    require_sound_method(algorithm, method)
    require_sound_metric(algorithm, metric)
    if not (isinstance(tolerance, numbers.Real) and 0 <= tolerance < math.inf):
        raise InputError(f"the tolerance must be a length of 0 or more, not {tolerance!r}")


def _judge(
    objective: Objective, clusters: Clusters, tolerance: float, method: Method
) -> AuditVerdict:
    labels, k = clusters.labels, len(clusters.names)
    labelling = examine(objective, labels, k, tolerance)
    if clusters.centers is None:
        first_rows = objective.rows[np.unique(labels, return_index=True)[1]]
        given = recomputed = objective.update(labels, first_rows.astype(np.float64))
        stray = np.empty(0, np.intp)
    else:
        given = clusters.centers.astype(np.float64)
        recomputed = objective.update(labels, given)
        stray = _beyond_rounding(labelling, labelling.stray_centers(given), clusters.centers)
    # Of tied medians or medoids, the tool's own choice counts.
    basis = given.copy()
    basis[stray] = recomputed[stray]
    wrong, nearer, _ = labelling.misplaced(basis, None, method)
    if clusters.centers is None and isinstance(labelling, MediansOrMedoids):
        certain = labelling.misplaced_whatever_the_ties(wrong)
        wrong, nearer = wrong[certain], nearer[certain]

    inertia, drop, cause = objective.inertia(labels, given), 0.0, None
    if len(wrong) or len(stray):
        moved = labels.copy()
        moved[wrong] = nearer
        next_centers = objective.update(moved, recomputed)
        drop = max(0.0, inertia - objective.inertia(moved, next_centers))
        cause = Evidence(
            objective, labels, clusters.centers, recomputed, len(stray) > 0, next_centers
        ).likely_cause()
    figures: Figures = {
        "checked_rows": len(labels),
        "wrong_rows": len(wrong),
        "stray_centers": len(stray),
        "farthest_stray": float(np.linalg.norm(given - basis, axis=1).max()),
        "inertia": inertia,
        "inertia_drop": drop,
        "tolerance": float(tolerance),
    }
    finding = _word(figures, cause, clusters, center_name(objective.algorithm, objective.metric))
    return AuditVerdict(
        labels, clusters.names, recomputed, wrong, nearer, stray, inertia, drop, cause, finding
    )


def _beyond_rounding(labelling: Labelling, stray: Array, given: Array) -> Array:
    """Keep those of the `stray` centers that are off by more than rounding could explain.

    Other tools sum plainly, often about the data's mean, and keep the data's precision.
    """
    if not isinstance(labelling, Means) or not len(stray):
        return stray
    means = labelling.means
    middle = np.average(
        means.centers[means.occupied], axis=0, weights=means.weights[means.occupied]
    )
    centers, counts = means.centers[stray], means.counts[stray]
    sizes = np.linalg.norm(np.maximum(np.abs(centers), np.abs(middle)), axis=1)
    rounding = EPSILON * (32 + np.sqrt(counts)) * sizes
    if given.dtype == np.float16:  # Tools sum in float32, and round only the result.
        rounding += np.linalg.norm(np.spacing(np.abs(given[stray])).astype(np.float64), axis=1)
    if min(given.itemsize, labelling.objective.rows.itemsize) <= 4:
        summed = means.radii[stray] + np.linalg.norm(centers - middle, axis=1)
        rounding += SINGLE_EPSILON * (sizes + (4 + np.sqrt(counts)) * summed)
    offsets = np.linalg.norm(given[stray] - centers, axis=1)
    beyond: Array = stray[offsets > rounding + means.tolerances[stray] + labelling.slack]
    return beyond


def _word(figures: Figures, cause: Cause | None, clusters: Clusters, center: str) -> Finding:
    rows, wrong, stray = (figures[name] for name in ("checked_rows", "wrong_rows", "stray_centers"))
    within = f", within {figures['tolerance']:g}" if figures["tolerance"] else ""
    order = " The centers were paired with the labels by where they lie, not by number."
    order = order if clusters.reordered else ""
    if cause is None:
        return Finding(
            accepted=True,
            check="audit",
            statement=f"The result is a local optimum: all {rows:,} rows are with their nearest "
            f"center, and every center is the {center} of its cluster{within}.{order}",
            caveat=LOCAL_OPTIMUM,
            figures=figures,
        )
    faults = []
    if wrong:
        faults.append(f"{wrong:,} of {rows:,} rows would move to another cluster")
    if stray:
        faults.append(
            f"{stray:,} of {len(clusters.names):,} centers would move to the {center} of their "
            f"rows, by up to {figures['farthest_stray']:.3g}"
        )
    inertia, drop = float(figures["inertia"]), float(figures["inertia_drop"])
    return Finding(
        accepted=False,
        check="audit",
        statement=f"The result has not converged: {', and '.join(faults)}. One more iteration "
        f"would lower the inertia by {drop:.4g} ({100 * drop / (inertia or 1):.3g}%). "
        f"Likely cause: {EXPLANATIONS[cause]}.{order}",
        caveat="This is no sign of dishonesty: most tools stop short of a fixed point by default.",
        figures=figures | {"cause": str(cause)},
    )
