"""The owner's side of encrypted mean-shift.

`choices` decides in plaintext what a job will do, and `steps` carries it out on a pool. A dust is a
starting point that moves uphill in the density of the rows, until it reaches a peak: a mode. A
climb is one such move, made by the worker on a sample. A sweep adds up the kernel over blocks of
rows, which tells the owner each dust's next move.
"""

from vericlust_owner.meanshift.bandwidth_search import Candidate
from vericlust_owner.meanshift.choices import Preview, preview
from vericlust_owner.meanshift.steps import admit, plan, prepare

__all__ = ["Candidate", "Preview", "admit", "plan", "prepare", "preview"]
