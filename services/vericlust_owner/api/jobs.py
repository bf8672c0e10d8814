"""Submitting, fetching, cancelling and listing jobs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from vericlust_common.errors import InputError, UnfinishedError, VericlustError
from vericlust_common.protocol.client_messages import (
    JOBS_A_PAGE,
    Cancel,
    Changed,
    CheckPools,
    Fetch,
    FetchedResult,
    FindJob,
    Jobs,
    JobUpdate,
    ListJobs,
    NotStaged,
    Submit,
)
from vericlust_common.protocol.payloads import CHUNK_BYTES, Manifest, Payload, WirePayload
from vericlust_common.protocol.records import ANYWHERE, JobState, JobStatus
from vericlust_common.protocol.refusals import (
    ConflictError,
    LimitError,
    NoResultError,
    NotFoundError,
)
from vericlust_common.shards import named_shards
from vericlust_common.storage import DamagedFileError, DiskStore
from vericlust_owner.api import terms
from vericlust_owner.api.datasets import find_dataset
from vericlust_owner.api.requests import Caller, RequestHandler, Route, fitting
from vericlust_owner.execution import TaskExecutor, admit
from vericlust_owner.files import JobFiles
from vericlust_owner.ledger import DatasetEntry, Inputs, JobEntry, Ledger, Submission
from vericlust_owner.scheduling.stimuli import JobStopped
from vericlust_owner.staging import Staging


@dataclass(kw_only=True)
class JobApi:
    """Answers requests about jobs. A submitter sees only its own."""

    requests: RequestHandler
    ledger: Ledger
    files: JobFiles
    staging: Staging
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
            FindJob: self._find,
            CheckPools: self._check_pools,
        }

    def _submit(self, caller: Caller, submit: Submit) -> JobUpdate | NotStaged | None:
        try:
            if update := self._already_submitted(caller, submit):
                self._discard_upload(caller, submit)
                return update
            dataset = self._find_dataset(caller, submit)
            self._require_pool(caller, submit, dataset)
            self._require_below_limits(caller, size := submit.size)
            self.require_room(0 if submit.staged else size)
        except VericlustError:
            self._discard_upload(caller, submit)
            raise
        if submit.staged:
            staged = self.staging.store(caller.name, caller.request)
            if lacking := staged.lacking(submit.large_refs):
                return NotStaged(hashes=[ref.sha256 for ref in lacking])
        take_in, enter = (
            partial(self._take_in, caller, submit, dataset),
            partial(self._enter, caller, submit),
        )
        self.requests.respond_after(caller, take_in, enter, slow=_is_slow(submit))
        return None

    def _require_pool(self, caller: Caller, submit: Submit, dataset: DatasetEntry | None) -> None:
        others = terms.of_login(self.ledger, caller.name)
        if dataset:
            others[f"the dataset @{submit.dataset}"] = dataset.status.placement
        terms.require_pool(self.ledger, submit.options.placement, others)

    def _require_below_limits(self, caller: Caller, size: int) -> None:
        """Raises LimitError if the queue or the client's storage is full."""
        scheduler, limit = self.executor.scheduler, self.ledger.client_terms(caller.name).max_queued
        if scheduler.waiting_jobs >= self.max_queued:
            raise LimitError(f"{self.max_queued:,} jobs are queued (the setting max_queued)")
        if limit is not None and scheduler.client_load(caller.name)[1] >= limit:
            raise LimitError(
                f"the login {caller.name} is at its limit on queued jobs, {limit:,}; "
                "submit again when some have started"
            )
        terms.require_storage(self.ledger, caller.name, size)

    def _find_dataset(self, caller: Caller, submit: Submit) -> DatasetEntry | None:
        if not submit.dataset:
            return None
        if named_shards(submit.request.blobs):
            raise InputError("a job on a dataset cannot have rows of its own")
        return find_dataset(self.ledger, caller.name, submit.dataset, submit.dataset_id)

    def _discard_upload(self, caller: Caller, submit: Submit) -> None:
        if submit.staged:
            discard = partial(self.staging.discard, caller.name, caller.request)
            self.files.delete_after_commit(discard)
        else:
            caller.uploads().delete(submit.large_refs)

    def _already_submitted(self, caller: Caller, submit: Submit) -> JobUpdate | None:
        entry = self.ledger.job(caller.request) or self.ledger.job_by_key(
            caller.name, submit.options.idempotency_key
        )
        if entry is None:
            return None
        earlier, blobs = entry.submission, submit.request.blobs
        if submit.dataset and submit.dataset == earlier.dataset:
            # The key still gives its job after the dataset is removed.
            dataset = self.ledger.dataset(caller.name, submit.dataset)
            shards = dataset.contents.rows.blobs if dataset else earlier.request.blobs
            blobs = named_shards(shards) | blobs
        request = Manifest(submit.request.params, blobs)
        if (earlier.client, earlier.request.sha256) != (caller.name, request.sha256):
            raise ConflictError(
                "this idempotency key was used before, with other data or parameters"
            )
        # The earlier job may have gone to a pool that this request rules out.
        if earlier.options.placement & ANYWHERE != submit.options.placement & ANYWHERE:
            raise ConflictError(
                "this idempotency key was used before, with other pools "
                f"({earlier.options.placement})"
            )
        return JobUpdate(status=self.ledger.status(entry))

    def _take_in(
        self, caller: Caller, submit: Submit, dataset: DatasetEntry | None
    ) -> tuple[Submission, Inputs]:
        """Move the arrays to the job's folder and validate them, or leave nothing of them."""
        job, store = caller.request, self.files.of_job(caller.request)
        try:
            self._move_upload(caller, submit, store)
            request = store.load(submit.request)
            attachment = submit.attachment and store.save(store.load(submit.attachment))
            if dataset:
                contents, source = dataset.contents, self.files.of_dataset(dataset.status.id)
                for ref in source.lacking(contents.rows.large_refs):
                    raise DamagedFileError(
                        f"the file {source.path / ref.sha256} of the dataset @{submit.dataset} is "
                        "missing or damaged; restore a backup, or remove the dataset and add it"
                    )
                if attachment is None and (attachment := contents.attachment):
                    store.link(source, attachment.large_refs)  # It must outlast the dataset.
                store = self.files.beside_dataset(job, dataset.status.id, contents.rows)
                shards = store.load(contents.rows).blobs
                request = Payload(request.params, {**shards, **request.blobs})
            return admit(job, caller.name, request, submit.options, store, attachment, dataset)
        except Exception:
            store.keep_only()
            self.staging.discard(caller.name, job)
            raise

    def _move_upload(self, caller: Caller, submit: Submit, store: DiskStore) -> None:
        uploaded = submit.large_refs
        if submit.staged:
            store.link(self.staging.store(caller.name, caller.request), uploaded)
            return
        if not uploaded:
            return
        uploads = caller.uploads()
        try:
            for ref in uploaded:
                store.put(uploads.get(ref))
        finally:
            uploads.delete(uploaded)

    def _enter(self, caller: Caller, submit: Submit, taken: tuple[Submission, Inputs]) -> JobUpdate:
        submission, inputs = taken
        if submit.staged:
            self._discard_upload(caller, submit)
        # Two requests with one idempotency key can be in transfer at the same time.
        if self.ledger.job_by_key(caller.name, submit.options.idempotency_key):
            self.files.tidy(submission.job)
        elif inputs.dataset and inputs.dataset not in self.ledger.dataset_ids():
            self.files.tidy(submission.job)
            raise InputError(f"the dataset @{submit.dataset} was removed in the meantime")
        else:
            try:
                if _is_slow(submit):  # Other jobs may have come in meanwhile.
                    self._require_below_limits(caller, inputs.size)
            except UnfinishedError:
                self.files.tidy(submission.job)
                raise
            inherited = submission.inherited & self.ledger.client_terms(caller.name).placement
            self.files.open_job(submission.job, inputs)
            self.executor.submit(replace(submission, inherited=inherited), inputs)
            return JobUpdate(
                status=self.ledger.status(find_job(self.ledger, caller, submission.job))
            )
        update = self._already_submitted(caller, submit)
        assert update
        return update

    def _fetch(self, caller: Caller, fetch: Fetch) -> FetchedResult | None:
        entry = find_job(self.ledger, caller, fetch.job)
        ending, receipt = entry.ending, entry.ending.receipt
        if ending.bad_input:
            raise InputError(*ending.parts or [ending.reason])
        if receipt is None:
            reason = ending.reason and f": {ending.reason}"
            raise NoResultError(f"job {fetch.job} has no result; it is {entry.state}{reason}")
        saved = list(filter(None, [ending.result, ending.attachment]))
        reply = FetchedResult(receipt=receipt, result=ending.result, attachment=ending.attachment)
        size = sum(ref.size for each in saved for ref in each.large_refs)
        if fetch.pieces and size > CHUNK_BYTES:
            return replace(reply, pieces=True)
        self.requests.respond_after(
            caller,
            partial(self._hand_out, caller, fetch.job, saved),
            lambda _: reply,
            slow=any(each.large_refs for each in saved),
        )
        return None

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
        client = None if caller.sees_all else caller.name
        page = self.ledger.page(client, listing.state, listing.before, JOBS_A_PAGE)
        return Jobs(jobs=fitting(_brief(self.ledger.status(entry)) for entry in page))

    def _check_pools(self, caller: Caller, check: CheckPools) -> Changed:
        terms.usable_pools(self.ledger, check.placement, terms.of_login(self.ledger, caller.name))
        return Changed(count=0)

    def _find(self, caller: Caller, find: FindJob) -> JobUpdate:
        entry = self.ledger.job_by_key(caller.name, find.idempotency_key)
        return JobUpdate(status=self.ledger.status(entry) if entry else None)


def find_job(ledger: Ledger, caller: Caller, job: str) -> JobEntry:
    """Raises NotFoundError, in the same words for a job that is another client's."""
    entry = ledger.job(job)
    if entry is None or not (caller.sees_all or entry.submission.client == caller.name):
        raise NotFoundError(f"there is no job {job[:80]!r}")
    return entry


def _is_slow(submit: Submit) -> bool:
    """Whether it is taken in on another thread, while the loop goes on."""
    return bool(submit.dataset or submit.large_refs)


def _brief(status: JobStatus) -> JobStatus:
    """Cut the reasons and all but the last attempts, so that a page fits in one message."""
    attempts = [replace(each, reason=each.reason[:200]) for each in status.attempts[-10:]]
    return replace(status, reason=status.reason[:200], attempts=attempts)
