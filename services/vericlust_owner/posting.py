"""Putting orders on a Celery queue, and taking them off again."""

from contextlib import suppress
from typing import Any

import msgspec
from kombu.exceptions import OperationalError
from redis import Redis, RedisError

from vericlust_common import keyspace
from vericlust_common.credentials import OwnerCredential
from vericlust_common.links import Link
from vericlust_common.messages import Order
from vericlust_common.queues import TASK_NAME, celery_app, celery_queue


class _Headers(msgspec.Struct):
    id: str


class _CeleryMessage(msgspec.Struct):
    headers: _Headers


def queued_orders(redis: Redis, login: str) -> dict[str, Any]:
    """The raw messages that no worker has taken yet, by ticket."""
    messages: Any = redis.lrange(keyspace.queue(login), 0, -1)
    found = {}
    for raw in messages:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            found[msgspec.json.decode(raw, type=_CeleryMessage).headers.id] = raw
    return found


class Post:
    def __init__(self, redis: Redis, credential: OwnerCredential) -> None:
        self._redis = redis
        self._app = celery_app(credential.redis, "owner", credential.password)

    def send(self, link: Link, order: Order) -> None:
        """Raises RedisError. The ticket's key tells the worker that the order still stands."""
        packed = link.pack(order)
        self._redis.set(keyspace.inbound(link.login, order.ticket), b"")
        try:
            self._app.send_task(
                TASK_NAME,
                [packed],
                task_id=order.ticket,
                queue=celery_queue(keyspace.queue(link.login)),
                argsrepr="(order)",
                ignore_result=True,
            )
        except OperationalError as error:
            raise RedisError(str(error)) from error

    def withdraw(self, login: str, ticket: str) -> None:
        self._redis.unlink(keyspace.inbound(login, ticket))
        if raw := queued_orders(self._redis, login).get(ticket):
            self._redis.lrem(keyspace.queue(login), 0, raw)
