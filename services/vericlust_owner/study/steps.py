"""The plan for one question of a study."""

from collections.abc import Callable, Mapping

import numpy as np

from vericlust_common.errors import InputError
from vericlust_common.kinds import Admitted, PlanContext
from vericlust_common.meanshift.ckks import Public
from vericlust_common.plans import Check, Done, Plan, Send
from vericlust_common.protocol.payloads import Payload
from vericlust_common.study.blocks import PROFILE, block_layout
from vericlust_common.study.circuit import SumClaim, SumTask
from vericlust_common.study.privacy import deviation, epsilon_spent
from vericlust_common.study.questions import GROUP
from vericlust_common.study.request import QuestionRequest
from vericlust_owner.study.answering import answer
from vericlust_owner.study.asking import QuestionEncryptor

_MOST_BLOCKS = 8
"""In one task. With 16 columns, a worker holds 400 MB of them."""
_PACKING_BYTES = 4096


def admit(request: Payload) -> Admitted:
    """Refuse. The owner makes these jobs itself, once it has charged a study's budget."""
    raise InputError("a study's questions are asked with `vericlust study run`, not submitted")


def prepare(job: Payload, raise_if_cancelled: Callable[[], None]) -> Payload:
    return job


def plan(job: Payload, context: PlanContext) -> Plan:
    request = job.params_as(QuestionRequest)
    question, public = request.question, Public(PROFILE, job.blobs["public"])
    encryptor, points = QuestionEncryptor(public, question), question.points
    constants = encryptor.constants()
    groups = [encryptor.dusts(each) for each in np.split(points, len(points) // GROUP)]
    slots = max(context.worker_slots, context.verifier_slots)
    parts = divide(request.blocks, len(groups), slots)
    tasks = [
        Payload.of(
            part,
            relinearize=job.blobs["relinearize"],
            rotate=job.blobs[f"rotate-{block_layout(part.capacity).copies}"],
            constants=constants,
            dusts=dusts,
            **{name: job.blobs[name] for name in part.blocks},
        )
        for dusts in groups
        for part in parts
    ]
    lasting = {"relinearize", "rotate", *request.blocks}
    result_bytes = (points.shape[1] + 1) * (public.result_bytes + _PACKING_BYTES)
    outputs = yield Send(tasks, result_bytes, cached_blobs=lasting)

    # Every task is repeated, since one that was altered could make the answer show a single row.
    results = [output.payload for output in outputs]
    claims = [
        Payload.of(SumClaim(task=part, result_sha256=result.manifest.sha256), **task.blobs)
        for part, task, result in zip(parts * len(groups), tasks, results, strict=True)
    ]
    yield Check(claims, cached_blobs=lasting)

    by_group = [results[at : at + len(parts)] for at in range(0, len(results), len(parts))]
    summary = {
        "deviation": deviation(question, request.budget),
        "epsilon_spent": epsilon_spent(request.spent, request.budget),
    }
    return Done(Payload.of(summary, **answer(request, public, job.blobs, by_group)))


def divide(blocks: Mapping[str, int], groups: int, slots: int) -> list[SumTask]:
    """Cut the blocks into parts, each of which makes a task with each group of dusts.

    The blocks of a task share the rotations of its dusts, so parts are as large as they can be
    while every slot has work.
    """
    size = min(_MOST_BLOCKS, max(1, -(-len(blocks) * groups // max(1, slots))))
    parts = []
    for capacity in sorted(set(blocks.values()), reverse=True):
        names = [name for name, each in blocks.items() if each == capacity]
        count = -(-len(names) // size)
        parts += [SumTask(capacity=capacity, blocks=names[at::count]) for at in range(count)]
    return parts
