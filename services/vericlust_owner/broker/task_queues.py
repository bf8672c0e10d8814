"""The Celery queues: puts tasks on them, takes them off again, and holds each lease's arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from redis import Redis, RedisError

from vericlust_common.errors import MalformedError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.channels import SignedChannel
from vericlust_common.protocol.messages import TaskMessage
from vericlust_common.runtime.celery_adapter.entries import queue_entry
from vericlust_owner.broker.blob_server import Download
from vericlust_owner.broker.cache_scopes import CacheScopes
from vericlust_owner.broker.rate_limit import LeaseAllowances
from vericlust_owner.broker.result_buffer import ResultBuffer
from vericlust_owner.scheduling.decisions import CloseLease, SendTask

_WORKER_QUEUE_SECONDS = 120
"""A worker's own queue expires, since no later owner would know its name."""


@dataclass(frozen=True)
class SentTask:
    """What the owner keeps of a task while its lease is open."""

    job: str
    login: str
    namespace: str
    queue: str
    entry: bytes
    download: Download
    result: ResultBuffer


class TaskQueues:
    """The executor's transport in a deployment. It collects changes for the next round trip."""

    def __init__(
        self,
        redis: Redis,
        channels: Mapping[str, SignedChannel],
        lease_seconds: float,
        scopes: CacheScopes,
        has_store: bool,
    ) -> None:
        self._redis = redis
        self._channels = channels
        self._scopes = scopes
        self._has_store = has_store
        self._heartbeat_seconds = lease_seconds / 4
        self.allowances = LeaseAllowances()
        self._open: dict[str, SentTask] = {}
        self._to_send: dict[str, SentTask] = {}
        self._to_close: list[tuple[CloseLease, SentTask]] = []
        self._pushes: dict[int, str] = {}
        """The lease that each command of the last round trip pushed, by the command's place."""

    def send(self, task: SendTask) -> None:
        channel = self._channels[task.login]
        queue = keyspace.queue(channel.namespace, task.worker)
        cached, refs = self._scopes.of(task), task.payload.wire.blobs
        scopes = {refs[name].sha256: scope for scope, names in cached.items() for name in names}
        message = TaskMessage(
            lease=task.lease,
            job=task.job,
            attempt=task.attempt,
            pool=task.pool,
            kind=task.kind,
            payload=task.payload.wire,
            heartbeat_seconds=self._heartbeat_seconds,
            cached=cached,
            has_store=self._has_store,
        )
        self._open[task.lease] = self._to_send[task.lease] = SentTask(
            task.job,
            task.login,
            channel.namespace,
            queue,
            queue_entry(queue, task.lease, channel.pack(message)),
            Download(channel, task.payload.large_blobs, scopes),
            ResultBuffer(task.result_bytes),
        )
        self.allowances.grant(
            task.login, task.lease, task.result_bytes or 0, len(refs) + len(scopes)
        )

    def close(self, closing: CloseLease) -> None:
        sent = self._open.pop(closing.lease)
        sent.download.wanted = None
        self.allowances.close(closing.lease)
        self._to_send.pop(closing.lease, None)
        self._to_close.append((closing, sent))

    def heartbeats_per_second(self, login: str) -> float:
        """How many the login's open leases call for."""
        return self.allowances.open_leases[login] / self._heartbeat_seconds

    def close_all(self) -> None:
        for lease in list(self._open):
            self.close(CloseLease(lease, unclaimed=True))

    def get(self, lease: str) -> SentTask | None:
        return self._open.get(lease)

    def find(self, login: str, lease: str) -> SentTask:
        """Raises MalformedError unless this login holds the lease."""
        sent = self._open.get(lease)
        if sent is None or sent.login != login:
            raise MalformedError("its lease is not open")
        return sent

    def add_changes(self, pipeline: Any) -> None:
        """Queue the commands for what has changed. Give their replies to `flushed`.

        A task whose push got no reply is not pushed again, since two workers might then share its
        lease. If it never arrived, the lease runs out, and the outage excuses that.
        """
        self._scopes.add_changes(pipeline)
        for closing, sent in self._to_close:
            pipeline.srem(keyspace.leases(sent.namespace), closing.lease)
            if closing.unclaimed:
                pipeline.lrem(sent.queue, 0, sent.entry)
        to_send, self._to_send, self._pushes = self._to_send, {}, {}
        for lease, sent in to_send.items():
            pipeline.sadd(keyspace.leases(sent.namespace), lease)
            self._pushes[len(pipeline)] = lease
            pipeline.lpush(sent.queue, sent.entry)
            if sent.queue != keyspace.queue(sent.namespace):
                pipeline.expire(sent.queue, _WORKER_QUEUE_SECONDS)

    def flushed(self, replies: Sequence[object]) -> None:
        """Keep what Redis refused for the next round trip."""
        if not any(isinstance(each, RedisError) for each in replies):
            self._to_close = []
        for place, lease in self._pushes.items():
            if isinstance(replies[place], RedisError):
                self._to_send[lease] = self._open[lease]

    def still_queued(self, leases: Iterable[str]) -> set[str]:
        """Which of these tasks no worker has taken from its queue. Raises RedisError."""
        sent = {lease: self._open[lease] for lease in leases}
        with self._redis.pipeline(transaction=False) as pipeline:
            for each in sent.values():
                pipeline.lpos(each.queue, each.entry)  # type: ignore[arg-type]
            positions = pipeline.execute()
        queued = {lease for lease, at in zip(sent, positions, strict=True) if at is not None}
        return queued | self._to_send.keys()

    def stands(self, login: str, lease: str) -> bool:
        """Whether Redis still has the lease, which only the owner can delete. Raises RedisError."""
        leases = keyspace.leases(self._channels[login].namespace)
        return bool(self._redis.sismember(leases, lease))
