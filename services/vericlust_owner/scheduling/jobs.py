"""What the scheduler remembers of an open job, its attempts and its tasks."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from vericlust_common.plans import CheckOutput, Send, TaskOutput
from vericlust_common.protocol.payloads import Payload
from vericlust_common.protocol.records import (
    Attempt,
    AttemptState,
    ClientTerms,
    Placement,
    Priority,
)
from vericlust_common.protocol.verdicts import Verdict


class Phase(Enum):
    """What an open job is waiting for."""

    PREPARING = auto()
    QUEUED = auto()
    PLANNING = auto()
    COMPUTING = auto()
    CHECKING = auto()


@dataclass(frozen=True)
class TaskLoss:
    """Why a task will not be finished under its lease."""

    state: AttemptState
    reason: str
    retry: bool = True
    """False when sending the task to the same pool again cannot help."""


@dataclass(slots=True, eq=False)
class Client:
    """A login that submits jobs, and how much of the pools it has."""

    name: str
    terms: ClientTerms = field(default_factory=ClientTerms)
    open_jobs: int = 0
    running: int = 0
    slots: Counter[str] = field(default_factory=Counter)
    """By pool, those that its tasks hold, or that are held for them."""
    last_start: Counter[str] = field(default_factory=Counter)
    """By pool, the number of the latest turn that it had there."""
    last_prepared: int = 0

    @property
    def at_limit(self) -> bool:
        return self.terms.max_running is not None and self.running >= self.terms.max_running

    def turn(self, pools: Iterable[str]) -> tuple[int, int]:
        """Least for the client with the fewest slots of these pools, then the longest wait.

        Other pools do not count, or a client's work there could starve its jobs that need these.
        """
        slots = latest = 0
        for pool in pools:
            slots += self.slots[pool]
            latest = max(latest, self.last_start[pool])
        return slots, latest


@dataclass(slots=True, eq=False)
class Job:
    """An open job. A million may wait, so what only a running one needs is in `Run`."""

    id: str
    kind: str
    position: int
    """Its place in the order of submission."""
    max_attempts: int
    client: Client
    submitted: float
    priority: Priority
    admitted_placement: Placement
    placement: Placement
    """The former, narrowed by its client's present terms."""
    phase: Phase = Phase.PREPARING
    run: Run | None = None
    attempts: int = 0
    """How many have been started."""
    failed_on: tuple[str, ...] = ()
    """The pool of each attempt that was rejected, lost or returned."""
    rejected: bool = False
    losses: int = 0
    returns: int = 0
    """Both count attempts since the job's last checkpoint."""


@dataclass(slots=True, eq=False)
class OpenAttempt:
    """One pool's part in a run."""

    number: int
    pool: str
    started: float
    compute_seconds: float = 0.0
    check_seconds: float = 0.0
    unchecked_seconds: float = 0.0
    """Slot time for results that came since the last checkpoint."""
    wasted_seconds: float = 0.0
    """Slot time of leases that ended without a result, and that is not yet in the ledger."""
    verdicts: list[Verdict] = field(default_factory=list)

    def as_record(
        self, state: AttemptState, reason: str = "", ended: float | None = None
    ) -> Attempt:
        return Attempt(
            number=self.number,
            pool=self.pool,
            state=state,
            reason=reason,
            started=self.started,
            ended=ended,
            compute_seconds=self.compute_seconds,
            check_seconds=self.check_seconds,
        )


@dataclass(slots=True, eq=False)
class Task:
    """One task of a `Send`, or one claim of a `Check`. It can be sent several times."""

    run: Run
    index: int
    payload: Payload
    cache_key: str
    is_check: bool = False
    cached_blobs: Collection[str] = ()
    leases: int = 0
    parts: int = 0
    done: bool = False
    lost_on: list[str] = field(default_factory=list)
    """The pool of each lease that was lost or, unless this is a check, returned."""
    losses: int = 0
    """How many of those were lost."""


@dataclass(slots=True, eq=False)
class Run:
    """One plan of a job, from its start or a checkpoint until it finishes or is discarded."""

    job: Job
    attempts: dict[str, OpenAttempt] = field(default_factory=dict)
    """By pool. There is exactly one unless the run is spread."""
    reserved_pool: str = ""
    """The pool that holds a slot free for the first task."""
    send: Send | None = None
    tasks: list[Task] = field(default_factory=list)
    unsent: list[Task] = field(default_factory=list)
    outputs: list[TaskOutput] = field(default_factory=list)
    """Received, and not yet given to the plan."""
    task_seconds: deque[float] = field(default_factory=lambda: deque(maxlen=64))
    """How long its latest tasks took."""
    loss: TaskLoss | None = None
    """A loss that ends the run once the plan has had all outputs from before it."""
    check_outputs: list[CheckOutput | None] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    """Those of the last `Check`."""
    spread_verdicts: list[Verdict] = field(default_factory=list)
    """Those for the receipt that are about no single attempt."""
    in_receipt: bool = True
    delivered: bool = False
    """Whether the plan has had any output of a pool."""
    checked: bool = False
    """Whether a check has accepted since the plan last got a pool's output."""
    progressed: bool = False

    @property
    def spread(self) -> bool:
        return self.send is not None and self.send.spread

    @property
    def attempt(self) -> OpenAttempt:
        """The only attempt of a run that is not spread."""
        (attempt,) = self.attempts.values()
        return attempt
