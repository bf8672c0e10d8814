"""Reads every outbox, checks each message's signature, and hands it on."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from redis import Redis

from vericlust_common import logs
from vericlust_common.errors import MalformedError
from vericlust_common.protocol import keyspace, result_chunks
from vericlust_common.protocol.channels import ChunkCipher, SignedChannel
from vericlust_common.protocol.client_messages import Request
from vericlust_common.protocol.messages import BlobRequest, RuntimeMessage, TaskFailure, TaskResult
from vericlust_owner.broker.blob_server import BlobServer
from vericlust_owner.broker.rate_limit import RateLimiter, cost_of
from vericlust_owner.broker.task_queues import TaskQueues
from vericlust_owner.execution import TaskExecutor
from vericlust_owner.scheduling.stimuli import MessageReceived

READS = 3
"""Each read serves one list, and a job's messages come on three: a client's, a pool's and the
verifiers'."""
_BATCH = 6
# A pool may send this many messages, or units of 16 KiB, beside what its leases allow.
_BURST, _PER_SECOND = 5000, 1000
_MUTE_SECONDS = 10


@dataclass(kw_only=True)
class MessageRouter:
    """Gives requests to the API, and what workers and verifiers send to the executor."""

    redis: Redis
    channels: Mapping[str, SignedChannel]
    executor: TaskExecutor
    tasks: TaskQueues
    blobs: BlobServer
    download_memory: Callable[[], int]
    on_request: Callable[[str, Request], None]
    on_dropped: Callable[[str], None]
    on_flood: Callable[[str], None]
    on_outage: Callable[[], None]
    prefix: str = ""

    def __post_init__(self) -> None:
        self._traffic = RateLimiter(_BURST, _PER_SECOND)
        self._drop_logs = RateLimiter(burst=50, per_second=1)
        self._muted_until = 0.0
        self._turn = 0
        self._verifier_cipher: ChunkCipher | None = None

    def add_reads(self, pipeline: Any, seconds: float) -> None:
        """Queue READS commands that pop the next messages, waiting so long if there are none."""
        names = [*map(keyspace.outbox, self.channels), keyspace.OWNER_WAKE]
        lists = [self.prefix + name for name in names]
        for read in range(READS):
            self._add_read(pipeline, lists, 0 if read else seconds)

    def _add_read(self, pipeline: Any, lists: list[str], seconds: float) -> None:
        # Redis serves the first list that is not empty, so each read starts at another.
        self._turn = (self._turn + 1) % len(lists)
        rotated = lists[self._turn :] + lists[: self._turn]
        if seconds:
            pipeline.blmpop(seconds, len(rotated), *rotated, direction="RIGHT", count=_BATCH)
        else:
            pipeline.lmpop(len(rotated), *rotated, direction="RIGHT", count=_BATCH)

    def route(self, popped: tuple[bytes, list[bytes]] | None) -> None:
        """Handle the reply to one read. Raises RedisError."""
        if popped:
            login = popped[0].decode().removeprefix(self.prefix).removesuffix(keyspace.outbox(""))
            for data in popped[1]:
                if channel := self.channels.get(login):
                    self._route(channel, data)

    def _route(self, channel: SignedChannel, data: bytes) -> None:
        login, cost, lease = channel.login, cost_of(len(data)), ""
        try:
            if login.startswith("client:") or login == keyspace.GATEWAY:
                self.on_request(login, channel.unpack(data, Request))
            elif data.startswith(result_chunks.MARK):
                address, chunk = result_chunks.unpack_chunk(data)
                lease = address.lease
                self._on_chunk(channel, address, chunk)
            else:
                message = channel.unpack(data, RuntimeMessage)
                lease = message.lease if isinstance(message, TaskResult | BlobRequest) else ""
                if self._on_message(login, message):
                    cost, lease = -1, ""  # It was asked for, and so was any first heartbeat.
        except MalformedError as error:
            self.on_dropped(login)
            self._log_drop(login, error)
        charged = login.startswith("pool:") and not self.tasks.allowances.spend(login, lease, cost)
        # Without room for its heartbeats, a large and busy pool would pass for a flood.
        if charged and self._traffic.exceeded(
            login, cost, 2 * self.tasks.heartbeats_per_second(login)
        ):
            self.on_flood(login)

    def _on_chunk(
        self, channel: SignedChannel, address: result_chunks.ChunkAddress, chunk: memoryview
    ) -> None:
        result = self.tasks.find(channel.login, address.lease).result
        result.add(
            address.sha256, address.position, self._cipher(channel).unseal(chunk, address.label)
        )

    def _cipher(self, channel: SignedChannel) -> ChunkCipher:
        """Only the verifier's chunks are sealed, and its cipher's buffer is worth keeping."""
        if not channel.seal_key:
            return ChunkCipher(channel)
        self._verifier_cipher = self._verifier_cipher or ChunkCipher(channel)
        return self._verifier_cipher

    def _on_message(self, login: str, message: RuntimeMessage) -> bool:
        """Return whether it was a task's final result."""
        match message:
            case TaskResult():
                payload = self.tasks.find(login, message.lease).result.take(message.payload)
                if payload is None:
                    self._pause_if_wiped(login, message.lease)
                self.executor.receive_result(login, message, payload)
                self.tasks.allowances.renew(message.lease)
                return message.final
            case BlobRequest():
                download = self.tasks.find(login, message.lease).download
                self.blobs.request(download, message, self.download_memory())
            case TaskFailure():
                self.tasks.find(login, message.lease)
                self._pause_if_wiped(login, message.lease)
                self.executor.handle(MessageReceived(login, message))
            case _:
                self.executor.handle(MessageReceived(login, message))
        return False

    def _pause_if_wiped(self, login: str, lease: str) -> None:
        """A worker can stumble over a wiped Redis before the supervisor has noticed."""
        if not self.tasks.stands(login, lease):
            self.on_outage()

    def _log_drop(self, login: str, error: MalformedError) -> None:
        """A flood of bad messages must not become a flood of log lines."""
        if time.monotonic() >= self._muted_until:
            logs.warning("message.dropped", login=login, detail=str(error)[:200])
            if self._drop_logs.exceeded("", 1):
                self._muted_until = time.monotonic() + _MUTE_SECONDS
