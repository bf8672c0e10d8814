"""What a simulation's TOML file says: a drill's scenario, with a larger fleet and what it costs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, get_args

import msgspec
from msgspec.structs import fields, force_setattr, replace

from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.shards import MAX_SHARDS, SHARD_BYTES
from vericlust_drills.drills.scenario import Batch, LinkAction, Pool, Scenario, Table
from vericlust_drills.simulation.metrics import Metric
from vericlust_owner.scheduling.fleet import MAX_WORKERS

MAX_MACHINES, MAX_POOLS, MAX_JOBS, MAX_RUNS = 20_000, 1_000, 1_000_000, 5_000
FAULTS = ("kill", "terminate", "freeze", "join", "wipe", "fill", *get_args(LinkAction))
# A drill's other keys are refused, and so is any that is added to it later.
_DRILL_KEYS = {
    *("format", "name", "description", "in_all", "seed", "time_limit", "verifiers", "owner"),
    *("pools", "jobs", "faults", "expect", "events", "rerun_within", "longest_task"),
    *("workers", "slots", "cheats", "probability", "grace", "readmit_after"),
    *("count", "outlast_faults", "at_once", "per_second", "data", "rows", "columns", "spec"),
    *("options", "forbidden", "ends", "redis_megabytes"),
}

_Seconds = Annotated[float, msgspec.Meta(ge=0, le=86_400)]
_Period = Annotated[float, msgspec.Meta(ge=0.1, le=10**8)]
_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Speed = Annotated[float, msgspec.Meta(ge=0.001, le=1000)]
_Bandwidth = Annotated[float, msgspec.Meta(ge=0.001, le=10**6)]
_Price = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
_Workers = Annotated[int, msgspec.Meta(ge=0, le=MAX_WORKERS)]
_Slots = Annotated[int, msgspec.Meta(ge=1, le=1024)]


class Costs(Table, frozen=True, kw_only=True):
    """What the services take beside computing, in seconds. What is None is measured."""

    owner_job: _Seconds | None = None
    owner_small_job: _Seconds | None = None
    """For a job whose rows ride inside its messages."""
    owner_task: _Seconds | None = None
    """For sending a task or a check, and taking in its result."""
    owner_message: _Seconds | None = None
    """For a heartbeat, or a worker's announcing itself."""
    task_delay: _Seconds | None = None
    transfer_delay: _Seconds | None = None
    bandwidth: _Bandwidth | None = None
    """Megabytes a second through the owner and Redis, shared by all."""
    startup: _Seconds | None = None
    warm_up: _Seconds | None = None
    """What a process's first task takes longer, to load its kernels."""


class JobCosts(Table, frozen=True, kw_only=True):
    """What one job takes, in seconds at speed 1. Without `compute` and `check` it is measured."""

    compute: _Seconds | None = None
    check: _Seconds | None = None
    plan: _Seconds | None = None
    """The owner's work on the job's arrays, which does not hold up its loop."""
    passes: Annotated[int, msgspec.Meta(ge=1, le=10**5)] | None = None
    variation: Annotated[float, msgspec.Meta(ge=0, le=10)] | None = None
    """The standard deviation of the jobs' lengths, over their mean."""
    caught: _Share | None = None
    """The share of cheats that the check rejects. The others are released, and are wrong."""
    trials: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 40
    """How often each cheat meets the real check, unless `caught` is given."""

    @property
    def stated(self) -> bool:
        return self.compute is not None and self.check is not None


class Autoscale(Table, frozen=True, kw_only=True):
    """Follows the slots that the owner wants, as `infra/autoscale.py` does."""

    min_workers: _Workers = 0
    max_workers: _Workers
    interval: _Period = 2.0
    linger: _Seconds = 60.0


class Hardware(Table, frozen=True, kw_only=True):
    """The machine of each verifier."""

    slots: _Slots = 1
    speed: _Speed = 1.0
    bandwidth: _Bandwidth | None = None
    startup: _Seconds | None = None
    price: _Price = 0.0


