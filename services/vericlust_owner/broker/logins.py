"""Redis logins. The ledger is the source of truth, and the owner writes them into Redis."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from redis import Redis, ResponseError
from redis.exceptions import OutOfMemoryError

from vericlust_common.errors import InputError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.credentials import OwnerCredential
from vericlust_common.protocol.messages import Party
from vericlust_common.protocol.records import PoolState
from vericlust_owner.ledger import PartyEntry

_OWN_REDIS = "~* +@all -@dangerous +info +client|no-evict"
# No SCAN, script or channel, since those reach beyond a prefix.
_SHARED_REDIS = (
    "resetchannels +@string +@list +@set +@stream +@transaction -@dangerous "
    "+exists +expire +type +unlink +ping +info"
)
_MANAGE_LOGINS = "+acl|setuser +acl|deluser"
_FOLLOW_STREAM = "+xread +xrange +xlen +xreadgroup +xack +xpending +xautoclaim +xgroup|create"


class Login(NamedTuple):
    """A Redis user with its rules, or none if it was ejected, and the users that must be gone."""

    user: str
    rules: list[str]
    revoked: list[str]


def owner_rules(owner: OwnerCredential) -> list[str]:
    prefix, digest = owner.redis.prefix, hashlib.sha256(owner.password.encode()).hexdigest()
    rights = f"~{prefix}* {_SHARED_REDIS}" if prefix else _OWN_REDIS
    return f"reset on #{digest} {rights} {_MANAGE_LOGINS * owner.manages_logins}".split()


def rules(party: Party, prefix: str) -> list[str]:
    """Each selector in parentheses pairs keys with the only commands allowed on them."""
    namespace = prefix + party.login
    inbound = keyspace.inbound(namespace, "*")
    everyone = [
        *("reset", "on", f"#{party.password_sha256}", "+ping"),
        f"(%R~{prefix}{keyspace.OWNER_ALIVE} +get +exists)",
        f"(%W~{keyspace.outbox(namespace)} +lpush)",
    ]
    if party.runs_tasks:
        return [
            *everyone,
            f"(~{keyspace.queue(namespace)} ~{keyspace.queue(namespace, '*')} +brpop)",
            f"(%R~{keyspace.leases(namespace)} +sismember)",
            f"(%R~{prefix}{keyspace.LIVE_SCOPES} +smismember)",
            f"(~{inbound} +blpop)",
        ]
    return [
        *everyone,
        f"(~{inbound} +get +blpop +expire +unlink)",
        f"(%W~{keyspace.outbound(namespace, '*')} +set +expire +unlink)",
        f"(%W~{keyspace.outbox(namespace)} +lrem)",
        *(f"(~{prefix}{stream} {_FOLLOW_STREAM})" for stream in _streams(party)),
    ]


def lasting_keys(party: Party, prefix: str) -> dict[str, str]:
    """The type of each key of a party that does not expire."""
    namespace = prefix + party.login
    if party.runs_tasks:
        return {
            keyspace.outbox(namespace): "list",
            keyspace.queue(namespace): "list",
            keyspace.leases(namespace): "set",
        }
    own_stream = {keyspace.events(namespace): "stream"} if party.role == "submitter" else {}
    return {keyspace.outbox(namespace): "list", **own_stream}


def owners_keys(prefix: str) -> dict[str, str]:
    """The same for the keys of no party, apart from the claim."""
    types = {keyspace.EVENTS: "stream", keyspace.OWNER_WAKE: "list", keyspace.LIVE_SCOPES: "set"}
    return {prefix + key: kind for key, kind in types.items()}


def wanted_logins(owner: OwnerCredential, entries: Iterable[PartyEntry]) -> list[Login]:
    """The owner's login, and then each party's."""
    prefix = owner.redis.prefix
    earlier = [keyspace.user(owner.namespace, each) for each in range(owner.generation)]
    wanted = [Login(owner.user, owner_rules(owner), earlier)]
    for entry in entries:
        party, generation = owner.current(entry.party)
        reissue, namespace = owner.reissued.get(party.login), prefix + party.login
        user, active = keyspace.user(namespace, generation), entry.state is not PoolState.EJECTED
        issued = range(reissue.generation + 1 if reissue else 1)
        users = (keyspace.user(namespace, each) for each in issued)
        revoked = [each for each in users if not (active and each == user)]
        wanted.append(Login(user, rules(party, prefix) if active else [], revoked))
    return wanted


def synchronize(redis: Redis, owner: OwnerCredential, entries: Sequence[PartyEntry]) -> None:
    """Raises RedisError, or InputError if the owner should manage logins and may not."""
    if owner.manages_logins:
        _write(redis, owner, wanted_logins(owner, entries))
    for entry in entries:
        outbox = keyspace.outbox(owner.redis.prefix + entry.party.login)
        if entry.state is PoolState.EJECTED:
            redis.unlink(*lasting_keys(entry.party, owner.redis.prefix))
            if not owner.manages_logins:
                # Its login lasts until the administrator deletes it. It cannot push to a string.
                redis.set(outbox, "ejected")
        elif not owner.manages_logins and redis.type(outbox) == b"string":
            redis.unlink(outbox)


def _write(redis: Redis, owner: OwnerCredential, wanted: Iterable[Login]) -> None:
    try:
        for login in wanted:
            if login.revoked:
                # Turning a user off would leave its open connections working.
                redis.acl_deluser(*login.revoked)
            if login.rules and login.user != owner.user:
                redis.execute_command("ACL SETUSER", login.user, *login.rules)  # type: ignore[no-untyped-call]
    except OutOfMemoryError:
        raise
    except ResponseError as error:
        raise InputError(
            "the owner's Redis login must be able to run ACL SETUSER and ACL DELUSER, to let "
            f"pools and clients in; Redis said: {str(error).partition(', with args')[0]}. If an "
            "administrator applies `vericlust acl`, set manages_logins = false in owner.toml"
        ) from error


def _streams(party: Party) -> list[str]:
    sees_all = party.role in ("operator", "viewer") or party.all_events
    everything = [keyspace.EVENTS] if sees_all else []
    return everything + ([keyspace.events(party.login)] if party.role == "submitter" else [])
