"""`vericlust audit`."""

import time
from typing import Annotated

from vericlust import auditing
from vericlust.arrays import sample_positions
from vericlust.audit_receipts import audit_receipt
from vericlust.cli.data import DataOptions
from vericlust.cli.options import grouped, option
from vericlust.cli.presenting import OutputOptions
from vericlust.origins import Origin
from vericlust.reading import read_centers, read_labels, read_weights
from vericlust.results import Moves, Result
from vericlust_common.kmeans.spec import Algorithm, Method
from vericlust_common.parcels import Parcel

_PLOTTED_MOVES = 500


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
    output.require_writable([source.data, labels, centers, weights])
    table = source.read()
    given_labels = read_labels(labels, table)
    given_centers = None if centers is None else read_centers(centers, table)
    given_weights = None if weights is None else read_weights(weights, table)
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
    claim = Parcel.of(
        {"algorithm": algorithm, "method": method, "tolerance": tolerance},
        rows=table.rows,
        labels=verdict.labels,
        centers=given_centers,
        weights=given_weights,
    )
    wrong = verdict.wrong_indices
    plotted = wrong[sample_positions(len(wrong), _PLOTTED_MOVES)]
    result = Result(
        audit_receipt(claim, verdict, started),
        Origin.of(source.name, table, show_rows=True, also=plotted),
        verdict.labels,
        verdict.centers,
        cluster_names=verdict.cluster_names,
        moves=Moves(wrong, verdict.nearer_clusters),
    )
    output.present(result)
