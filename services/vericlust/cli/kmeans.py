"""`vericlust kmeans`."""

from dataclasses import asdict, dataclass
from typing import Annotated

from vericlust.cli.data import DataOptions
from vericlust.cli.options import Seed, grouped, option
from vericlust.cli.presenting import OutputOptions
from vericlust.cli.submitting import RunOptions
from vericlust.jobs import Job
from vericlust.reading import read_centers
from vericlust.results.origins import Origin
from vericlust_common.kmeans.spec import Algorithm, CheckName, KMeansSpec, Method

_PANEL = "Checking the result"


@dataclass(frozen=True)
class _Parameters:
    """The fields of KMeansSpec."""

    k: Annotated[int, option("The number of clusters.", "-k", "--clusters", metavar="K")]
    algorithm: Annotated[Algorithm, option("What a cluster's center is.")] = "kmeans"
    seed: Seed = 0
    n_init: Annotated[int, option("Run from so many starts, and keep the best.")] = 1
    max_iter: Annotated[int | None, option("Stop after so many iterations, converged or not.")] = (
        None
    )
    check: Annotated[CheckName, option("How to check the result.", panel=_PANEL)] = "exact"
    method: Annotated[Method, option("How the check looks for a nearer center.", panel=_PANEL)] = (
        "auto"
    )
    alpha: Annotated[
        float | None, option("sample, traps, steps: the chance to catch a cheat.", panel=_PANEL)
    ] = None
    beta: Annotated[
        float | None,
        option("sample, traps, steps: a cheat has at most this share right.", panel=_PANEL),
    ] = None
    theta: Annotated[int | None, option("traps: the iterations to force.", panel=_PANEL)] = None
    budget: Annotated[
        float | None, option("traps: force the iterations that this sum buys.", panel=_PANEL)
    ] = None
    hourly_price: Annotated[float | None, option("For --budget.", panel=_PANEL)] = None
    iterations_per_hour: Annotated[float | None, option("For --budget.", panel=_PANEL)] = None


@grouped
def kmeans(
    source: DataOptions,
    parameters: _Parameters,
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
        KMeansSpec(**asdict(parameters)),
        table.rows,
        start=None if init is None else read_centers(init, table),
        weights=given_weights,
    )
    running.carry_out(job, Origin.of(source.name, table, show_rows=True), output)
