"""What a user asks of a k-means job, and what comes back beside labels and centers."""

from functools import partial
from typing import Annotated, Literal

import msgspec

from vericlust_common.parameters import Help, Seed

Algorithm = Literal["kmeans", "kmedians", "kmedoids"]
CheckName = Literal["exact", "sample", "traps", "steps", "replay"]
Metric = Literal["euclidean", "cosine"]
Init = Literal["auto", "k-means++", "random"]
Method = Literal["auto", "triangle", "voronoi", "brute"]

_checking = partial(Help, section="Checking the result")


class KMeansSpec(
    msgspec.Struct,
    frozen=True,
    kw_only=True,
    forbid_unknown_fields=True,
    tag_field="kind",
    tag="kmeans",
):
    """The params of a request, whose blobs are `rows` and, if wanted, `start` and `weights`."""

    k: int
    algorithm: Annotated[Algorithm, Help("What a cluster's center is.")] = "kmeans"
    metric: Annotated[
        Metric, Help("cosine compares directions alone, and gives centers unit length.")
    ] = "euclidean"
    init: Init = "auto"
    """How to choose a start, if none is given."""
    seed: Seed = 0
    n_init: int = 1
    max_iter: Annotated[int | None, Help("Stop after so many iterations, converged or not.")] = None
    tol: Annotated[
        float, Help("Stop once the centers' squared moves are this share of a column's variance.")
    ] = 0.0
    shards: Annotated[
        int | None, Help("Divide each iteration into so many tasks; 1 keeps the job on one worker.")
    ] = None
    check: Annotated[CheckName, _checking("How to check the result.")] = "exact"
    method: Annotated[Method, _checking("How the check looks for a nearer center.")] = "auto"
    alpha: Annotated[
        float | None, _checking("The chance with which a sample is to catch a cheat.")
    ] = None
    beta: Annotated[
        float | None, _checking("The share of rows that such a cheat has right, at most.")
    ] = None
    """If alpha or beta is None, the check's own default applies."""
    theta: Annotated[int | None, _checking("traps: the iterations to force.")] = None
    budget: Annotated[
        float | None, _checking("traps: force the iterations that this sum buys.")
    ] = None
    """Sets theta to budget / hourly_price * iterations_per_hour."""
    hourly_price: Annotated[float | None, _checking("For --budget.")] = None
    iterations_per_hour: Annotated[float | None, _checking("For --budget.")] = None

    @property
    def runs_to_fixed_point(self) -> bool:
        return self.max_iter is None and not self.tol


class KMeansSummary(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The params of a released result."""

    inertia: float
    """The sum that the algorithm minimizes: of squared, L1 or Euclidean distances."""
    iterations: int
    """As the pool reports it, if the check was `sample` or `traps`."""
    converged: bool
    """Established by `exact` and `replay`. The other checks can take the pool's word."""
    occupied: int
    """How many of the k clusters hold a row."""
    warnings: list[str] = []
