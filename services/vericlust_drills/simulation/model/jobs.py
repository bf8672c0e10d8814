"""What stands in for a job's arrays: their sizes, their seconds, and whether they are right."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from enum import IntEnum
from random import Random
from typing import NamedTuple

import numpy as np

from vericlust.jobs import MAX_WHOLE_BYTES, cut_into_shards
from vericlust_common.protocol.payloads import INLINE_BLOB_BYTES, Blob, BlobRef, Payload
from vericlust_common.protocol.records import Attempt
from vericlust_common.shards import Shards
from vericlust_drills.drills.record import JobRecord
from vericlust_drills.simulation.costs import BatchCosts
from vericlust_drills.simulation.scenario import SimulatedBatch
from vericlust_owner.kmeans.parameters import follows_path
from vericlust_owner.kmeans.tasks import is_long, run_send


class Honesty(IntEnum):
    """What a result is, and what its check will find. Of several results, the greatest counts."""

    HONEST = 0
    TOLERATED = 1
    """A cheat made it, and it is within what its check establishes."""
    WRONG = 2
    CAUGHT = 3


class Shape:
    """What a batch's jobs have in common. The owner's own rules decide from it how they run."""

    def __init__(self, batch: SimulatedBatch, costs: BatchCosts) -> None:
        self.batch, self.spec = batch, batch.kmeans
        self.timings, self.cheats = costs.timings, costs.cheats
        self.rows = rows = _rows_without_values(batch.rows, batch.columns)
        self.label_bytes = 4 * batch.rows
        self.center_bytes = 8 * self.spec.k * batch.columns
        self.small = rows.nbytes <= INLINE_BLOB_BYTES and self.spec.check != "traps"
        self.follows_path = follows_path(self.spec)
        self.long = is_long(rows, self.spec)
        start = _without_values(self.spec.k, batch.columns)
        self.send = run_send([Payload(b"", {"start": start})], rows, self.spec)

    def draw_length(self, rng: Random) -> float:
        """How long one job is, over the mean. Lengths are log-normal."""
        variance = math.log1p(self.timings.variation**2)
        return rng.lognormvariate(-variance / 2, math.sqrt(variance)) if variance else 1.0


class Reached(NamedTuple):
    """How many passes a result or a checkpoint covers, and the worst that is in them."""

    passes: int = 0
    honesty: Honesty = Honesty.HONEST


_NOTHING = Reached()


@dataclass(slots=True, eq=False)
class Job:
    """One job, with what the ledger would hold of it."""

    id: str
    shape: Shape
    length: float
    entry: JobRecord
    submitted: float = 0.0
    prepared: bool = False
    attempts: dict[int, Attempt] = field(default_factory=dict)
    checkpoint: Reached = _NOTHING


class Work(NamedTuple):
    """A task or a claim."""

    job: Job
    seconds: float
    """For each pass, at speed 1."""
    passes: range
    shard_bytes: int
    """Downloaded unless the machine has `cache_key`."""
    cache_key: str
    other_bytes: int
    result_bytes: int
    honesty: Honesty = Honesty.HONEST
    """Of the results that a claim is about."""


def _rows_without_values(rows: int, columns: int) -> Shards:
    table = np.broadcast_to(0.0, (rows, columns))
    shards = cut_into_shards(table) if table.nbytes > MAX_WHOLE_BYTES else {"rows": table}
    return Shards({name: _without_values(*each.shape) for name, each in shards.items()})


def _without_values(*shape: int) -> Blob:
    return Blob(np.broadcast_to(0.0, shape), BlobRef("", "float64", shape))
