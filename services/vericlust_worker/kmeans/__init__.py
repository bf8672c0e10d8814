"""A worker's part in a k-means job."""

from vericlust_worker.kmeans.cheats import CHEATS
from vericlust_worker.kmeans.tasks import Task, compute

__all__ = ["CHEATS", "Task", "compute"]