class SimulatedPool(Pool, frozen=True, kw_only=True):
    """A pool, or several alike, and the machines of its workers."""

    workers: _Workers = 1
    slots: _Slots = 1
    copies: Annotated[int, msgspec.Meta(ge=1, le=MAX_POOLS)] = 1
    cheaters: _Share = 1.0
    """The share of the copies that use `cheats`."""
    speed: _Speed = 1.0
    bandwidth: _Bandwidth | None = None
    startup: _Seconds | None = None
    price: _Price = 0.0
    preempt_every: _Period | None = None
    """A worker's mean life."""
    notice: _Seconds = 0.0
    autoscale: Autoscale | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _refuse_drill_keys(self, Pool)
        scale = self.autoscale
        if scale and not scale.min_workers <= self.workers <= scale.max_workers:
            raise ValueError("`workers` must lie between `min_workers` and `max_workers`")
        if self.notice and not self.preempt_every:
            raise ValueError("a `notice` needs `preempt_every`")
        if 0 < self.cheaters < 1 and not self.cheats:
            raise ValueError('`cheaters` needs `cheats`, such as cheats = ["stop-early"]')
        if 0 < self.cheaters < 1 and (self.copies == 1 or not self._cheaters_among(self.copies)):
            raise ValueError(
                f"`cheaters` is a share of the `copies`, and {self.cheaters:g} of {self.copies:,} "
                "is less than one pool; for workers that cheat on their own, write `copies` in "
                "place of `workers`, and for a share of the tasks, `probability`"
            )

    @property
    def most_workers(self) -> int:
        return self.autoscale.max_workers if self.autoscale else self.workers

    @property
    def hardware(self) -> Hardware:
        return Hardware(**{field.name: getattr(self, field.name) for field in fields(Hardware)})

    def members(self) -> list[SimulatedPool]:
        """Each copy as a pool of its own. The cheaters are spaced evenly among them."""
        members = []
        for index in range(self.copies):
            before, after = map(self._cheaters_among, (index, index + 1))
            name = f"{self.name}.{index + 1}" if self.copies > 1 else self.name
            cheats = self.cheats if after > before else []
            members.append(replace(self, name=name, copies=1, cheaters=1.0, cheats=cheats))
        return members

    def _cheaters_among(self, copies: int) -> int:
        return math.floor(self.cheaters * copies + 0.5)


class SimulatedBatch(Batch, frozen=True, kw_only=True):
    """Jobs of one shape, and what each takes."""

    at_once: Annotated[int, msgspec.Meta(ge=1, le=MAX_JOBS)] = 0
    """By default a drill's, but random arrivals do not wait for earlier jobs to end."""
    poisson: bool = False
    """Whether the jobs come at random moments, `per_second` on average."""
    costs: JobCosts = JobCosts()

    def __post_init__(self) -> None:
        if not isinstance(self.spec, KMeansSpec):
            raise ValueError(
                f"only k-means jobs can be simulated, not {self.spec.__struct_config__.tag}; "
                "run it with `vericlust drill`"
            )
        super().__post_init__()
        _refuse_drill_keys(self, Batch)
        if self.poisson and not self.per_second:
            raise ValueError("`poisson` needs `per_second`")
        usual = MAX_JOBS if self.poisson and not self.outlast_faults else Batch().at_once
        force_setattr(self, "at_once", self.at_once or usual)

    @property
    def kmeans(self) -> KMeansSpec:
        assert isinstance(self.spec, KMeansSpec)
        return self.spec

    def check_size(self) -> None:
        if 8 * self.rows * self.columns > MAX_SHARDS * SHARD_BYTES // 2:
            raise ValueError(f"a job can have at most {MAX_SHARDS * SHARD_BYTES // 16:,} values")
        if not self.costs.stated:
            self.require_measurable("costs = { compute = ..., check = ... }")

    def require_measurable(self, otherwise: str) -> None:
        """Raises ValueError if the job is too large to be run here."""
        try:
            super().check_size()
        except ValueError as error:
            raise ValueError(
                f"the job is too large to measure ({error}); give {otherwise}"
            ) from None


