"""The history of a deployment, one event at a time."""

from __future__ import annotations

from enum import StrEnum
from functools import cache, cached_property

import msgspec


class Action(StrEnum):
    """What an event reports. These names are stable, so programs can match on them."""

    JOB_UPLOADING = "job.uploading"
    """Only the client that uploads is told. It is no part of the history."""
    JOB_SUBMITTED = "job.submitted"
    JOB_PREPARING = "job.preparing"
    JOB_WAITING = "job.waiting"
    JOB_PROGRESS = "job.progress"
    JOB_ACCEPTED = "job.accepted"
    JOB_REJECTED = "job.rejected"
    JOB_FAILED = "job.failed"
    JOB_CANCELLED = "job.cancelled"

    ATTEMPT_STARTED = "attempt.started"
    ATTEMPT_ACCEPTED = "attempt.accepted"
    ATTEMPT_REJECTED = "attempt.rejected"
    ATTEMPT_LOST = "attempt.lost"
    ATTEMPT_RETURNED = "attempt.returned"
    ATTEMPT_INTERRUPTED = "attempt.interrupted"

    TASK_STARTED = "task.started"
    TASK_FINISHED = "task.finished"
    TASK_LOST = "task.lost"
    TASK_RETURNED = "task.returned"
    TASK_INTERRUPTED = "task.interrupted"

    CHECK_STARTED = "check.started"
    CHECK_FINISHED = "check.finished"
    CHECK_LOST = "check.lost"
    CHECK_RETURNED = "check.returned"
    CHECK_INTERRUPTED = "check.interrupted"

    POOL_ADDED = "pool.added"
    POOL_QUARANTINED = "pool.quarantined"
    POOL_READMITTED = "pool.readmitted"
    POOL_RESTING = "pool.resting"
    POOL_EJECTED = "pool.ejected"

    CLIENT_ADDED = "client.added"
    CLIENT_EJECTED = "client.ejected"

    UNKNOWN = "unknown"
    """Stands for an action that a later release added."""

    @classmethod
    def _missing_(cls, value: object) -> Action:
        return cls.UNKNOWN

    @classmethod
    @cache
    def of(cls, subject: str, what: str) -> Action:
        """The action in which `what`, often a state, happens to a subject such as "attempt"."""
        return cls[f"{subject}_{what}".upper()]

    @cached_property
    def subject(self) -> str:
        """The part before the dot."""
        return self.partition(".")[0]


JOB_ENDINGS = {Action.JOB_ACCEPTED, Action.JOB_REJECTED, Action.JOB_FAILED, Action.JOB_CANCELLED}


class Event(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One line of history. Fields that do not apply are empty."""

    number: int = 0
    time: float = 0.0
    action: Action
    job: str = ""
    attempt: int = 0
    pool: str = ""
    worker: str = ""
    detail: str = ""
    iteration: int = 0
    moving: float | None = None
    seconds_left: float | None = None
    """These three are the `Progress` that a `job.progress` event reports."""
