"""The owner's part in a k-means job."""

from vericlust_owner.kmeans.admission import admit
from vericlust_owner.kmeans.planning import advance, plan

__all__ = ["admit", "advance", "plan"]
