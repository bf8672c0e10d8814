"""Carries out the scheduler's decisions: it runs plans, sends tasks and writes the ledger."""

from vericlust_owner.execution.admission import admit
from vericlust_owner.execution.executor import TaskExecutor
from vericlust_owner.execution.recorder import Recorder

__all__ = ["Recorder", "TaskExecutor", "admit"]
