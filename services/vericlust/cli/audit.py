"""`vericlust audit`."""

import time
from typing import Annotated

from vericlust import auditing
from vericlust.arrays import sample_positions
from vericlust.auditing.receipts import audit_receipt
from vericlust.cli.data import DataOptions
from vericlust.cli.options import grouped, option
from vericlust.cli.presenting import OutputOptions
from vericlust.reading import Table, read_centers
from vericlust.results.origins import Origin
from vericlust.results.result import Moves, Result
from vericlust_common.errors import InputError
from vericlust_common.kmeans.problem import Objective
from vericlust_common.kmeans.spec import Algorithm, Method
from vericlust_common.protocol.payloads import Array, Payload

_PLOTTED_MOVES = 500
_PROBED_ROWS = 2000


@grouped
def audit(
    source: DataOptions,
    labels: Annotated[str, option("Each row's cluster: a number or a text.", metavar="FILE")],
    output: OutputOptions,
    centers: Annotated[str | None, option("The centers, to check too.", metavar="FILE")] = None,
    weights: Annotated[str | None, option("A weight for each row.", metavar="FILE")] = None,
    tolerance: Annotated[float, option("Overlook differences up to this length.")] = 0.0,
    algorithm: Annotated[Algorithm, option("What a cluster's center is.")] = "kmeans",
    method: Annotated[Method, option("How to look for a nearer center.")] = "auto",
) -> None:
    """Check whether a clustering that another tool made has converged."""
    output.require_writable([*source.data, labels, centers, weights])
    table, given_labels, given_weights = source.read_with(labels=labels, weights=weights)
    given_centers = None if centers is None else read_centers(centers, table)
    if given_centers is not None and table.scaling is not None and tolerance >= 0:
        tolerance = max(tolerance, table.scaling.rounding(given_centers))

    started = time.time()
    verdict = auditing.audit(
        table.rows,
        given_labels,
        given_centers,
        sample_weight=given_weights,
        tolerance=tolerance,
        algorithm=algorithm,
        method=method,
    )
    if (
        given_centers is not None
        and len(verdict.stray_centers)
        and _were_scaled(given_centers, table)
    ):
        raise InputError(
            f"{centers}: these centers seem to be scaled already, but --centers takes them in the "
            "input's units; convert them back, or leave --centers out to audit the labels alone"
        )
    claim = Payload.of(
        {"algorithm": algorithm, "method": method, "tolerance": tolerance},
        rows=table.rows,
        labels=verdict.labels,
        centers=given_centers,
        weights=given_weights,
    )
    wrong = verdict.wrong_indices
    plotted = wrong[sample_positions(len(wrong), _PLOTTED_MOVES)]
    origin = Origin.of(source.name, table, show_rows=True, also=plotted)
    result = Result(
        audit_receipt(claim, verdict, origin, started),
        origin,
        verdict.labels,
        verdict.centers,
        cluster_names=verdict.cluster_names,
        moves=Moves(wrong, verdict.nearer_clusters),
    )
    output.present(result)


def _were_scaled(centers: Array, table: Table) -> bool:
    """Whether the centers seem to be in scaled units already.

    Scaled again, they then fit worse than a single center would, and as written they fit better.
    """
    if table.scaling is None:
        return False
    sample = table.rows[sample_positions(len(table.rows), _PROBED_ROWS)]
    objective = Objective(sample, None, "kmeans")
    as_written, one_center, as_read = (
        objective.inertia(objective.assign(each), each)
        for each in (table.scaling.undo(centers), sample.mean(0, "f8", keepdims=True), centers)
    )
    return as_written < one_center < as_read
