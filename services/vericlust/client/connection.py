"""A client's requests to the owner. Each is sent again until it is answered."""

import copy
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
from redis import AuthenticationError, OutOfMemoryError, Redis, RedisError

from vericlust_common.errors import InputError, MalformedError, UnfinishedError
from vericlust_common.protocol import keyspace, refusals
from vericlust_common.protocol.channels import SignedChannel
from vericlust_common.protocol.client_messages import (
    OwnerState,
    Pending,
    Refusal,
    Request,
    RequestBody,
    Response,
)
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.payloads import Blob, Payload, WirePayload, decode
from vericlust_common.protocol.redis_connection import push_and_pop
from vericlust_common.protocol.renewal import working_successor_in
from vericlust_common.storage import TransitError
from vericlust_common.storage.redis import RedisStore

T = TypeVar("T")
_RESEND_SECONDS = 4
_MAX_SILENCES = 8
_SMALL_UPLOAD_BYTES = 2**18
"""An upload up to this size does not ask first whether Redis has room."""


class _NoOwner(Exception):
    pass


class _NoResponse(Exception):
    pass


class NoRoomError(Exception):
    """Redis is too full for an upload just now."""


_MAY_PASS = (RedisError, TransitError, NoRoomError, _NoOwner, _NoResponse)
_PAUSE_SECONDS = (0.1, 0.4)


@dataclass(repr=False)
class _Login:
    """What a connection shares with those that act for tokens through it."""

    credential: Credential
    redis: Redis
    channel: SignedChannel
    answered: bool = False


