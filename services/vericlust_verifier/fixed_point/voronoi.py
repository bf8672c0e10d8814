"""Voronoi neighbors: a row outside its center's cell is nearer to an adjacent center.

Qhull raises on flat input, and silently drops centers that it cannot tell apart at its precision.
So it is asked only about well-conditioned centers, and its answer is checked.
"""

import numpy as np

from vericlust_common.kmeans.kernels.arrays import Doubles

from .triangle import Adjacency

_MOST_CENTERS = {2: 100_000, 3: 20_000, 4: 2_000, 5: 300, 6: 100}
"""By number of columns: as many as triangulate in about a second."""
_CONDITION = 1e-4
"""The least ratio of the centers' thinnest extent, and of their closest pair, to their widest."""


def adjacency(centers: Doubles) -> Adjacency | None:
    """The Delaunay neighbors of each center, or None if they cannot be had safely and soon."""
    from scipy.spatial import Delaunay, QhullError

    k, width = centers.shape
    if not width + 1 < k <= _MOST_CENTERS.get(width, 0) or np.isnan(centers).any():
        return None
    points = centers - centers.mean(axis=0)
    points /= np.abs(points).max() or 1.0
    extents = np.linalg.svd(points, compute_uv=False)
    if not extents[-1] > _CONDITION * extents[0]:
        return None
    try:
        triangulation = Delaunay(points)
    except QhullError:
        return None
    starts, members = triangulation.vertex_neighbor_vertices
    degrees = np.diff(starts)
    if len(triangulation.coplanar) or len(degrees) != k or not degrees.all():
        return None
    edges = points[members] - np.repeat(points, degrees, axis=0)
    if np.einsum("ij,ij->i", edges, edges).min() < _CONDITION**2:
        return None
    return starts, members
