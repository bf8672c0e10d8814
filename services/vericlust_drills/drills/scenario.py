"""What a drill's TOML file says: pools, jobs, faults and expectations."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Literal, get_args

import msgspec
from msgspec.structs import force_setattr

from vericlust.deployment.stack import OWNER, REDIS, VERIFIER
from vericlust.wording import listed
from vericlust_common.kmeans.spec import KMeansSpec
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.protocol.events import Event
from vericlust_common.protocol.messages import Name
from vericlust_common.protocol.records import JobOptions
from vericlust_common.study.blocks import CAPACITIES
from vericlust_common.study.questions import MOST_COLUMNS
from vericlust_drills.drills.data_file import DataFile
from vericlust_owner.api.questions import MAX_QUESTIONS
from vericlust_owner.kmeans.parameters import with_defaults
from vericlust_owner.settings import OwnerSettings
from vericlust_worker.cheating import Cheater, name_of

ANY, STORE = "any", "store"
MAX_RUNTIMES = 64
MAX_CELLS = 50_000_000
_MAX_POOLS_APART = 12
_GENERATED_SHAPE = (2000, 3)
_FEWEST_GENERATED_ROWS = 20
_FEWEST_SITE_ROWS = 2000  # With fewer, a study's noise could hide that a site was left out.

LinkAction = Literal["cut", "blackhole", "throttle", "duplicate", "corrupt"]
FaultAction = Literal[
    "kill",
    "terminate",
    "freeze",
    "partition",
    "join",
    "wipe",
    "fill",
    "damage-cache",
    "flood-messages",
    "flood-keys",
    LinkAction,
]
EventName = Literal[
    "job.submitted", "job.waiting", "job.progress",
    "job.accepted", "job.rejected", "job.failed",
    "attempt.started", "attempt.accepted", "attempt.rejected",
    "attempt.lost", "attempt.returned", "attempt.interrupted",
    "task.started", "task.finished", "task.lost", "task.returned", "task.interrupted",
    "check.started", "check.finished", "check.lost", "check.returned", "check.interrupted",
    "pool.quarantined", "pool.readmitted", "pool.ejected", "pool.resting",
]  # fmt: skip

_Seconds = Annotated[float, msgspec.Meta(ge=0, le=86_400)]
_Period = Annotated[float, msgspec.Meta(ge=0.1, le=86_400)]
_Few = Annotated[int, msgspec.Meta(ge=1, le=MAX_RUNTIMES)]
_Tally = Annotated[int, msgspec.Meta(ge=0)]
_Share = Annotated[float, msgspec.Meta(gt=0, le=1)]

# A worker that does these is broken or late, and must not be taken for a cheat.
_BREAKDOWNS = {"hang", "crash"}
_NO_CHEATS = {"slow", *_BREAKDOWNS}


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """msgspec reports a ValueError from `__post_init__` together with its place in the file."""


class Pool(Table, frozen=True, kw_only=True):
    """A pool of workers, and how they cheat."""

    name: Annotated[Name, msgspec.Meta(max_length=40)]
    workers: Annotated[int, msgspec.Meta(ge=0, le=MAX_RUNTIMES)] = 1
    slots: _Few = 1
    cheats: list[str] = []
    probability: _Share = 1.0
    grace: _Seconds = 25.0
    readmit_after: _Seconds | None = None

    def __post_init__(self) -> None:
        if self.name in (OWNER, REDIS, VERIFIER, ANY):
            raise ValueError(f"a pool cannot be named {self.name!r}")
        Cheater(self.cheats)

    @property
    def most_workers(self) -> int:
        return self.workers

    @property
    def lies(self) -> bool:
        return bool(self.habits - _NO_CHEATS)

    @property
    def breaks_down(self) -> bool:
        return bool(self.habits & _BREAKDOWNS)

    @property
    def habits(self) -> set[str]:
        return {name_of(cheat) for cheat in self.cheats}


class StudySpec(Table, frozen=True, kw_only=True, tag_field="kind", tag="study"):
    """Makes a batch one study, and its jobs that study's questions. Each site has `rows` rows."""

    sites: Annotated[int, msgspec.Meta(ge=1, le=8)] = 2


