"""Holds a request to the pools and the limits that its client has."""

from collections.abc import Mapping

from vericlust_common.errors import InputError, UnfinishedError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.records import ANYWHERE, Placement, PoolState
from vericlust_common.protocol.refusals import (
    LimitError,
)
from vericlust_owner.ledger import Ledger

_NAMED_POOLS = 20


def usable_pools(ledger: Ledger, asked: Placement, others: Mapping[str, Placement]) -> list[str]:
    """The pools that `asked` and the `others` all allow, quarantined ones included.

    Raises InputError if `asked` names a pool that does not exist, or if no pool is left.
    `others` has its placements under the words for whose they are.
    """
    parties = ledger.parties()
    pools = [
        entry.party.name
        for entry in parties.values()
        if entry.party.role == "pool" and entry.state is not PoolState.EJECTED
    ]
    if all(each == ANYWHERE for each in (asked, *others.values())):
        return pools
    offered = [pool for pool in pools if all(each.allows(pool) for each in others.values())]
    for name in (*(asked.pools or ()), *asked.avoid_pools):
        if keyspace.login("pool", name) not in parties:
            choice = ", ".join(offered[:_NAMED_POOLS]) or "none"
            raise InputError(f"there is no pool named {name!r}; the choice is {choice}")
    usable = list(filter(asked.allows, offered))
    if not usable:
        everyone = {"the request": asked, **others}.items()
        terms = [f"{who} says {each}" for who, each in everyone if each != ANYWHERE]
        raise InputError(
            f"no pool is left: {', and '.join(terms)}; "
            f"the deployment has {', '.join(pools[:_NAMED_POOLS]) or 'none'}"
        )
    return usable


def require_pool(ledger: Ledger, asked: Placement, others: Mapping[str, Placement]) -> None:
    """Raise as `usable_pools` does, or UnfinishedError if none of those is in service."""
    usable = usable_pools(ledger, asked, others)
    if (active := set(ledger.active_pools())).isdisjoint(usable):
        raise UnfinishedError(
            f"every pool{' that this job may use' * bool(active)} is quarantined or ejected; "
            "see `vericlust pool list`, then readmit or add one"
        )


def of_login(ledger: Ledger, client: str) -> dict[str, Placement]:
    """The client's own placement, as `usable_pools` takes it."""
    return {f"the login {client}": ledger.client_terms(client).placement}


def require_storage(ledger: Ledger, client: str, size: int) -> None:
    """Raises LimitError if so many more bytes would take the client past its limit."""
    limit = ledger.client_terms(client).max_stored
    if limit is not None and (stored := ledger.stored_bytes(client)) + size > limit:
        raise LimitError(
            f"the login {client} may store {limit:,} bytes, has {stored:,} and needs {size:,} "
            "more; remove a dataset, wait for jobs to end, or have an operator prune old ones"
        )
