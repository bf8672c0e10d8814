"""`vericlust kmeans`."""

from typing import Annotated

from vericlust.cli.data import DataOptions
from vericlust.cli.options import grouped, option
from vericlust.cli.presenting import OutputOptions
from vericlust.cli.submitting import RunOptions
from vericlust.jobs import Job
from vericlust.reading import read_centers
from vericlust.results.origins import Origin
from vericlust_common.kmeans.spec import KMeansSpec


@grouped
def kmeans(
    source: DataOptions,
    spec: KMeansSpec,
    output: OutputOptions,
    running: RunOptions,
    init: Annotated[
        str | None, option("The starting centers, instead of k-means++.", metavar="FILE")
    ] = None,
    weights: Annotated[str | None, option("A weight for each row.", metavar="FILE")] = None,
) -> None:
    """Cluster a table with k-means on an untrusted pool, and have the result checked."""
    running.require_consistent(output)
    output.require_writable([source.data, weights])
    table, _, given_weights = source.read_with(weights=weights)
    job = Job(
        spec,
        table.rows,
        start=None if init is None else read_centers(init, table),
        weights=given_weights,
    )
    running.carry_out(job, Origin.of(source.name, table, show_rows=True), output)