class Connection:
    """One login's way to the owner. Threads can share it."""

    def __init__(
        self, path: Path, patience: float, roles: Sequence[keyspace.Role] = keyspace.CLIENT_ROLES
    ) -> None:
        """`path` is the credential's file, which is read again after each failure."""
        credential = Credential.load(path, *roles)
        self._login = _Login(credential, credential.connect(), credential.channel())
        self._path = path.absolute()
        self._patience = patience
        self._token = ""

    def acting_for(self, token: str) -> Self:
        """The gateway's connection, with the rights of a client's token. This does no I/O."""
        acting = copy.copy(self)
        acting._token = token
        return acting

    @property
    def credential(self) -> Credential:
        return self._login.credential

    @property
    def redis(self) -> Redis:
        return self._login.redis

    @property
    def _channel(self) -> SignedChannel:
        return self._login.channel

    def _use(self, credential: Credential) -> None:
        login = self._login
        login.redis, login.channel = credential.connect(), credential.channel()
        login.credential = credential

    def persist(
        self,
        action: Callable[[], T],
        deadline: float = math.inf,
        on_wait: Callable[[str], None] = lambda reason: None,
    ) -> T:
        """Repeat `action` through outages. Raises UnfinishedError when patience runs out.

        `deadline` is on the monotonic clock. `on_wait` is told the reason for each pause.
        """
        failing_since = math.inf
        while True:
            used = self.credential  # Another thread may take up its successor meanwhile.
            try:
                return action()
            except _MAY_PASS as failure:
                error, now = failure, time.monotonic()
            if self.credential is not used:
                continue
            if successor := working_successor_in(self._path, self.credential):
                self._use(successor)
                continue
            # Other jobs make room as they go, so that wait has no limit but the deadline.
            failing_since = math.inf if isinstance(error, NoRoomError) else min(failing_since, now)
            # A deployment that has never answered gets no patience, so a mistake shows at once.
            reached = self._login.answered or isinstance(error, TransitError | OutOfMemoryError)
            if now >= min(deadline, failing_since + self._patience * reached):
                raise UnfinishedError(self._describe(error)) from error
            on_wait(self._describe(error))
            time.sleep(random.uniform(*_PAUSE_SECONDS))

    def owner(self) -> OwnerState:
        value: Any = self.redis.get(self._channel.prefix + keyspace.OWNER_ALIVE)
        if value is None:
            raise _NoOwner
        return decode(value, OwnerState)

    @contextmanager
    def uploaded(self, request: str, *payloads: Payload | None) -> Iterator[None]:
        """Keep the payloads' large arrays in Redis for the block. Use it inside `persist`."""
        blobs = [blob for each in filter(None, payloads) for blob in each.large_blobs.values()]
        if (size := sum(blob.ref.size for blob in blobs)) > _SMALL_UPLOAD_BYTES:
            owner = self.owner()
            owner.require_capacity(size)
            if size > owner.room:
                raise NoRoomError
        with self.holding(self.uploads(request), blobs):
            yield

    def can_hold(self, size: int) -> bool:
        """Whether an idle Redis could take so many bytes at once. Use it inside `persist`."""
        return size <= _SMALL_UPLOAD_BYTES or size <= self.owner().capacity

    def uploads(self, request: str) -> RedisStore:
        prefix = keyspace.outbound(self._channel.namespace, request)
        return RedisStore(self.redis, self._channel, prefix)

    def downloads(self, request: str) -> RedisStore:
        return RedisStore(
            self.redis, self._channel, keyspace.inbound(self._channel.namespace, request)
        )

    @contextmanager
    def holding(self, store: RedisStore, blobs: list[Blob]) -> Iterator[None]:
        """Put the blobs in the store for the block. The owner deletes what it has taken."""
        refs = [blob.ref for blob in blobs]
        try:
            with store.renewing(refs):
                for blob in blobs:
                    store.put(blob)
                yield
        except BaseException:
            store.delete(refs)
            raise

    def download(self, request: str, *described: WirePayload | None) -> list[Payload | None]:
        """Fetch the payloads of a response. Use it inside `persist`."""
        store = self.downloads(request)
        refs = [ref for each in filter(None, described) for ref in each.large_refs]
        try:
            with store.renewing(refs):
                return [store.load(each).in_memory() if each else None for each in described]
        finally:
            store.delete(refs)

    def ask(self, body: RequestBody, expected: type[T]) -> T:
        request = keyspace.new_id()
        return self.persist(lambda: self.ask_once(request, body, expected))

    def ask_once(self, request: str, body: RequestBody, *expected: type[T]) -> T:
        """Call this inside `persist`. Raises InputError or UnfinishedError for a refusal."""
        _require_valid(body)
        if not self._login.answered:
            self.owner()
        response = self._exchange(request, body)
        self._login.answered = True
        reply = response.body
        if isinstance(reply, Refusal):
            errors = {"input": InputError, "unfinished": UnfinishedError, "resend": TransitError}
            error = refusals.BY_CODE.get(reply.code) or errors[reply.cause]
            raise error(*reply.parts or [reply.message])
        if response.id != request or not isinstance(reply, expected):
            raise TransitError("the owner's response belongs to another request")
        return reply

    def _exchange(self, request: str, body: RequestBody) -> Response:
        outbox = keyspace.outbox(self._channel.namespace)
        silences = 0
        while silences < _MAX_SILENCES:
            message = Request(id=request, sent=time.time(), body=body, token=self._token)
            packed: Any = self._channel.pack(message)
            silences += 1
            for response in self._responses(request, outbox, packed):
                if not isinstance(response.body, Pending):
                    return response
                silences = 0
            # Taken back, so that an owner who starts later does not act on it unseen.
            self.redis.lrem(outbox, 0, packed)
            self.owner()
        raise _NoResponse

    def _responses(self, request: str, outbox: str, packed: bytes) -> Iterator[Response]:
        """Send a request, and yield the responses that come before it is time to ask again."""
        key = keyspace.inbound(self._channel.namespace, request)
        popped: Any = push_and_pop(self.redis, outbox, packed, key, _RESEND_SECONDS)
        while popped:
            try:
                yield self._channel.unpack(popped[1], Response)
            except MalformedError as error:
                raise TransitError(f"the owner's response is unusable: {error}") from error
            popped = self.redis.blpop([key], _RESEND_SECONDS)

    def _describe(self, error: BaseException | None) -> str:
        address = self.credential.redis.url
        if isinstance(error, _NoOwner):
            return f"no owner is running on {address}; start one with `vericlust up DIR`"
        if isinstance(error, _NoResponse):
            return (
                "the owner does not respond; its log shows whether it drops this login's messages"
            )
        if isinstance(error, AuthenticationError):
            return (
                f"the Redis at {address} refuses this login: it was removed or rotated, it "
                "belongs to another deployment, or the owner has not started"
            )
        if isinstance(error, OutOfMemoryError | NoRoomError):
            return f"the Redis at {address} is too full to take the request"
        if isinstance(error, RedisError):
            return f"cannot reach Redis at {address} ({error}); is the deployment up?"
        return str(error)


def _require_valid(body: RequestBody) -> None:
    """The owner drops a malformed message in silence, so a bad argument must show here."""
    try:
        msgspec.msgpack.decode(msgspec.msgpack.encode(body), type=type(body))
    except (msgspec.ValidationError, TypeError, OverflowError) as error:
        raise InputError(f"bad argument: {error}") from error
