"""The owner's SQLite record of parties, jobs, attempts and events."""

from vericlust_owner.ledger.database import LEDGER_FORMAT, DiskFullError
from vericlust_owner.ledger.entries import Ending, Inputs, JobEntry, PartyEntry, Submission
from vericlust_owner.ledger.queries import Ledger

__all__ = [
    "LEDGER_FORMAT",
    "DiskFullError",
    "Ending",
    "Inputs",
    "JobEntry",
    "Ledger",
    "PartyEntry",
    "Submission",
]
