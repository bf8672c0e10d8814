"""The jobs that wait, and whose turn it is.

Clients take turns, and a job's priority counts only among those of its own client. Jobs that
differ in nothing but their age share a lane, and only the first of each lane is ever looked at.
"""

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

from vericlust_common.protocol.records import Placement, Priority
from vericlust_owner.scheduling.jobs import Client, Job

MAX_OVERTAKES = 9
"""After so many of its client's jobs of higher priority have gone ahead, a lane goes next."""
_RANKS = {Priority.HIGH: 0, Priority.NORMAL: 1, Priority.LOW: 2}
_position = attrgetter("position")


class Needs(NamedTuple):
    """All that decides where a job can start."""

    kind: str
    placement: Placement
    failed_on: tuple[str, ...]


@dataclass(slots=True, eq=False)
class Lane:
    """One client's jobs with the same needs and priority, oldest first. It is never empty."""

    client: Client
    needs: Needs
    rank: int
    jobs: deque[Job] = field(default_factory=deque)
    overtaken: int = 0

    def order(self) -> tuple[int, int]:
        """Sorts a client's lanes."""
        return -1 if self.overtaken >= MAX_OVERTAKES else self.rank, self.jobs[0].position


class JobQueue:
    """Waiting jobs in their lanes. A job's needs must not change while it is here."""

    def __init__(self) -> None:
        self._lanes: dict[Client, dict[tuple[Needs, int], Lane]] = {}

    def __bool__(self) -> bool:
        return bool(self._lanes)

    def __iter__(self) -> Iterator[Lane]:
        return (lane for lanes in self._lanes.values() for lane in lanes.values())

    def add(self, job: Job) -> None:
        lanes, key = self._lanes.setdefault(job.client, {}), _lane_key(job)
        if key not in lanes:
            lanes[key] = Lane(job.client, *key)
        jobs = lanes[key].jobs
        if not jobs or jobs[-1].position < job.position:
            jobs.append(job)
        else:
            insort(jobs, job, key=_position)

    def remove(self, job: Job) -> None:
        lane = self._lanes[job.client][_lane_key(job)]
        first = lane.jobs[0] is job
        del lane.jobs[0 if first else bisect_left(lane.jobs, job.position, key=_position)]
        self._drop_if_empty(lane)

    def take(
        self, can_start: Callable[[Lane], bool], turn: Callable[[Lane], tuple[int, int]]
    ) -> tuple[Job, Needs] | None:
        """Remove and return the next job. Among clients, the one with the least `turn` goes."""
        offers: dict[Lane, list[Lane]] = {}
        for lanes in self._lanes.values():
            if ready := list(filter(can_start, lanes.values())):
                offers[_least(ready, Lane.order)] = ready
        if not offers:
            return None
        chosen = _least(list(offers), lambda lane: (turn(lane), lane.client.name))
        for lane in offers[chosen]:
            lane.overtaken += lane.rank > chosen.rank
        chosen.overtaken = 0
        job = chosen.jobs.popleft()
        self._drop_if_empty(chosen)
        return job, chosen.needs

    def _drop_if_empty(self, lane: Lane) -> None:
        if not lane.jobs:
            lanes = self._lanes[lane.client]
            del lanes[lane.needs, lane.rank]
            if not lanes:
                del self._lanes[lane.client]


def jobs_ahead(job: Job, lanes: Iterable[Lane], earlier_clients: Collection[Client]) -> int:
    """How many jobs of these lanes would go first, if clients took strict turns."""
    rank, own = _RANKS[job.priority], 0
    others: dict[Client, int] = {}
    for lane in lanes:
        if lane.client is not job.client:
            others[lane.client] = others.get(lane.client, 0) + len(lane.jobs)
        elif lane.rank < rank:
            own += len(lane.jobs)
        elif lane.rank == rank:
            own += bisect_left(lane.jobs, job.position, key=_position)
    return own + sum(min(count, own + (each in earlier_clients)) for each, count in others.items())


def _least(lanes: list[Lane], key: Callable[[Lane], Any]) -> Lane:
    return lanes[0] if len(lanes) == 1 else min(lanes, key=key)


def _lane_key(job: Job) -> tuple[Needs, int]:
    return Needs(job.kind, job.placement, tuple(sorted(job.failed_on))), _RANKS[job.priority]
