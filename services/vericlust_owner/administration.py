"""Answers what only an operator may ask: changes to pools and logins, and pruning."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from vericlust_common.errors import InputError, UnfinishedError
from vericlust_common.protocol import keyspace
from vericlust_common.protocol.messages import (
    Changed,
    Enroll,
    ListPools,
    Party,
    Pools,
    Prune,
    SetState,
)
from vericlust_common.protocol.records import JobState, PoolState
from vericlust_owner.dispatcher import Dispatcher
from vericlust_owner.ledger import DiskFullError
from vericlust_owner.lifecycle import Lifecycle, party_event
from vericlust_owner.loop import Loop
from vericlust_owner.replies import Caller
from vericlust_owner.store import Store

# A request dated further than this from the owner's clock is refused, and a nearer one is
# remembered, so no request can be replayed.
REQUEST_SECONDS = 600
MAX_PARTIES = 1000


@dataclass(frozen=True, kw_only=True)
class Administration:
    lifecycle: Lifecycle
    loop: Loop
    dispatcher: Dispatcher
    store: Store
    max_queued: int
    on_parties_changed: Callable[[], None]

    def require_place(self) -> None:
        """Raises UnfinishedError when a new job could only wait."""
        ledger = self.lifecycle.ledger
        if not ledger.active_pools():
            raise UnfinishedError(
                "every pool is quarantined or ejected; "
                "see `vericlust pool list`, then readmit or add one"
            )
        if not self.store.state.has_room(0):
            raise DiskFullError("the owner's disk is full; free space, or run `vericlust prune`")
        if ledger.holds_at_least(self.max_queued, JobState.QUEUED):
            raise UnfinishedError(f"{self.max_queued:,} jobs are queued (the setting max_queued)")

    def reply_to(
        self, caller: Caller, body: ListPools | Enroll | SetState | Prune
    ) -> Pools | Changed:
        if not caller.is_operator:
            raise InputError("this login can only submit and follow its own jobs")
        if isinstance(body, ListPools):
            return Pools(pools=self.dispatcher.pools(), verifiers=self.dispatcher.verifiers())
        ledger = self.lifecycle.ledger
        count = ledger.recall_request(caller.request)
        if count is None:
            match body:
                case Enroll():
                    count = self._enroll(body.party)
                case SetState():
                    count = self._set_state(body, caller.name)
                case Prune():
                    count = self._prune(body.older_than)
            ledger.remember_request(caller.request, count, 2 * REQUEST_SECONDS)
        return Changed(count=count)

    def _enroll(self, party: Party) -> int:
        parties = self.lifecycle.ledger.parties()
        login = keyspace.login(party.role, party.name)
        group = login.partition(":")[0]
        if party.role not in ("pool", "submitter") or (party.role == "pool") == bool(
            party.seal_key
        ):
            raise InputError("only a pool, or a submitter with a seal key, can be added")
        if login in parties and parties[login].state is not PoolState.EJECTED:
            raise InputError(f"there already is a {group} named {party.name!r}")
        if sum(entry.state is not PoolState.EJECTED for entry in parties.values()) >= MAX_PARTIES:
            raise InputError(f"a deployment can have at most {MAX_PARTIES:,} logins")
        self.lifecycle.ledger.put_party(party)
        self.lifecycle.record(party_event(login, "added"))
        self.on_parties_changed()
        return 1

    def _set_state(self, change: SetState, operator: str) -> int:
        entry = self.lifecycle.ledger.parties().get(change.login)
        group, _, name = change.login[:100].partition(":")
        if entry is None or entry.party.role not in ("pool", "submitter"):
            raise InputError(f"there is no {group} named {name!r} that can be changed")
        if entry.state is change.state:
            return 0
        if entry.state is PoolState.EJECTED:
            raise InputError(f"{name!r} was ejected and its login is gone; add it again")
        if entry.party.role == "submitter" and change.state is not PoolState.EJECTED:
            raise InputError("a client can be removed, but not quarantined")
        self.dispatcher.set_state(change.login, change.state, f"by {operator}")
        self.on_parties_changed()
        return 1

    def _prune(self, older_than: float) -> int:
        ledger, ended_before, count = self.lifecycle.ledger, time.time() - older_than, 0
        while jobs := self.store.state.using_reserve(lambda: ledger.prune_batch(ended_before)):
            count += len(jobs)
            for job in jobs:
                self.store.keep_only_soon(job)
        return count
