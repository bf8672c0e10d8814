"""`vericlust audit`."""

import time
from typing import Annotated

from vericlust.arrays import sample_positions
from vericlust.auditing.inputs import audit_table
from vericlust.auditing.receipts import audit_receipt
from vericlust.cli.data import DataOptions
from vericlust.cli.options import grouped, option
from vericlust.cli.presenting import OutputOptions
from vericlust.reading import read_centers
from vericlust.results.origins import Origin
from vericlust.results.result import Moves, Result
from vericlust_common.kmeans.spec import Algorithm, Method, Metric
from vericlust_common.protocol.payloads import Payload

_PLOTTED_MOVES = 500


@grouped
def audit(
    source: DataOptions,
    labels: Annotated[
        str,
        option(
            "Each row's cluster: a number or a text. With --id, they are joined on it.",
            metavar="FILE[:COLUMN]",
        ),
    ],
    output: OutputOptions,
    centers: Annotated[str | None, option("The centers, to check too.", metavar="FILE")] = None,
    weights: Annotated[
        str | None, option("A weight for each row.", metavar="FILE[:COLUMN]")
    ] = None,
    tolerance: Annotated[float, option("Overlook differences up to this length.")] = 0.0,
    algorithm: Annotated[Algorithm, option("What a cluster's center is.")] = "kmeans",
    metric: Annotated[Metric, option("cosine compares directions alone.")] = "euclidean",
    method: Annotated[Method, option("How to look for a nearer center.")] = "auto",
) -> None:
    """Check whether a clustering that another tool made has converged."""
    output.require_writable([*source.data, labels, centers, weights])
    table, given_labels, given_weights = source.read_with(labels=labels, weights=weights)
    assert given_labels is not None
    given_centers = None if centers is None else read_centers(centers, table)

    started = time.time()
    options = {"algorithm": algorithm, "metric": metric, "method": method}
    verdict = audit_table(table, given_labels, given_centers, given_weights, tolerance, **options)
    claim = Payload.of(
        options | {"tolerance": verdict.finding.figures["tolerance"]},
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
