"""Requests about pools, logins and their usage, and pruning. Only an operator changes these."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import asdict

from vericlust_common.errors import InputError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.client_messages import (
    Changed,
    Clients,
    Enroll,
    ListClients,
    ListPools,
    ListUsage,
    Pools,
    Prune,
    SetState,
    SetTerms,
    UsagePage,
)
from vericlust_common.protocol.events import Action, Event
from vericlust_common.protocol.messages import Party
from vericlust_common.protocol.records import (
    ClientStatus,
    ClientTerms,
    PoolState,
    PoolStatus,
    PoolTerms,
)
from vericlust_common.protocol.refusals import (
    ConflictError,
    ForbiddenError,
    NotFoundError,
)
from vericlust_owner.api.requests import Caller, RequestHandler, Route, fitting, once, remember
from vericlust_owner.api.terms import usable_pools
from vericlust_owner.execution import TaskExecutor
from vericlust_owner.files import JobFiles
from vericlust_owner.ledger import Ledger
from vericlust_owner.scheduling.stimuli import ClientChanged, PoolChanged
from vericlust_owner.state import StateFolder

MAX_PARTIES = 1000
_USAGE_A_PAGE = 2000


@dataclass(kw_only=True)
class AdminApi:
    """Answers an operator's requests. Each change is made once, however often it is sent."""

    requests: RequestHandler
    ledger: Ledger
    state: StateFolder
    files: JobFiles
    executor: TaskExecutor
    require_free_names: Callable[[Party], None]
    on_parties_changed: Callable[[], None]

    def routes(self) -> dict[type, Route]:
        return {
            ListPools: self._list_pools,
            ListClients: self._list_clients,
            ListUsage: self._list_usage,
            Enroll: once(self.ledger, self._enroll),
            SetState: once(self.ledger, self._set_state),
            SetTerms: once(self.ledger, self._set_terms),
            Prune: once(self.ledger, self._prune),
        }

    def pools(self) -> list[PoolStatus]:
        wanted = self.executor.scheduler.slots_wanted()
        return [
            PoolStatus(
                pool=entry.party.name,
                state=entry.state,
                reason=entry.reason,
                accepted=entry.accepted,
                rejected=entry.rejected,
                lost=entry.lost,
                slots_wanted=wanted.get(entry.party.name, 0),
                price=self.ledger.pool_terms(entry.party.name).price,
                **self.executor.scheduler.pool_load(entry.party.name)._asdict(),
            )
            for entry in self.ledger.parties().values()
            if entry.party.role == "pool"
        ]

    def change_state(self, party: Party, state: PoolState, reason: str) -> None:
        self.ledger.set_party_state(party.login, state, reason)
        self._announce(party, "readmitted" if state is PoolState.ACTIVE else state, state, reason)

    def _list_pools(self, caller: Caller, _: ListPools) -> Pools:
        verifiers = self.executor.scheduler.verifier_load()
        return Pools(
            pools=self.pools(),
            verifiers=verifiers.workers,
            verifier_versions=verifiers.versions,
            verifiers_too_old=verifiers.too_old,
        )

    def _list_clients(self, caller: Caller, listing: ListClients) -> Clients:
        names = sorted(
            entry.party.name
            for entry in self.ledger.parties().values()
            if entry.party.is_client and entry.state is not PoolState.EJECTED
        )
        seen = (name for name in names if caller.sees_all or name == caller.name)
        return Clients(clients=fitting(self._client(each) for each in seen if each > listing.after))

    def _client(self, name: str) -> ClientStatus:
        running, queued = self.executor.scheduler.client_load(name)
        terms, stored = self.ledger.client_terms(name), self.ledger.stored_bytes(name)
        role = self.ledger.parties()[keyspace.login("submitter", name)].party.role
        return ClientStatus(
            client=name, role=role, terms=terms, running=running, queued=queued, stored=stored
        )

    def _list_usage(self, caller: Caller, asked: ListUsage) -> UsagePage:
        client = None if caller.sees_all else caller.name
        page = self.ledger.usage_page(asked.since, asked.until, client, asked.after, _USAGE_A_PAGE)
        return UsagePage(usage=page)

    def _enroll(self, caller: Caller, enroll: Enroll) -> Changed:
        party, parties = enroll.party, self.ledger.parties()
        is_pool = party.role == "pool"
        if party.role in ("operator", "verifier") or is_pool == bool(party.seal_key):
            raise InputError(
                "only a pool, or a submitter, viewer or gateway with a seal key, can be added"
            )
        if caller.token and not is_pool:  # The new login would outlive the token's revocation.
            raise ForbiddenError("a token can add a pool, but no other login")
        if party.login not in parties:
            self.require_free_names(party)
        elif parties[party.login].state is not PoolState.EJECTED:
            raise ConflictError(_already_there(party))
        if sum(entry.state is not PoolState.EJECTED for entry in parties.values()) >= MAX_PARTIES:
            raise InputError(f"a deployment can have at most {MAX_PARTIES:,} logins")
        if party.role != "gateway":
            self._put_terms(party, PoolTerms() if is_pool else ClientTerms(), enroll.terms)
        self.ledger.put_party(party)
        self._announce(party, "added", PoolState.ACTIVE)
        return Changed(count=1)

    def _set_state(self, caller: Caller, change: SetState) -> Changed:
        entry = self.ledger.parties().get(change.login)
        group, _, name = change.login[:100].partition(":")
        if entry is None or entry.party.role not in ("pool", "submitter", "viewer"):
            raise NotFoundError(f"there is no {group} named {name!r} that can be changed")
        if entry.state is change.state:
            return Changed(count=0)
        if entry.state is PoolState.EJECTED:
            raise ConflictError(f"{name!r} was ejected and its login is gone; add it again")
        if entry.party.is_client and change.state is not PoolState.EJECTED:
            raise InputError("a client can be removed, but not quarantined")
        self.change_state(entry.party, change.state, f"by {caller.name}")
        return Changed(count=1)

    def _set_terms(self, caller: Caller, change: SetTerms) -> Changed:
        entry = self.ledger.parties().get(change.login)
        has_terms = entry and (entry.party.is_client or entry.party.role == "pool")
        if not (entry and has_terms) or entry.state is PoolState.EJECTED:
            group, _, name = change.login[:100].partition(":")
            raise NotFoundError(f"there is no {group} named {name!r}")
        party = entry.party
        read = self.ledger.pool_terms if party.role == "pool" else self.ledger.client_terms
        self._put_terms(party, read(party.name), change.terms)
        return Changed(count=1)

    def _put_terms(self, party: Party, old: PoolTerms | ClientTerms, new: dict[str, Any]) -> None:
        """Raises InputError, and then changes nothing."""
        try:
            terms = msgspec.convert(asdict(old) | new, type(old))
        except msgspec.ValidationError as error:
            raise InputError(f"bad terms for {party.name}: {error}") from error
        if isinstance(terms, ClientTerms) and new.keys() & {"pools", "avoid_pools"}:
            usable_pools(self.ledger, terms.placement, {})
        self.ledger.put_terms(party.login, terms)
        if isinstance(terms, ClientTerms):
            self.executor.handle(ClientChanged(party.name, terms))

    def _announce(self, party: Party, what: str, state: PoolState, reason: str = "") -> None:
        record = self.executor.recorder.record
        if party.role == "pool":
            record(Event(action=Action.of("pool", what), pool=party.name, detail=reason))
            self.executor.handle(PoolChanged(party.name, state))
        elif party.is_client:
            record(Event(action=Action.of("client", what), detail=party.name))
        self.on_parties_changed()

    def _prune(self, caller: Caller, prune: Prune) -> None:
        ended_before = time.time() - prune.older_than
        self.requests.respond(caller, partial(self._prune_batch, caller, ended_before, 0))

    def _prune_batch(self, caller: Caller, ended_before: float, count: int) -> Changed | None:
        self.ledger.commit()  # A batch that finds the disk full must roll back only itself.
        jobs = self.state.using_reserve(partial(self.ledger.prune_batch, ended_before))
        for job in jobs:
            self.files.tidy(job)
        if jobs:
            rest = partial(self._prune_batch, caller, ended_before, count + len(jobs))
            self.requests.respond_later(caller, rest)
            return None
        self.state.using_reserve(self.ledger.scrub)
        return remember(self.ledger, caller, Changed(count=count))


def _already_there(party: Party) -> str:
    if party.role == "gateway":
        return "the gateway has a login already; `vericlust rotate DIR --gateway` replaces it"
    return f"there already is a {'pool' if party.role == 'pool' else 'client'} named {party.name!r}"
