"""Redis logins. The ledger is the source of truth, and the owner writes them into Redis."""

from collections.abc import Iterable

from redis import Redis, ResponseError
from redis.exceptions import OutOfMemoryError

from vericlust_common.errors import InputError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.messages import Party
from vericlust_common.protocol.records import PoolState
from vericlust_owner.ledger import PartyEntry

OWNER_RULES = "~* +@all -@dangerous +info +acl|setuser +acl|deluser"
_FOLLOW_STREAM = "+xread +xrange +xlen +xreadgroup +xack +xpending +xautoclaim +xgroup|create"


def rules(party: Party) -> list[str]:
    """Each selector in parentheses pairs keys with the only commands allowed on them."""
    login = party.login
    inbound = keyspace.inbound(login, "*")
    everyone = [
        *("reset", "on", f"#{party.password_sha256}", "+ping"),
        f"(%R~{keyspace.OWNER_ALIVE} +get +exists)",
        f"(%W~{keyspace.outbox(login)} +lpush)",
    ]
    if party.runs_tasks:
        return [
            *everyone,
            f"(~{keyspace.queue(login)} ~{keyspace.queue(login, '*')} +brpop)",
            f"(%R~{keyspace.leases(login)} +sismember)",
            f"(%R~{keyspace.LIVE_SCOPES} +smismember)",
            f"(~{inbound} +blpop)",
        ]
    return [
        *everyone,
        f"(~{inbound} +get +blpop +expire +unlink)",
        f"(%W~{keyspace.outbound(login, '*')} +set +expire +unlink)",
        f"(%W~{keyspace.outbox(login)} +lrem)",
        *(f"(~{stream} {_FOLLOW_STREAM})" for stream in _streams(party)),
    ]


def lasting_keys(party: Party) -> dict[str, str]:
    """The type of each key of a party that does not expire."""
    login = party.login
    if party.runs_tasks:
        return {
            keyspace.outbox(login): "list",
            keyspace.queue(login): "list",
            keyspace.leases(login): "set",
        }
    own_stream = {keyspace.events(login): "stream"} if party.role == "submitter" else {}
    return {keyspace.outbox(login): "list", **own_stream}


def synchronize(redis: Redis, entries: Iterable[PartyEntry]) -> None:
    """Raises RedisError, or InputError if the owner may not manage logins."""
    try:
        for entry in entries:
            login = entry.party.login
            if entry.state is PoolState.EJECTED:
                # Turning a user off would leave its open connections working.
                redis.acl_deluser(login)
                redis.unlink(*lasting_keys(entry.party))
            else:
                redis.execute_command("ACL SETUSER", login, *rules(entry.party))  # type: ignore[no-untyped-call]
    except OutOfMemoryError:
        raise
    except ResponseError as error:
        raise InputError(
            "the owner's Redis login must be able to run ACL SETUSER and ACL DELUSER, to let "
            f"pools and clients in; Redis said: {str(error).partition(', with args')[0]}"
        ) from error


def _streams(party: Party) -> list[str]:
    everything = [keyspace.EVENTS] if party.role == "operator" or party.all_events else []
    return everything + ([keyspace.events(party.login)] if party.role == "submitter" else [])