class Batch(Table, frozen=True, kw_only=True):
    """Jobs of one shape, each on rows of its own."""

    count: Annotated[int, msgspec.Meta(ge=1, le=10**6)] = 1
    outlast_faults: bool = False
    """Keep jobs coming until every fault is over and every cheat has shown; then count."""
    at_once: _Few = 4
    per_second: Annotated[float, msgspec.Meta(ge=0.001)] | None = None
    data: str | DataFile | None = None
    """Where the rows come from, if they are not generated. A path becomes a `DataFile`."""
    rows: Annotated[int, msgspec.Meta(ge=1)] = 0
    """By default 2,000, or all of `data`. With fewer, each job gets a sample of its own."""
    columns: Annotated[int, msgspec.Meta(ge=1)] = 0
    """By default 3, or those of `data`."""
    blobs: _Few = 3
    """How many clusters the rows of a mean-shift job have. Those of k-means are uniform."""
    spec: KMeansSpec | MeanShiftSpec | StudySpec = KMeansSpec(k=8)
    options: JobOptions = JobOptions()
    forbidden: list[str] = []
    """Pools that must receive none of the rows. The drill watches; the owner is not told."""
    ends: Literal["accepted", "rejected", "failed"] = "accepted"

    def __post_init__(self) -> None:
        self._settle_shape()
        self.check_size()
        if self.forbidden and not isinstance(self.spec, KMeansSpec):
            raise ValueError("encrypted rows cannot be told apart, so none can be `forbidden`")
        if isinstance(self.spec, MeanShiftSpec):
            self.spec.validate()
            return
        if isinstance(self.spec, StudySpec):
            self._settle_study()
            return
        with_defaults(self.spec)
        if self.spec.algorithm != "kmeans" or self.spec.n_init != 1:
            raise ValueError("a drill's own check knows only means, from a single start")
        if self.spec.metric != "euclidean" or self.spec.tol:
            raise ValueError("a drill's own check knows only Euclidean distance, without `tol`")
        if self.spec.k > self.rows:
            raise ValueError(f"k is {self.spec.k:,}, and there are only {self.rows:,} rows")

    def check_size(self) -> None:
        """Raises ValueError if a job is too large for the drill's own check."""
        fewer = "; set `rows` to give each job a sample" * bool(self.data)
        if self.rows * self.columns > MAX_CELLS:
            raise ValueError(f"a drill's job can have at most {MAX_CELLS:,} values{fewer}")
        if (
            isinstance(self.spec, KMeansSpec)
            and min(self.spec.k, self.rows) * self.rows > MAX_CELLS
        ):
            raise ValueError(f"rows times k can be at most {MAX_CELLS:,} in a drill{fewer}")

    def _settle_study(self) -> None:
        """A study answers its questions in turn, whatever `at_once` says."""
        force_setattr(self, "at_once", 1)
        if self.count > MAX_QUESTIONS:
            raise ValueError(f"a study has at most {MAX_QUESTIONS} questions")
        if self.columns > MOST_COLUMNS:
            raise ValueError(f"a study has at most {MOST_COLUMNS} columns")
        if not _FEWEST_SITE_ROWS <= self.rows <= CAPACITIES[-1]:
            raise ValueError(f"each site needs {_FEWEST_SITE_ROWS:,} to {CAPACITIES[-1]:,} rows")
        options = self.options
        if options != JobOptions(pools=options.pools, avoid_pools=options.avoid_pools):
            raise ValueError("a study's only `options` are `pools` and `avoid_pools`")

    def _settle_shape(self) -> None:
        """Read `data`, and fill in `rows` and `columns`."""
        if isinstance(self.data, str):
            force_setattr(self, "data", DataFile(path=self.data))
        rows, columns = _GENERATED_SHAPE
        if isinstance(self.data, DataFile):
            if not isinstance(self.spec, KMeansSpec):
                raise ValueError("a drill can judge only k-means on `data`")
            if self.forbidden:
                raise ValueError("jobs on `data` share their values, so no pool can be `forbidden`")
            rows, columns = self.data.table.rows.shape
            if self.rows > rows:
                raise ValueError(f"`rows` is {self.rows:,}, and {self.data.path} has only {rows:,}")
            if self.columns not in (0, columns):
                raise ValueError("choose columns as in data = { path = ..., columns = [...] }")
        elif 0 < self.rows < _FEWEST_GENERATED_ROWS:
            raise ValueError(f"`rows` must be at least {_FEWEST_GENERATED_ROWS}")
        force_setattr(self, "rows", self.rows or rows)
        force_setattr(self, "columns", self.columns or columns)


