"""The worker's side of a study. It holds evaluation keys and ciphertexts only."""

from vericlust_common.kinds import TaskContext
from vericlust_common.protocol.payloads import Payload
from vericlust_common.study.circuit import SumTask, kernel_sums
from vericlust_worker.study.cheats import CHEATS

__all__ = ["CHEATS", "compute"]


def compute(task: Payload, context: TaskContext | None = None) -> Payload:
    return kernel_sums(task.params_as(SumTask), task)
