"""Answers clients' requests about jobs, on the loop's thread."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from msgspec.structs import replace
from redis import RedisError

from vericlust_common import logs
from vericlust_common.errors import InputError, UnfinishedError, VericlustError
from vericlust_common.protocol.messages import (
    EVENTS_A_PAGE,
    Cancel,
    Fetch,
    Jobs,
    JobUpdate,
    ListJobs,
    OwnerState,
    Pending,
    Refusal,
    Reply,
    Request,
    Submit,
    WatchJob,
)
from vericlust_common.protocol.records import Event, JobState, JobStatus
from vericlust_common.shipping import TransitError, refuse_if_too_large
from vericlust_owner import transfers
from vericlust_owner.administration import REQUEST_SECONDS, Administration
from vericlust_owner.dispatcher import Dispatcher
from vericlust_owner.ledger import Inputs, JobEntry, Submission
from vericlust_owner.lifecycle import Lifecycle
from vericlust_owner.loop import Loop
from vericlust_owner.replies import Caller
from vericlust_owner.store import Store

T = TypeVar("T")
_JOBS_A_PAGE = 50


class _Parked(NamedTuple):
    caller: Caller
    follow: WatchJob
    until: float


class Desk:
    def __init__(
        self,
        lifecycle: Lifecycle,
        loop: Loop,
        dispatcher: Dispatcher,
        store: Store,
        administration: Administration,
    ) -> None:
        self._lifecycle = lifecycle
        self._ledger = lifecycle.ledger
        self._loop = loop
        self._dispatcher = dispatcher
        self._store = store
        self._administration = administration
        self._threads = ThreadPoolExecutor(8, "transfer")
        self._in_transfer: set[str] = set()
        self._parked: dict[str, list[_Parked]] = {}

    def handle(self, caller: Caller, request: Request, owner: OwnerState) -> None:
        if caller.request in self._in_transfer:
            self._loop.after_commit(caller.reply, Pending())
        else:
            self._respond(caller, partial(self._reply_to, caller, request, owner))

    def on_event(self, event: Event) -> None:
        about_state = event.action.startswith("job.")
        for job in {"", event.job}:
            self._release(job, lambda parked: about_state or event.number > parked.follow.after)

    def release_overdue(self) -> None:
        """Tell followers who have waited long enough that nothing happened."""
        for job in list(self._parked):
            self._release(job, lambda parked: parked.until <= time.monotonic())

    def _release(self, job: str, is_due: Callable[[_Parked], bool]) -> None:
        for parked in self._parked.pop(job, []):
            if is_due(parked):
                # Later, when the change that made the event is complete.
                news = partial(self._news, parked.caller, parked.follow)
                self._loop.call(self._respond, parked.caller, news)
            else:
                self._parked.setdefault(job, []).append(parked)

    def _respond(self, caller: Caller, make_reply: Callable[[], Reply | None]) -> None:
        try:
            reply = make_reply()
        except VericlustError as error:
            reply = _refusal(error)
        if reply is not None:
            self._loop.after_commit(caller.reply, reply)

    def _reply_to(self, caller: Caller, request: Request, owner: OwnerState) -> Reply | None:
        """None means that the reply will come later."""
        if abs(skew := time.time() - request.sent) > REQUEST_SECONDS:
            raise UnfinishedError(
                f"the request is dated {abs(skew):.0f} s from the owner's clock; check both clocks"
            )
        match body := request.body:
            case Submit():
                refuse_if_too_large(body.size, owner)
                return self._submit(caller, body)
            case WatchJob():
                return self._follow(caller, body)
            case Fetch():
                self._fetch(caller, self._find(caller, body.job))
                return None
            case Cancel():
                if not self._find(caller, body.job).state.final:
                    reason = f"cancelled by {caller.name}"
                    self._dispatcher.stop_job(body.job, JobState.CANCELLED, reason)
                return JobUpdate(status=self._ledger.status(self._find(caller, body.job)))
            case ListJobs():
                client = None if caller.is_operator else caller.name
                page = self._ledger.page(client, body.state, body.before, _JOBS_A_PAGE)
                return Jobs(jobs=[_brief(self._ledger.status(entry)) for entry in page])
            case _:
                return self._administration.reply_to(caller, body)

    def _find(self, caller: Caller, job: str) -> JobEntry:
        entry = self._ledger.job(job)
        if entry is None or not (caller.is_operator or entry.submission.client == caller.name):
            raise InputError(f"there is no job {job[:80]!r}")
        return entry

    def _follow(self, caller: Caller, follow: WatchJob) -> JobUpdate | None:
        news = self._news(caller, follow)
        if news.events or not follow.wait or (news.status and news.status.state.final):
            return news
        parked = _Parked(caller, follow, until=time.monotonic() + follow.wait)
        self._parked.setdefault(follow.job, []).append(parked)
        return None

    def _news(self, caller: Caller, follow: WatchJob) -> JobUpdate:
        if not follow.job and not caller.is_operator:
            raise InputError("this login can follow only its own jobs; name one")
        status = self._ledger.status(self._find(caller, follow.job)) if follow.job else None
        events = self._ledger.events(follow.after, EVENTS_A_PAGE, follow.job)
        return JobUpdate(status=status, events=events)

    def _submit(self, caller: Caller, submit: Submit) -> JobUpdate | None:
        if news := self._already_submitted(caller, submit):
            with suppress(RedisError):
                caller.uploads().discard(submit.request, submit.attachment)
            return news
        self._administration.require_place()
        folder = self._store.folder(caller.request)
        take_in = partial(transfers.take_in, caller, submit, folder)
        self._transfer(caller, take_in, partial(self._enter, caller, submit))
        return None

    def _already_submitted(self, caller: Caller, submit: Submit) -> JobUpdate | None:
        entry = self._ledger.job(caller.request) or self._ledger.job_by_key(
            caller.name, submit.options.idempotency_key
        )
        if entry is None:
            return None
        earlier = entry.submission
        if (earlier.client, earlier.request.sha256) != (caller.name, submit.request.sha256):
            raise InputError("this idempotency key was used before, with other data or parameters")
        return JobUpdate(status=self._ledger.status(entry))

    def _enter(self, caller: Caller, submit: Submit, taken: tuple[Submission, Inputs]) -> JobUpdate:
        submission, inputs = taken
        # Two requests with one idempotency key can be in transfer at the same time.
        if self._ledger.job_by_key(caller.name, submit.options.idempotency_key):
            self._store.folder(submission.job).keep_only()
        else:
            self._lifecycle.submit(submission, inputs)
            if not self._dispatcher.candidates(submission.kind):
                detail = f"no pool has a worker for {submission.kind} yet"
                self._lifecycle.record(
                    Event(action="job.waiting", job=submission.job, detail=detail)
                )
        news = self._already_submitted(caller, submit)
        assert news
        return news

    def _fetch(self, caller: Caller, entry: JobEntry) -> None:
        job, ending = entry.submission.job, entry.ending
        if ending.bad_input:
            raise InputError(ending.reason)
        if ending.receipt is None:
            reason = ending.reason and f": {ending.reason}"
            raise UnfinishedError(f"job {job} has no result; it is {entry.state}{reason}")
        hand_out = partial(transfers.hand_out, caller, entry, self._store.folder(job))
        self._transfer(caller, hand_out, lambda delivery: delivery)

    def _transfer(self, caller: Caller, work: Callable[[], T], then: Callable[[T], Reply]) -> None:
        """Do `work` on another thread, and `then` back on the loop's."""

        def finish(make_reply: Callable[[], Reply]) -> None:
            self._in_transfer.remove(caller.request)
            self._respond(caller, make_reply)

        def run() -> None:
            try:
                self._loop.call(finish, partial(then, work()))
            except Exception as error:
                if not isinstance(error, VericlustError | RedisError):
                    logs.exception("request.crashed", client=caller.name)
                self._loop.call(finish, partial(_refusal, error))

        self._in_transfer.add(caller.request)
        self._threads.submit(run)


def _refusal(error: Exception) -> Refusal:
    if isinstance(error, TransitError | RedisError):
        return Refusal(cause="resend", message=str(error))
    message = str(error)[:10_000]
    return Refusal(
        cause="input" if isinstance(error, InputError) else "unfinished", message=message
    )


def _brief(status: JobStatus) -> JobStatus:
    """Cut the reasons and all but the last attempts, so that a page fits in one message."""
    attempts = [replace(each, reason=each.reason[:200]) for each in status.attempts[-10:]]
    return replace(status, reason=status.reason[:200], attempts=attempts)
