"""Say why rows get no clusters, and what to do instead."""

from collections.abc import Sequence
from typing import NamedTuple

from vericlust_common.errors import InputError, Parts
from vericlust_common.meanshift.kernel import DEPTHS, narrowest
from vericlust_owner.meanshift.clear_clusters import find_clear_clusters
from vericlust_owner.meanshift.prepared_data import MOST_CLUSTERS, PreparedData

LEAST_BANDWIDTH = narrowest("chebyshev", DEPTHS[-1])
_LEAST_SPACING = 3.5
"""In bandwidths. Nearer clusters do not stay apart over a range of bandwidths."""


class NoStableAnswerError(InputError):
    """No clustering holds up, though that of fewer columns might."""


class PassedLimit(NamedTuple):
    """About how many clusters the rows have, and a clause that says which limit they are past."""

    clusters: int
    problem: str


def limit_passed(data: PreparedData) -> PassedLimit | None:
    """Name the limit of the search that the rows' clusters are past, if they clearly are."""
    clear = find_clear_clusters(data.uniform_sample)
    if clear and clear.clusters > MOST_CLUSTERS:
        limit = f"and encrypted mean-shift has a limit of {MOST_CLUSTERS}"
    elif clear and clear.spacing < _LEAST_SPACING * LEAST_BANDWIDTH:
        limit = (
            "too close together for encrypted mean-shift, whose bandwidth has a lower "
            f"limit of {LEAST_BANDWIDTH:.2%} of the data's diameter"
        )
    else:
        return None
    return PassedLimit(
        clear.clusters, f"the rows have about {clear.clusters:,} clear clusters, {limit}"
    )


def refusal(problem: str, offers: Sequence[Parts] = (), clusters: int | None = None) -> Parts:
    """The problem, then k-means as the remedy, then a line for each way to go ahead anyway."""
    parts: Parts = (f"{problem}, so nothing was encrypted. {try_kmeans(clusters)}",)
    if offers:
        parts += (" To go ahead with mean-shift anyway:",)
    for offer in offers:
        parts += ("\n  ", *offer)
    return parts


def try_kmeans(clusters: int | None = None) -> str:
    """A sentence that suggests k-means, with this many clusters if that is known."""
    return (
        f"Try k-means, whose workers do see the rows: `vericlust kmeans -k {clusters or 'auto'}`, "
        "or `vericlust.KMeans` in Python."
    )
