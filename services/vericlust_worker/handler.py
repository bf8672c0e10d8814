"""Turns a task into a result."""

from importlib.util import find_spec

from vericlust_common.kinds import TaskContext, all_kinds, find_kind
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.messages import TaskMessage
from vericlust_common.protocol.payloads import Payload
from vericlust_common.runtime.handlers import Handler


def handle_honestly(message: TaskMessage, task: Payload, context: TaskContext) -> Payload:
    return find_kind(message.kind).worker.compute(task, context)


def make_handler(
    credential: Credential, *, cheats: list[str], probability: float, seed: int
) -> Handler:
    if not cheats:
        return handle_honestly
    from vericlust_worker.cheating import Cheater

    return Cheater(cheats, probability, seed)


def available_kinds() -> frozenset[str]:
    """The kinds whose optional packages are installed."""
    kinds = all_kinds().values()
    return frozenset(k.name for k in kinds if not k.worker_needs or find_spec(k.worker_needs))
