"""The fixed-point test on a result that other software made."""

from vericlust.auditing.causes import Cause
from vericlust.auditing.inputs import audit
from vericlust.auditing.verdicts import AuditVerdict

__all__ = ["AuditVerdict", "Cause", "audit"]
