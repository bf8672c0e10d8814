"""Add, change and remove a deployment's pools and clients, and ask what they have used."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, TypedDict, Unpack

from msgspec.structs import asdict, replace

from vericlust.client.connection import Connection
from vericlust.jobs import checked
from vericlust_common.errors import InputError
from vericlust_common.protocol import client_messages as wire
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.records import (
    ClientStatus,
    ClientTerms,
    PoolState,
    PoolStatus,
    PoolTerms,
    Usage,
)

_END_OF_TIME = 1e10


class Terms(TypedDict, total=False):
    """Some of the fields of `ClientTerms`."""

    pools: Iterable[str] | None
    avoid_pools: Iterable[str]
    max_running: int | None
    max_queued: int | None
    max_stored: int | None


class PartyClient:
    """The part of `Client` that is about pools and logins. Only an operator can change them."""

    _connection: Connection

    def pools(self) -> list[PoolStatus]:
        return self.fleet().pools

    def verifiers(self) -> list[str]:
        return self.fleet().verifiers

    def fleet(self) -> wire.Pools:
        """The pools, and the verifiers with their versions."""
        return self._connection.ask(wire.ListPools(), wire.Pools)

    def add_pool(self, name: str, path: Path, *, price: float | None = None) -> None:
        """Write the credential file that the pool's workers need. `price` is for a slot-hour."""
        self._enroll("pool", name, path, _checked_terms(PoolTerms, {"price": price}))

    def set_pool_price(self, name: str, price: float | None) -> None:
        """Price the pool's work from now on, and any that it did without a price."""
        self._set_terms("pool", name, _checked_terms(PoolTerms, {"price": price}))

    def set_pool_state(self, name: str, state: PoolState) -> None:
        change = wire.SetState(login=keyspace.login("pool", name), state=state)
        self._connection.ask(change, wire.Changed)

    def clients(self) -> list[ClientStatus]:
        """This login or, for an operator, every client, with its terms and its load."""
        found: list[ClientStatus] = []
        while page := self._connection.ask(
            wire.ListClients(after=found[-1].client if found else ""), wire.Clients
        ).clients:
            found += page
        return found

    def add_submitter(
        self, name: str, path: Path, *, all_events: bool = False, **terms: Unpack[Terms]
    ) -> None:
        """Write a credential file that can submit jobs and follow its own, or all events."""
        self._enroll("submitter", name, path, _checked_terms(ClientTerms, {**terms}), all_events)

    def add_viewer(self, name: str, path: Path) -> None:
        """Write a credential file that sees all jobs and pools, but changes and fetches nothing."""
        self._enroll("viewer", name, path, {})

    def add_gateway(self, path: Path) -> None:
        """Write the gateway's credential file, for a deployment that was made without one."""
        self._enroll("gateway", keyspace.GATEWAY, path, {})

    def set_terms(self, name: str, **terms: Unpack[Terms]) -> None:
        """Change these of a client's terms, and leave the others. None lifts a limit."""
        self._set_terms("submitter", name, _checked_terms(ClientTerms, {**terms}))

    def remove_submitter(self, name: str) -> None:
        change = wire.SetState(login=keyspace.login("submitter", name), state=PoolState.EJECTED)
        self._connection.ask(change, wire.Changed)

    def usage(
        self, since: datetime | float | None = None, until: datetime | float | None = None
    ) -> list[Usage]:
        """The work for this login or, for an operator, for every client, by pool and client.

        Numbers are Unix seconds. Every quarter of an hour that the period touches counts whole.
        """
        first, last = _unix_seconds(since, 0), _unix_seconds(until, _END_OF_TIME)
        if not first < last:
            raise InputError("the period must begin before it ends")
        found: list[Usage] = []
        asked = wire.ListUsage(since=first, until=last)
        while page := self._connection.ask(asked, wire.UsagePage).usage:
            found += page
            asked = replace(asked, after=(page[-1].pool, page[-1].client))
        return found

    def _set_terms(self, role: keyspace.Role, name: str, terms: dict[str, Any]) -> None:
        change = wire.SetTerms(login=keyspace.login(role, name), terms=terms)
        self._connection.ask(change, wire.Changed)

    def _enroll(
        self,
        role: keyspace.Role,
        name: str,
        path: Path,
        terms: dict[str, Any],
        all_events: bool = False,
    ) -> None:
        # The secrets are made here, so the owner never holds the new party's signing key.
        credential = self._connection.credential.issue_to(role, name)
        credential.save(path)
        try:
            party = replace(credential.party(), all_events=all_events)
            self._connection.ask(wire.Enroll(party=party, terms=terms), wire.Changed)
        except BaseException:
            path.unlink()
            raise


def _checked_terms(kind: type[ClientTerms | PoolTerms], given: dict[str, Any]) -> dict[str, Any]:
    whole = asdict(checked(given, kind, "terms"))
    return {name: whole[name] for name in given}


def _unix_seconds(time: datetime | float | None, default: float) -> float:
    if time is None:
        return default
    seconds = time.timestamp() if isinstance(time, datetime) else float(time)
    return min(max(seconds, 0), _END_OF_TIME)
