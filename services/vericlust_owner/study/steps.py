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
_MOST_SLOTS = 128
"""Each task adds a verdict to the receipt, which must fit in one message."""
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
    parts = divide(request.blocks, len(groups), max(context.worker_slots, context.verifier_slots))
    tasks = [
        Payload.of(
            part,
            relinearize=job.blobs["relinearize"],
            rotate=job.blobs[f"rotate-{block_layout(part.capacity).copies}"],
            constants=constants,
            dusts=groups[group],
            **{name: job.blobs[name] for name in part.blocks},
        )
        for group, part in parts
    ]
    lasting = {"relinearize", "rotate", *request.blocks}
    result_bytes = (points.shape[1] + 1) * (public.result_bytes + _PACKING_BYTES)
    outputs = yield Send(tasks, result_bytes, cached_blobs=lasting)

    # Every task is repeated, since one that was altered could make the answer show a single row.
    claims: list[Payload] = []
    results: list[list[Payload]] = [[] for _ in groups]
    for (group, part), task, output in zip(parts, tasks, outputs, strict=True):
        claim = SumClaim(task=part, result_sha256=output.payload.manifest.sha256)
        claims.append(Payload.of(claim, **task.blobs))
        results[group].append(output.payload)
    yield Check(claims, cached_blobs=lasting)

    summary = {
        "deviation": deviation(question, request.budget),
        "epsilon_spent": epsilon_spent(request.spent, request.budget),
    }
    return Done(Payload.of(summary, **answer(request, public, job.blobs, results)))


def divide(blocks: Mapping[str, int], groups: int, slots: int) -> list[tuple[int, SumTask]]:
    """Cut a question into tasks, each with the number of its group of dusts.

    The blocks of a task share the rotations of its dusts, which cost about as much as one block. So
    tasks are as large as they can be, and only groups that would leave slots idle are cut finer.
    """
    slots = min(max(1, slots), _MOST_SLOTS)
    last_groups = groups % slots
    finer = min(_MOST_BLOCKS, -(-len(blocks) * last_groups // slots))
    tasks = []
    for group in range(groups):
        size = _MOST_BLOCKS if group < groups - last_groups else finer
        for capacity in sorted(set(blocks.values()), reverse=True):
            names = [name for name, each in blocks.items() if each == capacity]
            count = -(-len(names) // size)
            tasks += [
                (group, SumTask(capacity=capacity, blocks=names[at::count])) for at in range(count)
            ]
    return tasks
