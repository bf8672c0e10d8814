"""Answers requests for status and events, and holds them open until there is something new."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from vericlust_common.protocol.client_messages import EVENTS_A_PAGE, JobUpdate, WatchJob
from vericlust_common.protocol.events import Event
from vericlust_common.protocol.records import Waiting
from vericlust_owner.api.jobs import find_job
from vericlust_owner.api.requests import Caller, RequestHandler, Route
from vericlust_owner.ledger import Ledger


class _Watcher(NamedTuple):
    caller: Caller
    watch: WatchJob
    until: float


class WatchApi:
    """Long polling on one job's events, or on all that the caller may see."""

    def __init__(
        self,
        requests: RequestHandler,
        ledger: Ledger,
        why_waiting: Callable[[str], Waiting | None],
    ) -> None:
        self._why_waiting = why_waiting
        self._requests = requests
        self._ledger = ledger
        self._watchers: dict[str, list[_Watcher]] = {}

    def routes(self) -> dict[type, Route]:
        return {WatchJob: self._watch}

    def on_event(self, event: Event) -> None:
        if self._watchers:
            about_state = event.action.subject == "job"
            for job in {"", event.job}:
                self._release(job, lambda each: about_state or event.number > each.watch.after)

    def release_overdue(self) -> None:
        """Tell those who have waited long enough that nothing has happened."""
        for job in list(self._watchers):
            self._release(job, lambda each: each.until <= time.monotonic())

    def _watch(
        self, caller: Caller, watch: WatchJob, until: float | None = None
    ) -> JobUpdate | None:
        update = self._update(caller, watch)
        # A submitter who watches all its jobs is also woken by others' events, and waits on.
        waited = until is not None and (bool(watch.job) or until <= time.monotonic())
        if (
            update.events
            or not watch.wait
            or waited
            or (update.status and update.status.state.final)
        ):
            return update
        watcher = _Watcher(caller, watch, until or time.monotonic() + watch.wait)
        self._watchers.setdefault(watch.job, []).append(watcher)
        return None

    def _update(self, caller: Caller, watch: WatchJob) -> JobUpdate:
        ledger, job = self._ledger, watch.job
        status = ledger.status(find_job(ledger, caller, job)) if job else None
        if status and (waiting := self._why_waiting(job)):
            status = replace(status, waiting=waiting)
        client = None if caller.sees_all or caller.party.all_events else caller.name
        return JobUpdate(
            status=status,
            events=ledger.events(watch.after, EVENTS_A_PAGE, job, client),
            latest=0 if job else ledger.latest_event(client),
        )

    def _release(self, job: str, is_due: Callable[[_Watcher], bool]) -> None:
        for watcher in self._watchers.pop(job, []):
            if is_due(watcher):
                # Later, when the change that made the event is complete.
                self._requests.respond_later(watcher.caller, partial(self._watch, *watcher))
            else:
                self._watchers.setdefault(job, []).append(watcher)
