"""Redis logins. The ledger is the source of truth, and the owner writes them into Redis."""

from collections.abc import Iterable

from redis import Redis

from vericlust_common.protocol import keyspace
from vericlust_common.protocol.messages import Party
from vericlust_common.protocol.records import PoolState
from vericlust_owner.ledger import PartyEntry

OWNER_RULES = "~* +@all -@dangerous +info +acl|setuser +acl|deluser"


def rules(party: Party) -> list[str]:
    """Each selector in parentheses pairs keys with the only commands allowed on them."""
    login = keyspace.login(party.role, party.name)
    inbound, outbound = keyspace.inbound(login, "*"), keyspace.outbound(login, "*")
    everyone = [
        *("reset", "on", f"#{party.password_sha256}", "+ping"),
        f"(%R~{keyspace.OWNER_ALIVE} +get +exists)",
        f"(%W~{keyspace.outbox(login)} +lpush)",
    ]
    if party.role in ("pool", "verifier"):
        return [
            *everyone,
            f"(~{keyspace.queue(login)} +brpop)",
            f"(%R~{inbound} +get +exists)",
            f"(%W~{outbound} +set)",
        ]
    return [
        *everyone,
        f"(~{inbound} +get +blpop +unlink)",
        f"(%W~{outbound} +set +unlink)",
        f"(%W~{keyspace.outbox(login)} +lrem)",
        f"(~{keyspace.EVENTS} +xread +xrange +xlen +xreadgroup +xack +xpending +xautoclaim"
        " +xgroup|create)",
    ]


def synchronize(redis: Redis, entries: Iterable[PartyEntry]) -> None:
    for entry in entries:
        login = keyspace.login(entry.party.role, entry.party.name)
        if entry.state is PoolState.EJECTED:
            # Turning a user off would leave its open connections working.
            redis.acl_deluser(login)
            delete_keys(redis, f"{login}:*")
        else:
            redis.execute_command("ACL SETUSER", login, *rules(entry.party))  # type: ignore[no-untyped-call]


def delete_keys(redis: Redis, pattern: str) -> None:
    cursor = None
    while cursor != 0:
        cursor, keys = redis.scan(cursor or 0, match=pattern, count=10_000)
        if keys:
            redis.unlink(*keys)
