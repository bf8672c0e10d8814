"""A job kind that sums its shards, in rounds. Files in a folder tell its tasks when to go on."""

import time
from pathlib import Path

import msgspec
import numpy as np

from vericlust_common.kinds import Admitted, JobKind
from vericlust_common.plans import Check, CheckOutput, Done, Send
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.payloads import Payload
from vericlust_common.shards import Shards

KIND = JobKind(name="sums", owner_module=__name__, worker_module=__name__, verifier_module=__name__)
CHEATS = {}


class Params(msgspec.Struct):
    folder: str
    rounds: int = 1
    tasks: int = 1


def admit(request):
    return Admitted(request, len(Shards.of(request)))


def prepare(job, raise_if_cancelled):
    return job


def plan(job, context):
    params, shards = job.params_as(Params), Shards.of(job).blobs
    task = Payload.of(params, **shards)
    for _ in range(params.rounds):
        outputs = yield Send([task] * params.tasks, result_bytes=1000, cached_blobs=list(shards))
        totals = np.concatenate([output.payload.array("total") for output in outputs])
        claim = Payload.of(params, totals=totals, **job.blobs)
        yield Check([claim], cached_blobs=list(job.blobs))
    return Done(Payload.of({}, total=totals[:1]))


def compute(task, context):
    return Payload.of({}, total=np.array([_total(task, "worker", context.draining)]))


def check(claim, context):
    for blob in claim.blobs.values():
        blob.read()
    right = bool((claim.array("totals") == _total(claim, "verifier")).all())
    return CheckOutput(Finding(check="sum", accepted=right, statement=f"It is {right}."))


def _total(payload, role, draining=lambda: False):
    """Map the shards, say so, wait while the role is held, and only then sum them."""
    folder, arrays = Path(payload.params_as(Params).folder), Shards.of(payload).arrays
    (folder / f"{role}-has-read").touch()
    while (folder / f"hold-{role}").exists() and not draining():
        time.sleep(0.01)
    return sum(int(array.sum()) for array in arrays)
