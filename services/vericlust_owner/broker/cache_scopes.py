"""Tells workers and verifiers which dataset, study or job a cached blob belongs to."""

from collections import defaultdict
from itertools import islice
from typing import Any, NamedTuple

from vericlust_common.protocol import keyspace
from vericlust_common.protocol.records import JobState
from vericlust_common.shards import named_shards
from vericlust_owner.ledger import Ledger
from vericlust_owner.scheduling.decisions import SendTask

_MOST_RESUMED_JOBS = 10_000
_OLDEST_OPEN_JOBS = 64


class _Source(NamedTuple):
    """The scope of a job's dataset or study, if it has one, and the hashes of the blobs of that."""

    scope: str
    hashes: frozenset[str]


class CacheScopes:
    """Keeps the set of live scopes in Redis. A job that caches nothing never enters it."""

    def __init__(self, ledger: Ledger, prefix: str = "") -> None:
        self._key = prefix + keyspace.LIVE_SCOPES
        self.live: frozenset[str] = frozenset()
        self._ledger = ledger
        self._jobs: dict[str, _Source] = {}
        self._unpublished = False

    def load(self) -> None:
        """Keep what is cached for the jobs that were running when the last owner stopped."""
        running = self._ledger.page(None, JobState.RUNNING, "", _MOST_RESUMED_JOBS)
        # A job is queued between its attempts, and also if its start was never committed.
        oldest = list(islice(self._ledger.open_jobs(), _OLDEST_OPEN_JOBS))
        for entry in running + oldest:
            self._track(entry.submission.job)
        self.refresh()

    def of(self, task: SendTask) -> dict[str, list[str]]:
        """The names of the task's large blobs that are to be cached, by their scope."""
        if not task.cached_blobs:
            return {}
        wire, names = task.payload.wire, defaultdict(list)
        for name in task.cached_blobs:
            if (ref := wire.blobs.get(name)) and ref.sha256 not in wire.inline:
                if task.job not in self._jobs:
                    self._track(task.job)
                    self._update_live()
                source = self._jobs[task.job]
                shared = ref.sha256 in source.hashes and source.scope in self.live
                names[source.scope if shared else _job_scope(task.job)].append(name)
        return dict(names)

    def refresh(self) -> None:
        """Drop the scopes of ended jobs, and of datasets and studies that were removed."""
        self._jobs = {
            job: source
            for job, source in self._jobs.items()
            if (entry := self._ledger.job(job)) and not entry.ended
        }
        self._update_live()

    def _update_live(self) -> None:
        datasets = map(_dataset_scope, self._ledger.dataset_ids())
        studies = map(_study_scope, self._ledger.key_folders())
        live = frozenset([*datasets, *studies, *map(_job_scope, self._jobs)])
        self._unpublished |= live != self.live
        self.live = live

    def republish(self) -> None:
        """Redis may have lost the set."""
        self._unpublished = True

    def add_changes(self, pipeline: Any) -> None:
        """Call it before tasks are queued, so that no worker sees a scope that the set lacks."""
        if self._unpublished:
            self._unpublished = False
            pipeline.unlink(self._key)
            pipeline.sadd(self._key, keyspace.SCOPES_COMPLETE, *self.live)

    def _track(self, job: str) -> None:
        self._jobs[job] = _Source("", frozenset())
        entry = self._ledger.job(job)
        if not entry or entry.ended:
            return
        inputs, blobs = self._ledger.inputs(job), entry.submission.request.blobs
        if inputs.dataset:
            scope, blobs = _dataset_scope(inputs.dataset), named_shards(blobs)
        elif inputs.study:
            scope = _study_scope(inputs.study)
        else:
            return
        self._jobs[job] = _Source(scope, frozenset(ref.sha256 for ref in blobs.values()))


def _job_scope(job: str) -> str:
    return f"job-{job}"


def _dataset_scope(dataset: str) -> str:
    return f"dataset-{dataset}"


def _study_scope(folder: str) -> str:
    return f"study-{folder}"