class Sweep(Table, frozen=True, kw_only=True):
    """The keys to vary. The first is the plots' x axis, and the others make their lines."""

    vary: Annotated[
        dict[str, Annotated[list[Any], msgspec.Meta(min_length=1)]],
        msgspec.Meta(min_length=1, max_length=3),
    ]
    repeats: Annotated[int, msgspec.Meta(ge=2, le=1000)] = 5
    plot: Annotated[list[Metric], msgspec.Meta(min_length=1, max_length=12)] | None = None
    """By default, those of six metrics that have values."""

    def __post_init__(self) -> None:
        if (runs := self.repeats * math.prod(map(len, self.vary.values()))) > MAX_RUNS:
            raise ValueError(f"the sweep has {runs:,} runs, and the limit is {MAX_RUNS:,}")

    @property
    def axes(self) -> list[str]:
        """Of keys that change together, the first stands for all."""
        return [keys.partition(",")[0].strip() for keys in self.vary]


class Simulation(Scenario, frozen=True, kw_only=True):
    """One simulation: a drill's scenario, with the machines and costs that it is to assume."""

    time_limit: Annotated[float, msgspec.Meta(ge=0.1, le=86_400)] = 3600.0
    verifiers: Annotated[int, msgspec.Meta(ge=1, le=MAX_WORKERS)] = 1
    verifier: Hardware = Hardware()
    pools: Annotated[Sequence[SimulatedPool], msgspec.Meta(min_length=1, max_length=MAX_POOLS)]
    jobs: Annotated[Sequence[SimulatedBatch], msgspec.Meta(min_length=1, max_length=20)]
    costs: Costs = Costs()
    sweep: Sweep | None = None

    def __post_init__(self) -> None:
        _refuse_drill_keys(self, Scenario)
        _refuse_drill_keys(self.expect, type(self.expect))
        for fault in self.faults:
            if fault.do not in FAULTS:
                raise ValueError(
                    f"the fault {fault.do!r} cannot be simulated; run it with `vericlust drill`"
                )
        super().__post_init__()
        copied = {pool.name for pool in self.pools if pool.copies > 1}
        named = [self.runtimes().get(fault.target, fault.target) for fault in self.faults]
        if both := copied.intersection([*named, *(each.pool for each in self.expect.events)]):
            raise ValueError(f"no fault or expectation can name {min(both)!r}, which has `copies`")
        for batch in self.jobs if any(pool.lies for pool in self.pools) else ():
            if batch.costs.caught is None:
                batch.require_measurable("costs = { caught = ... }")

    def check_size(self) -> None:
        machines = self.verifiers + sum(pool.copies * pool.most_workers for pool in self.pools)
        for count, limit, things in (
            (machines, MAX_MACHINES, "workers and verifiers"),
            (sum(pool.copies for pool in self.pools), MAX_POOLS, "pools"),
            (sum(batch.count for batch in self.jobs), MAX_JOBS, "jobs"),
        ):
            if count > limit:
                raise ValueError(f"it has {count:,} {things}, and a simulation at most {limit:,}")

    def expanded(self) -> Simulation:
        """The same, with each of a pool's `copies` as a pool of its own."""
        members = {pool.name: pool.members() for pool in self.pools}

        def named(groups: Iterable[str]) -> tuple[str, ...]:
            return tuple(pool.name for group in groups for pool in members[group])

        jobs = [
            replace(
                batch,
                forbidden=list(named(batch.forbidden)),
                options=replace(
                    batch.options,
                    pools=batch.options.pools and named(batch.options.pools),
                    avoid_pools=named(batch.options.avoid_pools),
                ),
            )
            for batch in self.jobs
        ]
        return replace(self, pools=[pool for each in members.values() for pool in each], jobs=jobs)


def _refuse_drill_keys(table: Table, drills_table: type[Table]) -> None:
    for field in fields(drills_table):
        if field.name not in _DRILL_KEYS and getattr(table, field.name) != field.default:
            raise ValueError(
                f"`{field.encode_name}` cannot be simulated; run it with `vericlust drill`"
            )
