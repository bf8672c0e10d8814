"""What a user asks of a k-means job, and what comes back beside labels and centers."""

from typing import Literal

import msgspec

Algorithm = Literal["kmeans", "kmedians", "kmedoids"]
CheckName = Literal["exact", "sample", "traps", "steps", "replay"]
Method = Literal["auto", "triangle", "voronoi", "brute"]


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
    algorithm: Algorithm = "kmeans"
    seed: int = 0
    """Chooses the starting centers, and nothing that a check depends on."""
    n_init: int = 1
    max_iter: int | None = None
    check: CheckName = "exact"
    method: Method = "auto"
    """How the fixed-point test looks for a nearer center."""
    alpha: float | None = None
    beta: float | None = None
    """If at most a share beta is right, catch it with probability alpha. None: by the check."""
    theta: int | None = None
    """The iterations that traps force."""
    budget: float | None = None
    """Sets theta to budget / hourly_price * iterations_per_hour."""
    hourly_price: float | None = None
    iterations_per_hour: float | None = None


class KMeansSummary(msgspec.Struct, frozen=True, kw_only=True):
    """The params of a released result."""

    inertia: float
    """The sum that the algorithm minimizes: of squared, L1 or Euclidean distances."""
    iterations: int
    """As the pool reports it, unless the check was `replay` or `steps`."""
    converged: bool
    """Established by the check, except that `sample` and `traps` can take the pool's word."""
    occupied: int
    """How many of the k clusters hold a row."""
