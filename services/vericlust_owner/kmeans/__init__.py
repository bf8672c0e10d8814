"""The owner's part in a k-means job."""

from vericlust_owner.kmeans.admission import admit, admit_dataset, prepare
from vericlust_owner.kmeans.planning import plan

__all__ = ["admit", "admit_dataset", "plan", "prepare"]
