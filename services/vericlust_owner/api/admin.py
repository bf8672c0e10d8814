"""What only an operator may ask: changes to pools and logins, and pruning."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from vericlust_common.errors import InputError
from vericlust_common.protocol.client_messages import (
    Changed,
    Enroll,
    ListPools,
    Pools,
    Prune,
    Reply,
    SetState,
)
from vericlust_common.protocol.events import Action, Event
from vericlust_common.protocol.messages import Party
from vericlust_common.protocol.records import PoolState, PoolStatus
from vericlust_owner.api.requests import REQUEST_SECONDS, Caller, RequestHandler, Route
from vericlust_owner.execution import TaskExecutor
from vericlust_owner.files import JobFiles
from vericlust_owner.ledger import Ledger
from vericlust_owner.scheduling.stimuli import PoolChanged
from vericlust_owner.state import StateFolder

MAX_PARTIES = 1000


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
        routes: dict[type, Route] = {
            ListPools: self._list_pools,
            Enroll: self._enroll,
            SetState: self._set_state,
            Prune: self._prune,
        }
        return {request: self.for_operator(route) for request, route in routes.items()}

    def for_operator(self, route: Route) -> Route:
        """Refuse anyone else, and answer a repeated change from memory."""

        def guarded(caller: Caller, body: Any) -> Reply | None:
            if not caller.is_operator:
                raise InputError("this login can only submit and follow its own jobs")
            if (count := self.ledger.recall_request(caller.request)) is not None:
                return Changed(count=count)
            return route(caller, body)

        return guarded

    def pools(self) -> list[PoolStatus]:
        return [
            PoolStatus(
                pool=entry.party.name,
                state=entry.state,
                reason=entry.reason,
                accepted=entry.accepted,
                rejected=entry.rejected,
                lost=entry.lost,
                **self.executor.scheduler.pool_load(entry.party.name)._asdict(),
            )
            for entry in self.ledger.parties().values()
            if entry.party.role == "pool"
        ]

    def change_state(self, party: Party, state: PoolState, reason: str) -> None:
        self.ledger.set_party_state(party.login, state, reason)
        self._announce(party, "readmitted" if state is PoolState.ACTIVE else state, state, reason)

    def _list_pools(self, caller: Caller, _: ListPools) -> Pools:
        return Pools(pools=self.pools(), verifiers=self.executor.scheduler.verifier_load().workers)

    def _enroll(self, caller: Caller, enroll: Enroll) -> Changed:
        party, parties = enroll.party, self.ledger.parties()
        is_pool = party.role == "pool"
        if party.role not in ("pool", "submitter") or is_pool == bool(party.seal_key):
            raise InputError("only a pool, or a submitter with a seal key, can be added")
        if party.login not in parties:
            self.require_free_names(party)
        elif parties[party.login].state is not PoolState.EJECTED:
            raise InputError(
                f"there already is a {'pool' if is_pool else 'client'} named {party.name!r}"
            )
        if sum(entry.state is not PoolState.EJECTED for entry in parties.values()) >= MAX_PARTIES:
            raise InputError(f"a deployment can have at most {MAX_PARTIES:,} logins")
        self.ledger.put_party(party)
        self._announce(party, "added", PoolState.ACTIVE)
        return self._changed(caller, 1)

    def _set_state(self, caller: Caller, change: SetState) -> Changed:
        entry = self.ledger.parties().get(change.login)
        group, _, name = change.login[:100].partition(":")
        if entry is None or entry.party.role not in ("pool", "submitter"):
            raise InputError(f"there is no {group} named {name!r} that can be changed")
        if entry.state is change.state:
            return self._changed(caller, 0)
        if entry.state is PoolState.EJECTED:
            raise InputError(f"{name!r} was ejected and its login is gone; add it again")
        if entry.party.role == "submitter" and change.state is not PoolState.EJECTED:
            raise InputError("a client can be removed, but not quarantined")
        self.change_state(entry.party, change.state, f"by {caller.name}")
        return self._changed(caller, 1)

    def _announce(self, party: Party, what: str, state: PoolState, reason: str = "") -> None:
        record = self.executor.recorder.record
        if party.role == "pool":
            record(Event(action=Action.of("pool", what), pool=party.name, detail=reason))
            self.executor.handle(PoolChanged(party.name, state))
        else:
            record(Event(action=Action.of("client", what), detail=party.name))
        self.on_parties_changed()

    def _prune(self, caller: Caller, prune: Prune) -> Changed | None:
        return self._prune_batch(caller, time.time() - prune.older_than, 0)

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
        return self._changed(caller, count)

    def _changed(self, caller: Caller, count: int) -> Changed:
        self.ledger.remember_request(caller.request, count, 2 * REQUEST_SECONDS)
        return Changed(count=count)
