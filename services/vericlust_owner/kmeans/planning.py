"""Chooses how a job runs: in one exchange, freely on one worker, or in rounds over many."""

import math

from vericlust_common.kinds import PlanContext
from vericlust_common.kmeans import lloyd
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.plans import Plan
from vericlust_common.protocol.payloads import Payload
from vericlust_common.shards import SHARD_BYTES, Shards
from vericlust_owner.kmeans import exchange, rounds, streaming
from vericlust_owner.kmeans.parameters import MAX_TASKS, follows_path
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
    tasks = spec.shards or tasks_per_round(runs.rows, spec.k, context.worker_slots)
    return streaming.plan(runs) if tasks == 1 else rounds.plan(runs, min(tasks, len(runs.rows)))


def tasks_per_round(rows: Shards, k: int, slots: int) -> int:
    """Into how many tasks to divide each pass. With 1, the job runs freely on one worker."""
    stored = len(rows.blobs)
    too_large = stored > 1 and rows.size * max(rows.dtype.itemsize, 4) > _ONE_WORKER_BYTES
    long = rows.size * k >= _ROUND_CELLS.get(lloyd.choose_kernel(rows.shape, k), math.inf)
    if not (too_large or (slots > 1 and long)):
        return 1
    # Several tasks for each slot even out the workers' speeds.
    shards = stored if stored > 1 else math.ceil(rows.nbytes / SHARD_BYTES)
    return min(max(shards, 4 * slots), MAX_TASKS)
