"""The figures of a drill: detection, latency, the cost of checking, recovery and memory."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from vericlust_common.protocol.events import Action
from vericlust_drills.drills.record import FleetFigures, MemorySample, Record, Span, Trace
from vericlust_drills.drills.scenario import Pool

# A process spends its first seconds loading code, so a shorter life says nothing about leaks.
TELLING_LIFE_SECONDS = 40.0


@dataclass(frozen=True, kw_only=True)
class PoolFigures:
    """How the attempts of one pool, or of its copies, ended."""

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
    completion: float | None
    """From the start until the last job ended."""
    throughput: float | None
    """Accepted jobs a second, leaving out the first and the last tenth of them."""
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
    fleet: FleetFigures | None


def measure(record: Record) -> Figures:
    submitted = {each.job: each.time for each in record.by_action[Action.JOB_SUBMITTED]}
    latencies = [
        endings[0].time - submitted[job]
        for job, endings in record.endings.items()
        if job in submitted
    ]
    accepted = [each.accepted for each in record.jobs if each.accepted]
    missed = Counter(each.accepted.pool for each in record.wrong_results() if each.accepted)
    groups = record.scenario.pool_groups()
    pools = [_pool_figures(record, *group, missed) for group in groups.items()]
    ends = [endings[0].time - record.began for endings in record.endings.values()]
    return Figures(
        seconds=record.ended - record.began,
        completion=max(ends, default=None),
        throughput=_throughput(record),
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
        fleet=record.fleet,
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
        for each in record.spans_by_job[span.opening.job]
        if each.began >= span.ended and each.stage in ("task", span.stage)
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


def _throughput(record: Record) -> float | None:
    """A fleet is not full while the first jobs start and the last ones end."""
    times = [record.began, *(each.time for each in record.by_action[Action.JOB_ACCEPTED])]
    tenth = len(times) // 10
    steady = times[tenth : len(times) - tenth]
    return (len(steady) - 1) / (steady[-1] - steady[0]) if steady[-1] > steady[0] else None


def _pool_figures(record: Record, name: str, pools: list[Pool], wrong: Counter[str]) -> PoolFigures:
    def count(action: Action) -> int:
        return sum(record.count(action, pool.name) for pool in pools)

    rejected, missed = count(Action.ATTEMPT_REJECTED), sum(wrong[pool.name] for pool in pools)
    cheated = pools[0].lies and rejected + missed
    return PoolFigures(
        pool=name,
        behaviour=behaviour_of(record, pools[0]),
        attempts=count(Action.ATTEMPT_STARTED),
        accepted=count(Action.ATTEMPT_ACCEPTED),
        rejected=rejected,
        lost=count(Action.ATTEMPT_LOST),
        returned=count(Action.ATTEMPT_RETURNED),
        interrupted=count(Action.ATTEMPT_INTERRUPTED),
        wrong_released=missed,
        detection_rate=rejected / (rejected + missed) if cheated else None,
    )


def _quantile(values: list[float], share: float) -> float | None:
    return float(np.quantile(values, share)) if values else None
