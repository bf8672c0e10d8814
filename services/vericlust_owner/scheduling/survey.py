"""What is running and what waits, for the dashboard. Nothing here changes the state."""

from collections import defaultdict
from collections.abc import Iterator

from vericlust_common.protocol.events import Action, Event
from vericlust_common.protocol.monitoring import Shard, WaitingGroup, WorkerStatus
from vericlust_common.protocol.records import Waiting
from vericlust_owner.scheduling import demand, dispatch
from vericlust_owner.scheduling.jobs import Job
from vericlust_owner.scheduling.state import State, printable


class Survey:
    """A view of the scheduler's state. Where a method takes a client, None means all of them."""

    def __init__(self, state: State) -> None:
        self._state = state

    @property
    def paused(self) -> bool:
        return self._state.paused

    def loads(self) -> dict[str | None, tuple[int, int]]:
        """How many jobs are running and how many wait: in all, and by each client that has any."""
        state = self._state
        loads: dict[str | None, tuple[int, int]] = {
            client.name: (client.running, client.open_jobs - client.running)
            for client in state.clients.values()
            if client.open_jobs
        }
        return loads | {None: (len(state.runs), len(state.jobs) - len(state.runs))}

    def running(self, client: str | None) -> list[str]:
        """The running jobs, in the order in which they started."""
        return [job for job, run in self._state.runs.items() if _is_of(run.job, client)]

    def waiting(self, client: str | None) -> list[WaitingGroup]:
        """The jobs that are not being worked on, by their reason, the largest group first."""
        state = self._state
        groups: defaultdict[Waiting, list[tuple[Job, int]]] = defaultdict(list)
        running = ((run.job, 1) for run in state.runs.values())
        for job, count in (*demand.waiting_jobs(state), *running):
            why = demand.reason(state, job) if _is_of(job, client) else None
            # Between two of its tasks, a running job often waits a moment for a slot.
            if why and not (job.run and why.cause == "busy"):
                groups[why].append((job, count))
        return sorted((_group(*each) for each in groups.items()), key=lambda group: -group.jobs)

    def workers(self, pool: str = "") -> Iterator[WorkerStatus]:
        """The verifiers and then each pool's workers, or only those of the named pool."""
        fleet = self._state.fleet
        for group in (fleet.verifiers, *fleet.pools.values()):
            if pool in ("", group.name):
                for name, worker in sorted(group.workers.items()):
                    yield WorkerStatus(
                        name=name,
                        pool=group.name,
                        slots=worker.slots,
                        busy=group.busy_by_worker[name],
                        kinds=sorted(worker.kinds),
                        version=worker.version,
                        too_old=worker.too_old,
                    )

    def under_way(self, client: str | None, job: str = "") -> Iterator[Event]:
        """The start of each task and check that a worker has taken, as an event without a time."""
        for lease in self._state.leases:
            own = lease.task.run.job
            if lease.worker and job in ("", own.id) and _is_of(own, client):
                action = Action.CHECK_STARTED if lease.task.is_check else Action.TASK_STARTED
                attempt, pool = dispatch.attempt_of(lease)
                yield Event(
                    action=action, job=own.id, attempt=attempt, pool=pool, worker=lease.worker
                )

    def shards(self, job: str) -> list[Shard]:
        """The tasks of a running job's present step."""
        if (run := self._state.runs.get(job)) is None:
            return []
        pools = {attempt.number: attempt.pool for attempt in run.attempts.values()}
        done_by = {output.task: pools.get(output.attempt, "") for output in run.outputs}
        held = {
            lease.task: Shard(False, lease.pool.name, lease.worker)
            for lease in self._state.leases.of(run)
        }
        return [
            Shard(True, done_by.get(task.index, "")) if task.done else held.get(task, Shard(False))
            for task in run.tasks
            if not task.is_check
        ]


def _is_of(job: Job, client: str | None) -> bool:
    return client in (None, job.client.name)


def _group(why: Waiting, lanes: list[tuple[Job, int]]) -> WaitingGroup:
    oldest = min((job for job, _ in lanes), key=lambda job: job.position)
    why = Waiting(why.cause, printable(why.detail))  # It may name a thousand pools.
    return WaitingGroup(why, sum(count for _, count in lanes), oldest.id, oldest.submitted)
