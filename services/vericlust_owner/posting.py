"""Putting orders on a Celery queue, and taking them off again. All raise RedisError."""

from typing import Any

from redis import Redis

from vericlust_common.protocol import keyspace
from vericlust_common.protocol.channels import SignedChannel
from vericlust_common.protocol.messages import Order
from vericlust_common.runtime.celery_adapter.entries import queue_entry, ticket_of


def send(redis: Redis, link: SignedChannel, order: Order) -> None:
    """The ticket's key tells the worker that the order still stands."""
    queue = keyspace.queue(link.login)
    pipeline = redis.pipeline(transaction=False)
    pipeline.set(keyspace.inbound(link.login, order.ticket), b"")
    pipeline.lpush(queue, queue_entry(queue, order.ticket, link.pack(order)))
    pipeline.execute()


def queued_orders(redis: Redis, login: str) -> dict[str, Any]:
    """The entries that no worker has taken yet, by ticket."""
    entries: Any = redis.lrange(keyspace.queue(login), 0, -1)
    return {ticket: entry for entry in entries if (ticket := ticket_of(entry))}


def withdraw(redis: Redis, login: str, ticket: str) -> bool:
    """Return whether Redis still had the ticket, which only the owner can delete."""
    stood = redis.unlink(keyspace.inbound(login, ticket))
    if entry := queued_orders(redis, login).get(ticket):
        redis.lrem(keyspace.queue(login), 0, entry)
    return bool(stood)
