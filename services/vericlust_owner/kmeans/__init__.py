"""The owner's part in a k-means job."""

from vericlust_owner.kmeans.admission import admit, prepare
from vericlust_owner.kmeans.planning import plan

__all__ = ["admit", "plan", "prepare"]
