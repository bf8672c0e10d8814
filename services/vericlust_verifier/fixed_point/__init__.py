"""The fixed-point test: are the centers the means, and is every row with its nearest?

Nothing here touches the bounds by which `lloyd.fit` skips work.
"""

from .judging import Misplaced, find_misplaced, stray_centers

__all__ = ["Misplaced", "find_misplaced", "stray_centers"]
