"""The owner's part in a k-means job."""

from vericlust_owner.kmeans.admission import admit, prepare
from vericlust_owner.kmeans.exchange import plan

__all__ = ["admit", "plan", "prepare"]
