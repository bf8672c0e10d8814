"""A drill's clients: each sees one job through, and then submits the next."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from vericlust_common.protocol.payloads import INLINE_BLOB_BYTES
from vericlust_common.protocol.records import JobState
from vericlust_drills.drills.history import POLL_SECONDS
from vericlust_drills.drills.record import JobRecord, Record
from vericlust_drills.simulation.model.broker import CLIENTS, Broker
from vericlust_drills.simulation.model.clock import Clock
from vericlust_drills.simulation.model.jobs import Honesty, Job, Shape
from vericlust_drills.simulation.model.owner import Owner
from vericlust_drills.simulation.model.tally import Tally
from vericlust_owner.scheduling.decisions import EndJob

_FLAWS = {
    Honesty.WRONG: "a cheat made it, and its check missed that",
    Honesty.CAUGHT: "a cheat made it, and no check that would find that was heeded",
}


@dataclass
class _Arrivals:
    rng: Random
    counted: int = 0
    next_due: float = 0.0


@dataclass(kw_only=True)
class Clients:
    """Submits every batch's jobs, notes how they end, and stops the clock after the last."""

    shapes: list[Shape]
    clock: Clock
    broker: Broker
    owner: Owner
    record: Record
    tally: Tally
    faults_over: Callable[[], bool]
    ended: int = 0

    def start(self) -> None:
        seed = self.record.scenario.seed
        self._arrivals = {
            shape: _Arrivals(Random(f"{seed} jobs {index}"))
            for index, shape in enumerate(self.shapes)
        }
        self._open = 0
        self._liars = {pool.name for pool in self.record.scenario.pools if pool.lies}
        self.owner.on_ending = self._on_ending
        for shape in self.shapes:
            batch = shape.batch
            for _ in range(
                batch.at_once if batch.outlast_faults else min(batch.at_once, batch.count)
            ):
                self._next_job(shape)

    def _next_job(self, shape: Shape) -> None:
        batch, arrivals = shape.batch, self._arrivals[shape]
        if arrivals.counted == batch.count:
            return
        arrivals.counted += not batch.outlast_faults or self.faults_over()
        number = len(self.record.jobs) + 1
        entry = JobRecord(number=number, expected=batch.ends, forbidden=batch.forbidden)
        self.record.jobs.append(entry)
        self._open += 1
        job = Job(f"{number:016x}", shape, shape.draw_length(arrivals.rng), entry)
        self.clock.after(max(0.0, arrivals.next_due - self.clock.now), self._upload, job)
        if rate := batch.per_second:
            arrivals.next_due += arrivals.rng.expovariate(rate) if batch.poisson else 1 / rate

    def _upload(self, job: Job) -> None:
        if (size := job.shape.rows.nbytes) > INLINE_BLOB_BYTES:
            self.clock.after(self.broker.carry(size), self._submit, job)
        else:
            self._submit(job)

    def _submit(self, job: Job) -> None:
        self.broker.post(CLIENTS, (self.owner.submit, job))

    def _on_ending(self, job: Job, end: EndJob, honesty: Honesty) -> None:
        entry, shape = job.entry, job.shape
        entry.fetched = end.state in (JobState.ACCEPTED, JobState.REJECTED)
        if end.result:
            entry.flaw = _FLAWS.get(honesty, "")
            attempts = list(job.attempts.values())
            # Of the pools that shared a job, a wrong result is laid to one that cheats.
            liars = [each for each in attempts if entry.flaw and each.pool in self._liars]
            entry.accepted = (liars or attempts)[-1]
            self.tally.cheats_released += honesty is not Honesty.HONEST
            if entry.flaw:
                self.tally.shown.add(entry.accepted.pool)
        # A drill's client polls twice, so on average it learns of an ending one poll late.
        seconds = self.owner.loop.now - self.clock.now + POLL_SECONDS + shape.timings.client
        if shape.label_bytes > INLINE_BLOB_BYTES:
            seconds += self.broker.carry(shape.label_bytes)
        self.clock.after(seconds, self._after_job, shape)

    def _after_job(self, shape: Shape) -> None:
        self.ended += 1
        self._open -= 1
        self._next_job(shape)
        self.clock.stopped = not self._open
