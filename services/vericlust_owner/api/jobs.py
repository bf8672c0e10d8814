"""Submitting, fetching, cancelling and listing jobs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from vericlust_common.errors import InputError, UnfinishedError
from vericlust_common.protocol.messages import (
    Cancel,
    Fetch,
    FetchedResult,
    Jobs,
    JobUpdate,
    ListJobs,
    Submit,
)
from vericlust_common.protocol.payloads import WirePayload
from vericlust_common.protocol.records import JobState, JobStatus
from vericlust_owner.api.requests import Caller, RequestHandler, Route
from vericlust_owner.execution import TaskExecutor, admit
from vericlust_owner.files import JobFiles
from vericlust_owner.ledger import Inputs, JobEntry, Ledger, Submission
from vericlust_owner.scheduling.stimuli import JobStopped

_JOBS_A_PAGE = 50


@dataclass(kw_only=True)
class JobApi:
    """Answers requests about jobs. A submitter sees only its own."""

    requests: RequestHandler
    ledger: Ledger
    files: JobFiles
    executor: TaskExecutor
    require_room: Callable[[int], None]
    """Raises unless Redis and the disk could take so many more bytes."""
    max_queued: int

    def routes(self) -> dict[type, Route]:
        return {
            Submit: self._submit,
            Fetch: self._fetch,
            Cancel: self._cancel,
            ListJobs: self._list,
        }

    def _submit(self, caller: Caller, submit: Submit) -> JobUpdate | None:
        if update := self._already_submitted(caller, submit):
            caller.uploads().delete(submit.large_refs)
            return update
        if not self.ledger.active_pools():
            raise UnfinishedError(
                "every pool is quarantined or ejected; "
                "see `vericlust pool list`, then readmit or add one"
            )
        if self.executor.scheduler.waiting_jobs >= self.max_queued:
            raise UnfinishedError(f"{self.max_queued:,} jobs are queued (the setting max_queued)")
        self.require_room(submit.size)
        take_in, enter = (
            partial(self._take_in, caller, submit),
            partial(self._enter, caller, submit),
        )
        self.requests.respond_after(caller, take_in, enter, slow=bool(submit.large_refs))
        return None

    def _already_submitted(self, caller: Caller, submit: Submit) -> JobUpdate | None:
        entry = self.ledger.job(caller.request) or self.ledger.job_by_key(
            caller.name, submit.options.idempotency_key
        )
        if entry is None:
            return None
        earlier = entry.submission
        if (earlier.client, earlier.request.sha256) != (caller.name, submit.request.sha256):
            raise InputError("this idempotency key was used before, with other data or parameters")
        return JobUpdate(status=self.ledger.status(entry))

    def _take_in(self, caller: Caller, submit: Submit) -> tuple[Submission, Inputs]:
        """Move the arrays from Redis to the disk and validate them, or leave nothing of them."""
        uploads, store = caller.uploads(), self.files.of_job(caller.request)
        uploaded = submit.large_refs
        try:
            try:
                for ref in uploaded:
                    store.put(uploads.get(ref))
            finally:
                uploads.delete(uploaded)
            request = store.load(submit.request)
            attachment = submit.attachment and store.save(store.load(submit.attachment))
            return admit(caller.request, caller.name, request, submit.options, store, attachment)
        except Exception:
            store.keep_only()
            raise

    def _enter(self, caller: Caller, submit: Submit, taken: tuple[Submission, Inputs]) -> JobUpdate:
        submission, inputs = taken
        # Two requests with one idempotency key can be in transfer at the same time.
        if self.ledger.job_by_key(caller.name, submit.options.idempotency_key):
            self.files.tidy(submission.job)
        else:
            self.executor.submit(submission, inputs)
        update = self._already_submitted(caller, submit)
        assert update
        return update

    def _fetch(self, caller: Caller, fetch: Fetch) -> None:
        entry = find_job(self.ledger, caller, fetch.job)
        ending, receipt = entry.ending, entry.ending.receipt
        if ending.bad_input:
            raise InputError(*ending.parts or [ending.reason])
        if receipt is None:
            reason = ending.reason and f": {ending.reason}"
            raise UnfinishedError(f"job {fetch.job} has no result; it is {entry.state}{reason}")
        saved = list(filter(None, [ending.result, ending.attachment]))
        reply = FetchedResult(receipt=receipt, result=ending.result, attachment=ending.attachment)
        self.requests.respond_after(
            caller,
            partial(self._hand_out, caller, fetch.job, saved),
            lambda _: reply,
            slow=any(each.large_refs for each in saved),
        )

    def _hand_out(self, caller: Caller, job: str, saved: list[WirePayload]) -> None:
        downloads, store = caller.downloads(), self.files.of_job(job)
        refs = [ref for each in saved for ref in each.large_refs]
        try:
            with downloads.renewing(refs):
                for ref in refs:
                    downloads.put(store.get(ref))
        except Exception:
            downloads.delete(refs)
            raise

    def _cancel(self, caller: Caller, cancel: Cancel) -> JobUpdate:
        find_job(self.ledger, caller, cancel.job)
        reason = f"cancelled by {caller.name}"
        self.executor.handle(JobStopped(cancel.job, JobState.CANCELLED, reason))
        return JobUpdate(status=self.ledger.status(find_job(self.ledger, caller, cancel.job)))

    def _list(self, caller: Caller, listing: ListJobs) -> Jobs:
        client = None if caller.is_operator else caller.name
        page = self.ledger.page(client, listing.state, listing.before, _JOBS_A_PAGE)
        return Jobs(jobs=[_brief(self.ledger.status(entry)) for entry in page])


def find_job(ledger: Ledger, caller: Caller, job: str) -> JobEntry:
    """Raises InputError, in the same words for a job that is another client's."""
    entry = ledger.job(job)
    if entry is None or not (caller.is_operator or entry.submission.client == caller.name):
        raise InputError(f"there is no job {job[:80]!r}")
    return entry


def _brief(status: JobStatus) -> JobStatus:
    """Cut the reasons and all but the last attempts, so that a page fits in one message."""
    attempts = [replace(each, reason=each.reason[:200]) for each in status.attempts[-10:]]
    return replace(status, reason=status.reason[:200], attempts=attempts)
