"""Everything that can happen to the scheduler."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from vericlust_common.errors import Parts
from vericlust_common.plans import CheckOutput, Step
from vericlust_common.protocol.messages import (
    Heartbeat,
    Presence,
    TaskFailure,
    TaskResult,
    WorkerLeaving,
)
from vericlust_common.protocol.payloads import Payload, WirePayload
from vericlust_common.protocol.records import (
    ANYWHERE,
    Attempt,
    ClientTerms,
    JobOptions,
    JobState,
    Placement,
    PoolState,
)
from vericlust_common.protocol.verdicts import Verdict


@dataclass(frozen=True, kw_only=True)
class JobAdded:
    """A job was submitted, or was found open in the ledger."""

    job: str
    kind: str
    submitted: float
    options: JobOptions
    client: str = ""
    inherited: Placement = ANYWHERE
    """What its dataset and its login allowed when it was submitted."""
    prepared: bool = True
    attempts: Sequence[Attempt] = ()


@dataclass(frozen=True)
class JobPrepared:
    """The job's free choices are made, so it can wait for a pool."""

    job: str


@dataclass(frozen=True)
class JobStopped:
    """The job must end without a verdict: it was cancelled, or it cannot be done."""

    job: str
    state: JobState
    reason: str
    bad_input: bool = False
    parts: Parts = ()
    """The reason again in pieces, if it names parameters of the job."""


@dataclass(frozen=True)
class StepPlanned:
    """The job's plan has said what to do next."""

    job: str
    step: Step


@dataclass(frozen=True)
class PlanFinished:
    """The job's plan has a result to release, which is already stored."""

    job: str
    result: WirePayload
    verdicts: Sequence[Verdict] = ()


@dataclass(frozen=True)
class PlanFailed:
    """The job's plan raised an error: for the form of a pool's result, or by the owner's fault."""

    job: str
    reason: str
    malformed: bool


@dataclass(frozen=True)
class MessageReceived:
    """A pool or the verifier sent this, and its signature holds."""

    login: str
    message: Presence | WorkerLeaving | Heartbeat | TaskFailure


@dataclass(frozen=True)
class ResultReceived:
    """A task's result, or part of it, has come."""

    login: str
    message: TaskResult
    payload: Payload | None
    """None if its arrays did not arrive whole."""
    checked: tuple[Verdict, CheckOutput] | None = None
    """What the payload means, if it is a verifier's."""


@dataclass(frozen=True)
class PoolChanged:
    """A pool was added, or the ledger has a new state for it."""

    pool: str
    state: PoolState


@dataclass(frozen=True)
class ClientChanged:
    """The ledger has these terms for a client."""

    client: str
    terms: ClientTerms


@dataclass(frozen=True)
class Paused:
    """Redis has failed. Leases stand still, and nothing is sent, until `Resumed`."""


@dataclass(frozen=True)
class Resumed:
    """Redis is well again."""


@dataclass(frozen=True)
class Tick:
    """Time has passed. It should come at least once a second."""

    still_queued: Collection[str] = ()
    """Those of `Scheduler.unclaimed_leases` whose tasks still lie in a queue."""


Stimulus = (
    JobAdded
    | JobPrepared
    | JobStopped
    | StepPlanned
    | PlanFinished
    | PlanFailed
    | MessageReceived
    | ResultReceived
    | PoolChanged
    | ClientChanged
    | Paused
    | Resumed
    | Tick
)
