"""Decides which job runs where, and what follows each result, loss and verdict.

It is a state machine: `Scheduler.handle` takes a stimulus and returns decisions. It does no I/O,
starts no thread and is given its clock, so a test or a simulator can drive it as the owner does.
"""

from vericlust_owner.scheduling.scheduler import Scheduler
from vericlust_owner.scheduling.state import InvalidTransitionError, Policy

__all__ = ["InvalidTransitionError", "Policy", "Scheduler"]
