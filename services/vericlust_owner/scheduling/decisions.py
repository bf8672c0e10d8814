"""Everything that the scheduler can tell the owner to do. An `Event` is one to be recorded."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from vericlust_common.errors import Parts
from vericlust_common.plans import CheckOutput, TaskOutput
from vericlust_common.protocol.events import Event
from vericlust_common.protocol.payloads import Payload, WirePayload
from vericlust_common.protocol.records import Attempt, AttemptState, JobState
from vericlust_common.protocol.verdicts import Verdict

Reply = Sequence[TaskOutput] | Sequence[CheckOutput] | None


@dataclass(frozen=True)
class PrepareJob:
    """Make the job's free choices. `JobPrepared` or `JobStopped` follows."""

    job: str
    kind: str


@dataclass(frozen=True)
class StartPlan:
    """Plan the job from its checkpoint. `StepPlanned`, `PlanFinished` or `PlanFailed` follows."""

    job: str
    kind: str
    attempt: int


@dataclass(frozen=True)
class AdvancePlan:
    """Give the job's plan the reply to its last step. What follows is as for `StartPlan`."""

    job: str
    reply: Reply


@dataclass(frozen=True)
class ClosePlan:
    """Discard the job's plan, and any step that it is working out."""

    job: str


@dataclass(frozen=True, kw_only=True)
class SendTask:
    """Put a task on the queue of a pool or of the verifier."""

    lease: str
    login: str
    worker: str
    """Empty if any of them may take it."""
    job: str
    kind: str
    attempt: int
    pool: str
    payload: Payload
    result_bytes: int | None
    """None for a verifier, which is trusted with the size."""
    cached_blobs: Collection[str] = ()


@dataclass(frozen=True)
class CloseLease:
    """Forget the task. A worker that still runs it stops."""

    lease: str
    unclaimed: bool
    """It may still lie in its queue."""


@dataclass(frozen=True)
class SaveAttempt:
    """Write an attempt that has started, made progress or ended to the ledger."""

    job: str
    attempt: Attempt
    verdicts: Sequence[Verdict] = ()


@dataclass(frozen=True)
class CountAttempt:
    """Add to a pool's record."""

    pool: str
    state: AttemptState


@dataclass(frozen=True)
class CountWork:
    """Add to the seconds for which a client's tasks held a pool's slots."""

    job: str
    client: str
    pool: str
    accepted: float
    wasted: float
    undecided: float
    """All of the attempt's other time so far. It is wasted if the owner stops now."""


@dataclass(frozen=True)
class QuarantinePool:
    """Write to the ledger that the pool is quarantined."""

    pool: str
    reason: str


@dataclass(frozen=True)
class SaveJobState:
    """Write to the ledger that an open job is queued or running."""

    job: str
    state: JobState


@dataclass(frozen=True)
class EndJob:
    """Write the job's end to the ledger, with a receipt if it was accepted or rejected."""

    job: str
    state: JobState
    reason: str = ""
    bad_input: bool = False
    parts: Parts = ()
    """The reason again in pieces, if it names parameters of the job."""
    result: WirePayload | None = None
    verdicts: Sequence[Verdict] = ()
    """Those for the receipt that were not saved with an attempt."""


LedgerDecision = Event | SaveAttempt | CountAttempt | CountWork | QuarantinePool | SaveJobState
_PlanDecision = PrepareJob | StartPlan | AdvancePlan | ClosePlan
Decision = _PlanDecision | SendTask | CloseLease | LedgerDecision | EndJob
