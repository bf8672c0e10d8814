"""A whole job kind: sort numbers on an untrusted pool.

A package adds it with this entry in its pyproject.toml:

    [project.entry-points."vericlust.kinds"]
    sort = "tests.integration.toy_kind:KIND"

A real kind has a module for each service, so that a worker never imports the owner's code.
"""

from collections.abc import Callable

import numpy as np

from vericlust_common.errors import InputError
from vericlust_common.kinds import Admitted, CheckContext, JobKind, PlanContext, TaskContext
from vericlust_common.plans import Check, CheckOutput, Done, Plan, Send
from vericlust_common.protocol.findings import Finding, Scope
from vericlust_common.protocol.payloads import Payload

KIND = JobKind(name="sort", owner_module=__name__, worker_module=__name__, verifier_module=__name__)


# The owner


def admit(request: Payload) -> Admitted:
    numbers = request.array("numbers", "int64")
    if numbers.ndim != 1:
        raise InputError("the numbers must be a flat list")
    return Admitted(request, rows=len(numbers))


def prepare(job: Payload, raise_if_cancelled: Callable[[], None]) -> Payload:
    """Sorting has no free choices, such as a random start, to fix."""
    return job


def plan(job: Payload, context: PlanContext) -> Plan:
    numbers = job.blobs["numbers"]
    (output,) = yield Send([job], result_bytes=numbers.ref.size)
    # Take from a pool's payload only what is needed. If it is missing, the pool is rejected.
    ordered = output.payload.array("ordered", "int64", numbers.ref.shape)
    yield Check([Payload.of({}, numbers=numbers, ordered=ordered)])
    return Done(Payload.of({"count": len(ordered)}, ordered=ordered))


# A worker


def compute(task: Payload, context: TaskContext) -> Payload:
    return Payload.of({}, ordered=np.sort(task.array("numbers")))


def unsorted(task: Payload, rng: np.random.Generator) -> Payload:
    return Payload.of({}, ordered=task.array("numbers"))


CHEATS = {"unsorted": unsorted}


# The verifier


def check(claim: Payload, context: CheckContext) -> CheckOutput:
    """Sort again. A real kind has a check that is cheaper than the work."""
    right = np.array_equal(claim.array("ordered"), np.sort(claim.array("numbers")))
    finding = Finding(
        accepted=right,
        check="sorted",
        statement=f"The result is {'' if right else 'not '}the job's numbers in order.",
        # This ties the receipt's input and released array to those that were checked.
        scope=Scope(inputs=["numbers"], released={"ordered": "ordered"}),
    )
    return CheckOutput(finding)
