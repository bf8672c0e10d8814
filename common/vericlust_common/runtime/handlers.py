"""What a worker and the verifier have in common: an order comes in, an answer goes out."""

import time
from collections.abc import Callable

from vericlust_common.protocol.messages import Answer, Order, WirePayload
from vericlust_common.protocol.payloads import Payload

Handler = Callable[[Order, Payload], Payload]


def answer(
    handler: Handler,
    order: Order,
    task: Payload,
    worker: str,
    ship: Callable[[Payload], WirePayload],
) -> Answer:
    started = time.perf_counter()
    result = handler(order, task)
    seconds = time.perf_counter() - started
    return Answer(
        ticket=order.ticket,
        worker=worker,
        job=order.job,
        attempt=order.attempt,
        task_sha256=order.task.sha256,
        result=ship(result),
        seconds=seconds,
    )


def answers(reply: Answer, order: Order) -> bool:
    """Whether the reply is bound to exactly this order."""
    expected = (order.ticket, order.job, order.attempt, order.task.sha256)
    return (reply.ticket, reply.job, reply.attempt, reply.task_sha256) == expected
