"""What the dashboard asks the owner. These messages are internal, and may change in any release.

Each reply covers only what its caller may see, and has a bounded size however long the history.
"""

from enum import IntEnum

import msgspec

from vericlust_common.protocol.events import Event
from vericlust_common.protocol.messages import Message
from vericlust_common.protocol.records import JobStatus, PoolStatus, Waiting

PERIODS_KEPT = 60


class Step(IntEnum):
    """The seconds in one period of a trend, named for how far back such periods are kept."""

    FIVE_MINUTES = 5
    HOUR = 60
    DAY = 1440


class Period(msgspec.Struct, frozen=True, array_like=True):
    """The jobs of one stretch of time."""

    start: int
    accepted: int = 0
    failed: int = 0
    """Those that ended as failed or rejected."""
    waiting: int = 0
    running: int = 0
    """Both are the most that were seen at once."""
    median: float | None = None
    p95: float | None = None
    """Both are in seconds, from submission to acceptance."""


class WaitingGroup(msgspec.Struct, frozen=True):
    """The jobs that wait for one reason."""

    why: Waiting
    jobs: int
    oldest: str
    """The job that was submitted first."""
    since: float


class WorkerStatus(msgspec.Struct, frozen=True, kw_only=True):
    """A worker that is present. A verifier has no pool."""

    name: str
    pool: str
    slots: int
    busy: int
    kinds: list[str]
    version: str
    too_old: bool
    finished: int = 0
    lost: int = 0
    """Both count its tasks since the owner started."""


class Shard(msgspec.Struct, frozen=True, array_like=True):
    """One task of a job's present step. Without a pool, it waits for a slot or is long done."""

    done: bool
    pool: str = ""
    worker: str = ""


class PoolTasks(msgspec.Struct, kw_only=True):
    """How many of one job's tasks a pool has finished, and how many it has not."""

    pool: str
    finished: int = 0
    unfinished: int = 0
    """Lost, returned or interrupted."""


class GetOverview(Message, frozen=True, kw_only=True):
    """Ask how the deployment is doing."""

    step: Step = Step.FIVE_MINUTES


class ListWorkers(Message, frozen=True, kw_only=True):
    """Ask for the verifiers and every pool's workers, or for one pool's."""

    pool: str = ""


class GetActivity(Message, frozen=True, kw_only=True):
    """Ask for the latest work on one job, or on all."""

    job: str = ""


class Overview(Message, frozen=True, kw_only=True):
    """The deployment at the time `now`. A submitter gets its own jobs, and no pools."""

    now: float
    started: float
    paused: bool
    disk_full: bool
    verifiers: int
    workers: int
    """Those of the pools that are in service."""
    pools: list[PoolStatus]
    """Without their workers' names, but for one that is too old."""
    running: int
    waiting: int
    failed_lately: int
    """How many jobs ended as failed or rejected in the last five minutes."""
    longest_running: list[JobStatus]
    waiting_groups: list[WaitingGroup]
    """The largest first."""
    trend: list[Period]
    """Oldest first, without the periods in which there was no job. The last may not be over."""
    rejections: list[Event]
    losses: list[Event]
    """Both are the latest such attempts, newest first."""


class Workers(Message, frozen=True, kw_only=True):
    """As many workers as fit in a reply."""

    workers: list[WorkerStatus]


class Activity(Message, frozen=True, kw_only=True):
    """The latest events up to the time `now`, and the work that is under way."""

    now: float
    events: list[Event]
    complete: bool
    """Whether there are no earlier events."""
    under_way: list[Event]
    """The start of each task and check that is running, with no time. It may precede `events`."""
    shards: list[Shard] = msgspec.field(default_factory=list)
    tasks: list[PoolTasks] = msgspec.field(default_factory=list)
    """Both are given only for one job."""


MonitoringRequest = GetOverview | ListWorkers | GetActivity
MonitoringReply = Overview | Workers | Activity
