"""The jobs that wait for a pool."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterator

from vericlust_owner.scheduling.jobs import Job


class JobQueue:
    """Queued jobs by kind. Those that a pool has failed come first, then the oldest."""

    def __init__(self) -> None:
        self._retries: defaultdict[str, OrderedDict[str, Job]] = defaultdict(OrderedDict)
        self._untried: defaultdict[str, OrderedDict[str, Job]] = defaultdict(OrderedDict)
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def add(self, job: Job) -> None:
        jobs = self._untried[job.kind]
        if job.failed_on:
            self._retries[job.kind][job.id] = job
        elif jobs and job.position < next(iter(jobs.values())).position:
            jobs[job.id] = job
            jobs.move_to_end(job.id, last=False)
        else:
            jobs[job.id] = job
        self._length += 1

    def remove(self, job: Job) -> None:
        del (self._retries if job.failed_on else self._untried)[job.kind][job.id]
        self._length -= 1

    def kinds(self) -> list[str]:
        return [kind for kind, jobs in self._untried.items() if jobs or self._retries[kind]]

    def candidates(self, kind: str) -> Iterator[Job]:
        """Every retry and one untried job. The other untried ones could go nowhere else."""
        yield from self._retries[kind].values()
        for job in self._untried[kind].values():
            yield job
            return

    def retries(self) -> list[Job]:
        return [job for jobs in self._retries.values() for job in jobs.values()]
