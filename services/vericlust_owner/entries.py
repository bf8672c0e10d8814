"""The old home of the ledger's entries, until the last imports have moved."""

from vericlust_owner.ledger import Ending, Inputs, Submission

__all__ = ["Ending", "Inputs", "Submission"]
