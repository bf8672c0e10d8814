"""All that the scheduler knows. The other modules of this package change it."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count

from vericlust_common.protocol.events import Action, Event
from vericlust_common.protocol.findings import MAX_STATEMENT_CHARACTERS
from vericlust_owner.scheduling.decisions import Decision
from vericlust_owner.scheduling.fleet import Fleet
from vericlust_owner.scheduling.jobs import Client, Job, Phase, Run
from vericlust_owner.scheduling.leases import LeaseTable
from vericlust_owner.scheduling.queue import JobQueue


class InvalidTransitionError(RuntimeError):
    """A stimulus came that cannot happen in the job's phase. It shows a fault in the owner."""


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The limits that scheduling follows. `OwnerSettings` explains them."""

    lease_seconds: float = 8.0
    task_seconds: float = 3600.0
    stall_seconds: float = 60.0
    rest_seconds: float = 30.0
    max_running: int = 256
    max_running_by_kind: Mapping[str, int] = field(default_factory=dict)
    max_preparing: int = 32
    oldest_worker: str = ""


class State:
    """The open jobs, the fleet and the leases, and the decisions made since the last stimulus."""

    def __init__(self, policy: Policy, new_id: Callable[[], str]) -> None:
        self.policy = policy
        self.new_id = new_id
        self.now = 0.0
        self.paused = False
        self.decisions: list[Decision] = []

        self.jobs: dict[str, Job] = {}
        self.clients: dict[str, Client] = {}
        self.turns = count(1)
        self.unprepared = JobQueue()
        self.preparing: set[str] = set()
        self.queue = JobQueue()
        self.runs: dict[str, Run] = {}
        self.runs_by_kind: Counter[str] = Counter()
        self.runs_with_unsent: dict[Run, None] = {}
        """An ordered set."""

        self.fleet = Fleet(policy.rest_seconds)
        self.leases = LeaseTable(policy.lease_seconds)

    def client(self, name: str) -> Client:
        """The client of this name, which is added if it is new."""
        if name not in self.clients:
            self.clients[name] = Client(name)
        return self.clients[name]

    def job_in(self, job: str, phase: Phase) -> Job:
        """Raises InvalidTransitionError unless the job is open and in this phase."""
        found = self.jobs.get(job)
        if found is None or found.phase is not phase:
            actual = found.phase.name if found else "not open"
            raise InvalidTransitionError(f"job {job} should be {phase.name}, but is {actual}")
        return found

    def record(
        self,
        action: Action,
        job: str = "",
        attempt: int = 0,
        pool: str = "",
        *,
        worker: str = "",
        detail: str = "",
        seconds_ago: float = 0.0,
    ) -> None:
        self.decisions.append(
            Event(
                time=self.now - seconds_ago,
                action=action,
                job=job,
                attempt=attempt,
                pool=pool,
                worker=worker,
                detail=printable(detail),
            )
        )


def printable(reason: str) -> str:
    """Cut a reason short and blank its control codes. It may quote a pool."""
    reason = reason[:MAX_STATEMENT_CHARACTERS]
    if reason.isprintable():
        return reason
    return "".join(each if each.isprintable() else " " for each in reason)
