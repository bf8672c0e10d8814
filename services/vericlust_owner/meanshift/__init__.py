"""The owner's side of encrypted mean-shift."""

from vericlust_owner.meanshift.attempt import admit, plan, prepare
from vericlust_owner.meanshift.planning import Preview, preview
from vericlust_owner.meanshift.survey import Candidate

__all__ = ["Candidate", "Preview", "admit", "plan", "prepare", "preview"]
