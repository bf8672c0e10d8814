"""A client's requests to the owner. Each is sent again until it is answered."""

import random
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import msgspec
from redis import AuthenticationError, OutOfMemoryError, RedisError

from vericlust_common.errors import InputError, MalformedError, UnfinishedError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.credentials import Credential
from vericlust_common.protocol.messages import (
    OwnerState,
    Pending,
    Refusal,
    Request,
    RequestBody,
    Response,
)
from vericlust_common.protocol.payloads import decode
from vericlust_common.shipping import CLIENT_BLOB_SECONDS, Depot, TransitError

T = TypeVar("T")
_RESEND_SECONDS = 4
_MAX_SILENCES = 8


class _NoOwner(Exception):
    pass


class _NoResponse(Exception):
    pass


class NoRoom(Exception):
    """Redis is too full for an upload just now."""


class Connection:
    def __init__(self, credential: Credential, patience: float) -> None:
        self.redis = credential.connect()
        self._link = credential.channel()
        self._address = credential.redis.url
        self._patience = patience
        self._answered = False

    def persist(self, action: Callable[[], T]) -> T:
        """Repeat `action` through outages. Raises UnfinishedError when patience runs out.

        A deployment that has never answered gets no patience, so a mistake shows at once.
        """
        failing_since = None
        while True:
            try:
                return action()
            except NoRoom:
                failing_since = None
            except (RedisError, TransitError, _NoOwner, _NoResponse) as error:
                failing_since = failing_since or time.monotonic()
                reached = self._answered or isinstance(error, TransitError | OutOfMemoryError)
                if time.monotonic() - failing_since >= self._patience * reached:
                    raise UnfinishedError(self._describe(error)) from error
            time.sleep(random.uniform(0.1, 0.4))

    def owner(self) -> OwnerState:
        value: Any = self.redis.get(keyspace.OWNER_ALIVE)
        if value is None:
            raise _NoOwner
        return decode(value, OwnerState)

    def uploads(self, request: str) -> Depot:
        prefix = keyspace.outbound(self._link.login, request)
        return Depot(self.redis, self._link, prefix, CLIENT_BLOB_SECONDS)

    def downloads(self, request: str) -> Depot:
        return Depot(self.redis, self._link, keyspace.inbound(self._link.login, request))

    def ask(self, question: RequestBody, expected: type[T]) -> T:
        request = keyspace.new_id()
        return self.persist(lambda: self.ask_once(request, question, expected))

    def ask_once(self, request: str, question: RequestBody, expected: type[T]) -> T:
        """Call this inside `persist`. Raises InputError or UnfinishedError for a refusal."""
        _require_valid(question)
        if not self._answered:
            self.owner()
        response = self._exchange(request, question)
        self._answered = True
        reply = response.body
        if isinstance(reply, Refusal):
            errors = {"input": InputError, "unfinished": UnfinishedError, "resend": TransitError}
            raise errors[reply.cause](reply.message)
        if response.id != request or not isinstance(reply, expected):
            raise TransitError("the owner's response belongs to another request")
        return reply

    def _exchange(self, request: str, question: RequestBody) -> Response:
        outbox = keyspace.outbox(self._link.login)
        silences = 0
        while silences < _MAX_SILENCES:
            packed: Any = self._link.pack(Request(id=request, sent=time.time(), body=question))
            self.redis.lpush(outbox, packed)
            silences += 1
            for response in self._responses(request):
                if not isinstance(response.body, Pending):
                    return response
                silences = 0
            # Taken back, so that an owner who starts later does not act on it unseen.
            self.redis.lrem(outbox, 0, packed)
            self.owner()
        raise _NoResponse

    def _responses(self, request: str) -> Iterator[Response]:
        """Those that come before it is time to ask again."""
        key = keyspace.inbound(self._link.login, request)
        while popped := cast(Any, self.redis.blpop([key], _RESEND_SECONDS)):
            try:
                yield self._link.unpack(popped[1], Response)
            except MalformedError as error:
                raise TransitError(f"the owner's response is unusable: {error}") from error

    def _describe(self, error: Exception) -> str:
        if isinstance(error, _NoOwner):
            return f"no owner is running on {self._address}; start one with `vericlust up DIR`"
        if isinstance(error, _NoResponse):
            return (
                "the owner does not respond; its log shows whether it drops this login's messages"
            )
        if isinstance(error, AuthenticationError):
            return (
                f"the Redis at {self._address} refuses this login: it was removed, it belongs to "
                "another deployment, or the owner has not started"
            )
        if isinstance(error, OutOfMemoryError):
            return f"the Redis at {self._address} is full"
        if isinstance(error, RedisError):
            return f"cannot reach Redis at {self._address} ({error}); is the deployment up?"
        return str(error)


def _require_valid(question: RequestBody) -> None:
    """The owner drops a malformed message in silence, so a bad argument must show here."""
    try:
        msgspec.msgpack.decode(msgspec.msgpack.encode(question), type=type(question))
    except (msgspec.ValidationError, TypeError, OverflowError) as error:
        raise InputError(f"bad argument: {error}") from error
