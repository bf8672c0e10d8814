"""One owner at a time holds a Redis, and only if its deployment's key names are free there."""

import time
from collections.abc import Mapping
from typing import Any

import msgspec
from redis import Redis

from vericlust_common.errors import InputError, MalformedError, UnfinishedError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.client_messages import OwnerState
from vericlust_common.protocol.payloads import decode

CLAIM_SECONDS = 5


class OwnerBusyError(InputError):
    """Another owner holds the claim."""


class _Holder(msgspec.Struct, frozen=True):
    deployment: bytes
    place: str
    instance: str


class OwnerClaim:
    """The right to act on a Redis. It lapses unless it is renewed. Methods raise RedisError."""

    def __init__(self, redis: Redis, deployment: bytes, place: str, prefix: str) -> None:
        """`place` names the state folder, whose lock shows that an earlier owner there is dead."""
        self._redis = redis
        self._claim_key = prefix + keyspace.OWNER_CLAIM
        self._alive_key = prefix + keyspace.OWNER_ALIVE
        self._holder = _Holder(deployment, place, keyspace.new_id())
        self._value = msgspec.msgpack.encode(self._holder)
        self._valid_until = 0.0

    @property
    def valid(self) -> bool:
        """False after a freeze or an outage, until a renewal shows that nobody took over."""
        return time.monotonic() < self._valid_until

    def acquire(self, state: OwnerState, keys: Mapping[str, str], *, first_start: bool) -> None:
        """Raises OwnerBusyError, or InputError if `keys`, given with their types, are not ours."""
        with self._redis.pipeline() as transaction:
            transaction.watch(self._claim_key)  # type: ignore[no-untyped-call]
            holder = self._current_holder()
            if holder and holder.deployment != self._holder.deployment:
                raise InputError(
                    "another deployment uses this Redis; give each its own, or its own prefix"
                )
            successor = holder and holder.place == self._holder.place
            if not successor and self._redis.exists(self._alive_key):
                raise OwnerBusyError(
                    "another owner is running on this Redis, with another state folder; "
                    "this one has changed nothing"
                )
            if holder is None:
                require_free(self._redis, keys, allow_own=not first_start)
            self._write(transaction, state)

    def renew(self, state: OwnerState) -> bool:
        """Return whether Redis still had the claim. Raises UnfinishedError if another has it."""
        with self._redis.pipeline() as transaction:
            transaction.watch(self._claim_key)  # type: ignore[no-untyped-call]
            began, held = time.monotonic(), transaction.get(self._claim_key)
            if held not in (None, self._value):
                self._valid_until = 0.0
                raise UnfinishedError("another owner has taken over this Redis, so this one stops")
            # A full Redis refuses SET, but allows this.
            if stood := bool(held and transaction.expire(self._alive_key, CLAIM_SECONDS)):
                self._valid_until = began + CLAIM_SECONDS
            self._write(transaction, state)
        return stood

    def release(self) -> None:
        if self.valid:
            self._valid_until = 0.0
            self._redis.unlink(self._alive_key)

    def _write(self, transaction: Any, state: OwnerState) -> None:
        began = time.monotonic()
        transaction.multi()
        transaction.set(self._claim_key, self._value)
        transaction.set(self._alive_key, msgspec.msgpack.encode(state), ex=CLAIM_SECONDS)
        transaction.execute()
        self._valid_until = began + CLAIM_SECONDS

    def _current_holder(self) -> _Holder | None:
        require_free(self._redis, {self._claim_key: "string"}, allow_own=True)
        value: Any = self._redis.get(self._claim_key)
        try:
            return decode(value, _Holder) if value else None
        except MalformedError:
            raise _taken(self._claim_key) from None


def require_free(redis: Redis, keys: Mapping[str, str], *, allow_own: bool = False) -> None:
    """Raises InputError if a key exists. With `allow_own`, one may that looks like ours."""
    for key, expected in keys.items():
        found: Any = redis.type(key)
        if found != b"none" and not (allow_own and _looks_own(redis, key, found, expected)):
            raise _taken(key)


def _looks_own(redis: Redis, key: str, found: bytes, expected: str) -> bool:
    if found != expected.encode():
        return False
    newest: Any = redis.xrevrange(key, count=1) if expected == "stream" else []
    return all(id == fields.get(b"number", b"") + b"-0" for id, fields in newest)


def _taken(key: str) -> InputError:
    return InputError(
        f"this Redis already has a key named {key!r}, which another application may be using; "
        "it was left as it is. Give vericlust a Redis of its own, or a free prefix"
    )
