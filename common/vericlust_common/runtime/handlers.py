"""What a worker and a verifier have in common: a task comes in, and results go out."""

import time
from collections.abc import Callable

from vericlust_common.kinds import TaskContext
from vericlust_common.protocol.messages import TaskMessage, TaskResult
from vericlust_common.protocol.payloads import Payload

Handler = Callable[[TaskMessage, Payload, TaskContext], Payload]


def run_task(
    handler: Handler,
    message: TaskMessage,
    task: Payload,
    *,
    worker: str,
    threads: int,
    send: Callable[[TaskResult, Payload], None],
    draining: Callable[[], bool] = lambda: False,
) -> None:
    """Run the handler, and `send` each part of its result with the message that describes it."""
    parts, started = 0, time.perf_counter()

    def report(payload: Payload, final: bool = False) -> None:
        nonlocal parts, started
        result = TaskResult(
            lease=message.lease,
            worker=worker,
            seconds=time.perf_counter() - started,
            payload=payload.wire,
            part=parts,
            final=final,
        )
        send(result, payload)
        parts, started = parts + 1, time.perf_counter()

    report(handler(message, task, TaskContext(threads, report, draining)), final=True)
