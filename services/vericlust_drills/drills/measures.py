"""The figures of a drill: detection, latency, the cost of checking, recovery and memory."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from vericlust_common.protocol.events import Action
from vericlust_drills.drills.record import MemorySample, Record, Span, Trace
from vericlust_drills.drills.scenario import Pool

# A process spends its first seconds loading code, so a shorter life says nothing about leaks.
TELLING_LIFE_SECONDS = 40.0


@dataclass(frozen=True, kw_only=True)
class PoolFigures:
    """How one pool's attempts ended."""

    pool: str
    behaviour: str
    attempts: int
    accepted: int
    rejected: int
    lost: int
    returned: int
    interrupted: int
    wrong_released: int
    detection_rate: float | None
    """Of a cheating pool's results that were rejected or found wrong, the share rejected."""


@dataclass(frozen=True, kw_only=True)
class Figures:
    """The measurements of one drill. Times are in seconds."""

    seconds: float
    jobs: int
    accepted: int
    caught: int
    wrong_released: int
    latency_median: float | None
    latency_p95: float | None
    latency_max: float | None
    compute_median: float | None
    """Of accepted attempts, as the pools report it."""
    check_median: float | None
    slowest_rerun: float | None
    memory_growth: dict[str, float | None]
    """In megabytes, if the scenario has an expectation of it."""
    pools: list[PoolFigures]


def measure(record: Record) -> Figures:
    submitted = {
        each.job: each.time for each in record.events if each.action == Action.JOB_SUBMITTED
    }
    latencies = [
        endings[0].time - submitted[job]
        for job, endings in record.endings.items()
        if job in submitted
    ]
    accepted = [each.accepted for each in record.jobs if each.accepted]
    pools = [_pool_figures(record, pool) for pool in record.scenario.pools]
    return Figures(
        seconds=record.ended - record.began,
        jobs=len(record.jobs),
        accepted=len(accepted),
        caught=sum(pool.rejected for pool in pools if pool.detection_rate is not None),
        wrong_released=len(record.wrong_results()),
        latency_median=_quantile(latencies, 0.5),
        latency_p95=_quantile(latencies, 0.95),
        latency_max=_quantile(latencies, 1),
        compute_median=_quantile([each.compute_seconds for each in accepted], 0.5),
        check_median=_quantile([each.check_seconds for each in accepted], 0.5),
        slowest_rerun=max(filter(None, rerun_delays(record)), default=None),
        memory_growth=memory_growth(record) if record.memory else {},
        pools=pools,
    )


def rerun_delays(record: Record) -> list[float | None]:
    """For each task or check that a fault cut short, the time until it began again, if it did."""
    delays = []
    for injection in record.injections:
        for span in record.under_way(injection):
            if not span.answered and span.outcome != "rejected":
                again = rerun_of(record, span)
                delays.append(again.began - injection.began if again else None)
    return delays


def rerun_of(record: Trace, span: Span) -> Span | None:
    """The job's next task or, for a check, its next work of any kind."""
    later = (
        each
        for each in record.spans
        if each.opening.job == span.opening.job
        and each.began >= span.ended
        and each.stage in ("task", span.stage)
    )
    return next(later, None)


def lives(record: Record) -> dict[tuple[str, int], list[MemorySample]]:
    """The samples of each process, by its service and pid."""
    samples = defaultdict(list)
    for sample in record.memory:
        samples[sample.service, sample.pid].append(sample)
    return samples


def memory_growth(record: Record) -> dict[str, float | None]:
    """By service, the most that a process's peak rose from the first half of its life to the last.

    Restarts would hide a leak from any comparison across lives.
    """
    services = [*record.scenario.servers, *record.scenario.runtimes()]
    growths: dict[str, list[float]] = {service: [] for service in services}
    for (service, _), samples in lives(record).items():
        if samples[-1].time - samples[0].time >= TELLING_LIFE_SECONDS:
            sizes, half = [sample.megabytes for sample in samples], len(samples) // 2
            growths[service].append(round(max(sizes) - max(sizes[:half]), 2))
    return {service: max(each, default=None) for service, each in growths.items()}


def behaviour_of(record: Record, pool: Pool) -> str:
    habits = [*pool.cheats, *["floods"] * (pool.name in record.scenario.flooders)]
    often = f" on {pool.probability:.0%} of tasks" * (pool.probability < 1)
    return ", ".join(habits) + often if habits else "honest"


def _pool_figures(record: Record, pool: Pool) -> PoolFigures:
    rejected = record.count(Action.ATTEMPT_REJECTED, pool.name)
    missed = len(record.wrong_results(pool.name))
    return PoolFigures(
        pool=pool.name,
        behaviour=behaviour_of(record, pool),
        attempts=record.count(Action.ATTEMPT_STARTED, pool.name),
        accepted=record.count(Action.ATTEMPT_ACCEPTED, pool.name),
        rejected=rejected,
        lost=record.count(Action.ATTEMPT_LOST, pool.name),
        returned=record.count(Action.ATTEMPT_RETURNED, pool.name),
        interrupted=record.count(Action.ATTEMPT_INTERRUPTED, pool.name),
        wrong_released=missed,
        detection_rate=rejected / (rejected + missed) if pool.lies and rejected + missed else None,
    )


def _quantile(values: list[float], share: float) -> float | None:
    return float(np.quantile(values, share)) if values else None
