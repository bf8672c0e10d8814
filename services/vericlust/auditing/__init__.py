"""The fixed-point test on a result that other software made."""

from vericlust.auditing.causes import Cause
from vericlust.auditing.verdicts import AuditVerdict, audit

__all__ = ["AuditVerdict", "Cause", "audit"]