class Fault(Table, frozen=True, kw_only=True):
    """A fault to inject. It waits for the one before it, then `at` seconds, then for `on`."""

    do: FaultAction
    target: str
    after_previous: bool = False
    at: _Seconds = 0.0
    on: EventName | None = None
    lasts: _Seconds | None = msgspec.field(default=None, name="for")
    until: EventName | None = None
    every: _Period | None = None
    share: _Share = 1.0
    """Of the downloads or messages that a link harms."""

    def __post_init__(self) -> None:
        if self.share < 1 and self.do not in ("throttle", "duplicate", "corrupt"):
            raise ValueError("only throttle, duplicate and corrupt take a `share`")
        if self.do == "join" and (self.every or self.heals):
            raise ValueError("a worker joins once and stays; add a fault that terminates it")
        if self.every and not (self.heals or self.do == "wipe"):
            raise ValueError("a fault that comes again needs `for` or `until`")

    def __str__(self) -> str:
        return f"{self.do} {self.target}"

    @property
    def heals(self) -> bool:
        return self.lasts is not None or self.until is not None

    @property
    def awaits_new_work(self) -> bool:
        """Whether its target should be at work afterwards. A flooder should be gone."""
        passes = self.heals or self.do in ("join", "wipe")
        return passes and not self.every and not self.do.startswith("flood")


class ExpectedEvents(Table, frozen=True, kw_only=True):
    """How many events of one kind the history must hold."""

    action: EventName
    pool: str = ""
    detail: str = ""
    """Text that the event's detail contains."""
    at_least: _Tally | None = None
    """By default one, or none if `at_most` is given."""
    at_most: _Tally | None = None


class Expectations(Table, frozen=True, kw_only=True):
    """What a scenario expects, beside what every drill does."""

    events: list[ExpectedEvents] = []
    rerun_within: _Seconds | None = None
    longest_task: _Seconds | None = None
    memory_growth: Annotated[float, msgspec.Meta(gt=0)] | None = None
    """In megabytes."""


