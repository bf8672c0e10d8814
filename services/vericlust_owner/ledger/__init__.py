"""The owner's SQLite record of parties, datasets, jobs, attempts and events."""

from vericlust_owner.ledger.database import LEDGER_FORMAT, DiskFullError
from vericlust_owner.ledger.entries import (
    DatasetContents,
    DatasetEntry,
    Ending,
    Inputs,
    JobEntry,
    PartyEntry,
    Submission,
)
from vericlust_owner.ledger.queries import Ledger
from vericlust_owner.ledger.studies import StudyEntry, Upload

__all__ = [
    "LEDGER_FORMAT",
    "DatasetContents",
    "DatasetEntry",
    "DiskFullError",
    "Ending",
    "Inputs",
    "JobEntry",
    "Ledger",
    "PartyEntry",
    "StudyEntry",
    "Submission",
    "Upload",
]
