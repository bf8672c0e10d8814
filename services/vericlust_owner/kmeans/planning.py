"""Chooses how a job runs: in one exchange, freely on one worker, or in rounds over many."""

import math

from vericlust_common.kinds import PlanContext
from vericlust_common.kmeans import lloyd
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.plans import Plan
from vericlust_common.protocol.payloads import Payload
from vericlust_common.shards import Shards
from vericlust_owner.kmeans import exchange, rounds, streaming
from vericlust_owner.kmeans.parameters import follows_path
from vericlust_owner.kmeans.runs import Runs

_ONE_WORKER_BYTES = 400 * 10**6
"""A worker holds about three times a job's rows in memory, unless the job goes in rounds."""
_ROUND_CELLS = {"hamerly": 1e11, "quantized": 4e11}
"""By kernel: a pass over this many rows x clusters x columns takes a second, which dwarfs a round
trip. The other kernels skip so much on one worker that rounds would need many to catch up."""


def plan(job: Payload, context: PlanContext) -> Plan:
    """Raises InputError if traps cannot be laid in this data, and MalformedError."""
    spec = job.params_as(KMeansSpec)
    if not follows_path(spec):
        return exchange.plan(job, context)
    runs = Runs(job, spec, context)
    divided = (
        spec.shards > 1 if spec.shards else goes_in_rounds(runs.rows, spec.k, context.worker_slots)
    )
    return rounds.plan(runs) if divided else streaming.plan(runs)


def goes_in_rounds(rows: Shards, k: int, slots: int) -> bool:
    """Whether to divide each pass. Otherwise the job runs freely on one worker."""
    too_large = len(rows.blobs) > 1 and rows.size * max(rows.dtype.itemsize, 4) > _ONE_WORKER_BYTES
    long = rows.size * k >= _ROUND_CELLS.get(lloyd.choose_kernel(rows.shape, k), math.inf)
    return too_large or (slots > 1 and long)