class Scenario(Table, frozen=True, kw_only=True, dict=True):
    """One drill: its pools, jobs, faults and expectations."""

    format: Literal[1] = 1
    name: Name = ""
    """Of its reports. By default, that of its file."""
    description: str = ""
    in_all: bool = True
    seed: _Tally = 0
    time_limit: _Period = 180.0
    prune: bool = False
    verifiers: _Few = 1
    redis_megabytes: Annotated[int, msgspec.Meta(ge=16, le=4096)] = 1024
    store: bool = False
    """Whether arrays travel through an object store, which the drill starts."""
    separate_hosts: bool = False
    """Whether each service runs in a network namespace of its own, and reaches Redis by TLS."""
    owner: OwnerSettings = OwnerSettings()
    pools: Annotated[Sequence[Pool], msgspec.Meta(min_length=1, max_length=MAX_RUNTIMES)]
    jobs: Annotated[Sequence[Batch], msgspec.Meta(min_length=1, max_length=20)]
    faults: Annotated[list[Fault], msgspec.Meta(max_length=200)] = []
    expect: Expectations = Expectations()

    def __post_init__(self) -> None:
        self.check_size()
        if set(self.runtimes().values()) == {VERIFIER}:
            raise ValueError("no pool ever has a worker")
        if self.owner.store:
            raise ValueError("a drill starts its own store; write `store = true` at the top")
        pools = [pool.name for pool in self.pools]
        if self.store and STORE in pools:
            raise ValueError(f"beside a store, a pool cannot be named {STORE!r}")
        names = Counter(name.lower() for name in (*pools, *self.runtimes()))
        if twice := {name for name, count in names.items() if count > 1}:
            raise ValueError(f"{min(twice)!r} names two pools, or a pool and a worker")
        for fault in self.faults:
            if fault.target == STORE and not self.store and STORE not in pools:
                raise ValueError("a fault can strike the store only with `store = true` at the top")
            if fault.target not in (targets := self._targets(fault.do)):
                raise ValueError(
                    f"the fault {fault.do!r} cannot strike {fault.target!r}; "
                    f"its targets are {listed(targets, 20)}"
                )
        if self.faults and self.faults[0].after_previous:
            raise ValueError("the first fault has no previous one to come after")
        if self.store and self.tapped:
            raise ValueError("the drill cannot watch the store, so no pool can be `forbidden`")
        self._check_hosts()
        for batch in self.jobs:
            named = (*batch.forbidden, *(batch.options.pools or ()), *batch.options.avoid_pools)
            if unknown := set(named) - set(pools):
                raise ValueError(f"a batch of jobs names {min(unknown)!r}, which is not a pool")
        for expected in self.expect.events:
            if expected.pool and expected.pool not in pools:
                raise ValueError(f"an expectation names {expected.pool!r}, which is not a pool")

    def check_size(self) -> None:
        """Raises ValueError if one machine should not be asked to run so many services."""
        if len(self.runtimes()) > MAX_RUNTIMES:
            raise ValueError(
                f"a drill can run at most {MAX_RUNTIMES} workers and verifiers; "
                "`vericlust simulate` takes more"
            )

    def runtimes(self) -> dict[str, str]:
        """The pool, or "verifier", of each worker and verifier, those that join later included."""
        return self._runtimes

    @cached_property
    def _runtimes(self) -> dict[str, str]:
        counts = {**{pool.name: pool.most_workers for pool in self.pools}, VERIFIER: self.verifiers}
        joining = [fault.target for fault in self.faults if fault.do == "join"]
        return {
            f"{party}-{number + 1}": party
            for party, count in counts.items()
            for number in range(count + joining.count(party))
        }

    def concerns(self, target: str, event: Event) -> bool:
        """Whether a fault with this target heeds the event."""
        if target in (*self.servers, VERIFIER, ANY) or not event.pool:
            return True
        party = self.runtimes().get(target)
        if party is None:
            return event.pool == target
        return event.worker == target if event.worker else party in (event.pool, VERIFIER)

    def pool_groups(self) -> dict[str, list[Pool]]:
        """What a report shows as one: each pool or, of many, the copies that behave alike."""
        if len(self.pools) <= _MAX_POOLS_APART:
            return {pool.name: [pool] for pool in self.pools}
        groups: dict[tuple[object, ...], list[Pool]] = {}
        for pool in self.pools:
            family, _, number = pool.name.rpartition(".")
            key = family if number.isdecimal() else pool.name, pool.probability, *pool.cheats
            groups.setdefault(key, []).append(pool)
        return {
            f"{pools[0].name} and {len(pools) - 1:,} more" if pools[1:] else pools[0].name: pools
            for pools in groups.values()
        }

    @property
    def servers(self) -> list[str]:
        """The services that run no tasks."""
        return [REDIS, OWNER, *[STORE] * self.store]

    @property
    def tapped(self) -> list[str]:
        """The pools whose traffic is kept and searched: all of them, if any is forbidden."""
        watching = any(batch.forbidden for batch in self.jobs)
        return [pool.name for pool in self.pools] if watching else []

    @property
    def flooders(self) -> set[str]:
        return {fault.target for fault in self.faults if fault.do.startswith("flood")}

    @property
    def honest_pools(self) -> set[str]:
        return {pool.name for pool in self.pools if not pool.lies} - self.flooders

    @property
    def sharded(self) -> bool:
        specs = (batch.spec for batch in self.jobs)
        return any(isinstance(spec, KMeansSpec) and (spec.shards or 1) > 1 for spec in specs)

    @property
    def encrypted(self) -> bool:
        return any(not isinstance(batch.spec, KMeansSpec) for batch in self.jobs)

    def _check_hosts(self) -> None:
        actions = {fault.do for fault in self.faults}
        if not self.separate_hosts:
            if "partition" in actions:
                raise ValueError("a partition needs `separate_hosts = true` at the top")
        elif proxied := actions.intersection(get_args(LinkAction)):
            raise ValueError(
                f"the fault {min(proxied)!r} needs plain traffic, and separate hosts use TLS; "
                "'partition' cuts a host off"
            )
        elif self.tapped:
            raise ValueError("separate hosts use TLS, so no pool can be `forbidden`")
        elif self.store:
            raise ValueError("a drill's store listens on loopback, out of separate hosts' reach")

    def _targets(self, action: FaultAction) -> list[str]:
        pools = [pool.name for pool in self.pools]
        match action:
            case "kill" | "terminate" | "freeze" | "partition":
                return [*self.servers, VERIFIER, *pools, *self.runtimes(), ANY]
            case "wipe":
                return [REDIS, *[STORE] * self.store]
            case "fill":
                return [REDIS]
            case "flood-messages" | "flood-keys":
                return pools
            case "join" | "damage-cache":
                return [VERIFIER, *pools]
            case _:
                return [OWNER, VERIFIER, *pools]
