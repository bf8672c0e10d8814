"""`vericlust kmeans`."""

from typing import Annotated

import numpy as np

from vericlust.cli.data import DataOptions
from vericlust.cli.options import grouped, option, tell
from vericlust.cli.presenting import OutputOptions
from vericlust.cli.submitting import RunOptions
from vericlust.jobs import Job
from vericlust.reading import Table, read_centers, read_weights
from vericlust.results.origins import Origin
from vericlust_common.errors import InputError
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.protocol.payloads import Array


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
    output.require_writable([*source.data, weights])
    if dataset := source.dataset():
        running.carry_out(_on_dataset(dataset, spec, running, init, weights), None, output)
        return
    table, _, given_weights = source.read_with(weights=weights)
    job = Job(
        spec,
        table.rows,
        start=None if init is None else read_centers(init, table),
        weights=given_weights,
    )
    running.carry_out(job, Origin.of(source.name, table, show_rows=True), output)


def _on_dataset(
    name: str, spec: KMeansSpec, running: RunOptions, init: str | None, weights: str | None
) -> Job:
    if init is None and weights is None:
        return Job(spec, name)
    dataset, origin = running.fetch_dataset(name)
    described = origin.description
    # These files are matched to the columns, the scaling and the kept rows, and to no value.
    unread = np.broadcast_to(np.nan, (dataset.rows, dataset.columns))
    table = Table(unread, described.columns, kept=origin.kept, scaling=origin.scaling)
    start = None if init is None else read_centers(init, table)
    given_weights = None if weights is None else read_weights(weights, table)
    for note in table.notes:
        tell(note)
    if given_weights is not None:
        _require_no_column_of(given_weights, origin)
    return Job(spec, dataset, start, given_weights)


def _require_no_column_of(weights: Array, origin: Origin) -> None:
    """From a file, a column that repeats the weights is left out. A dataset's columns are fixed."""
    from vericlust.reading.per_row import repeats_of_weights

    if origin.sample is None or (origin.reading and origin.reading.columns_named):
        return
    sample = Table(origin.sample, origin.description.columns, scaling=origin.scaling)
    if repeats := repeats_of_weights(sample, weights[origin.sampled]):
        raise InputError(
            f"the column {repeats[0]!r} of {origin.description.name} repeats the weights; add the "
            "dataset again, and say with --columns which columns are data"
        )
