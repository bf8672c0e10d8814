"""How many starts a k-means job gets by default."""

from vericlust_common.kmeans.spec import KMeansSpec

MOST_AUTO_STARTS = 10
_BUDGET = 1.0e9
"""The work that all starts together may take, which is about a second on one core."""


def auto_n_init(spec: KMeansSpec, shape: tuple[int, ...]) -> int:
    """Up to ten starts, as many as are cheap for rows of this shape.

    Nothing else counts, such as the machine, so the same command always submits the same job.
    """
    if spec.check == "traps" or (spec.shards or 1) > 1 or spec.k <= 1:
        return 1
    rows, columns = shape
    # Part of the work on a row is the same however few the columns or the clusters.
    work = rows * (columns + 16) * (spec.k + 16)
    if spec.algorithm == "kmedians":
        work *= 50
    elif spec.algorithm == "kmedoids":
        work += rows * rows * (columns + 16) // spec.k
    return max(1, min(MOST_AUTO_STARTS, int(_BUDGET // max(work, 1))))
