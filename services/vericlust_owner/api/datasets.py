"""Adding, listing and removing datasets."""

import hashlib
import time
from dataclasses import dataclass
from functools import partial

from vericlust_common.errors import InputError, VericlustError
from vericlust_common.kmeans.validation import check_rows
from vericlust_common.protocol.client_messages import (
    AddDataset,
    Changed,
    Datasets,
    FetchDataset,
    FetchedDataset,
    ListDatasets,
    NotStaged,
    RemoveDataset,
)
from vericlust_common.protocol.records import DatasetStatus
from vericlust_common.protocol.refusals import (
    ConflictError,
    ForbiddenError,
    NotFoundError,
)
from vericlust_common.shards import Shards, shard_name
from vericlust_owner.api import terms
from vericlust_owner.api.requests import (
    REQUEST_SECONDS,
    Caller,
    RequestHandler,
    Route,
    fitting,
    once,
)
from vericlust_owner.files import JobFiles
from vericlust_owner.ledger import DatasetContents, DatasetEntry, Ledger
from vericlust_owner.staging import Staging

MAX_DATASETS = 10_000
_DATASETS_A_PAGE = 500
_NAMED_JOBS = 5


@dataclass(kw_only=True)
class DatasetApi:
    """Answers requests about datasets. Each belongs to the login that added it."""

    requests: RequestHandler
    ledger: Ledger
    files: JobFiles
    staging: Staging

    def routes(self) -> dict[type, Route]:
        return {
            AddDataset: self._add,
            ListDatasets: self._list,
            FetchDataset: self._fetch,
            RemoveDataset: once(self.ledger, self._remove),
        }

    def _add(self, caller: Caller, add: AddDataset) -> Datasets | NotStaged | None:
        # No client chooses an id, which names a folder here and the shards in workers' caches.
        dataset_id = hashlib.sha256(f"{caller.name} {caller.request}".encode()).hexdigest()[:16]
        entry = self.ledger.dataset(caller.name, add.name)
        if entry and entry.status.id == dataset_id:
            return Datasets(datasets=[entry.status])
        if self.ledger.recall_request(dataset_id) is not None or (
            dataset_id in self.ledger.dataset_ids()
        ):
            raise InputError("this request has added a dataset before")
        self._require_allowed(caller, add)
        if lacking := self.staging.store(caller.name, caller.request).lacking(add.large_refs):
            return NotStaged(hashes=[ref.sha256 for ref in lacking])
        take_in = partial(self._take_in, caller, add, dataset_id)
        self.requests.respond_after(caller, take_in, partial(self._enter, caller, add), slow=True)
        return None

    def _require_allowed(self, caller: Caller, add: AddDataset) -> None:
        """Raises InputError or UnfinishedError, and then discards the upload."""
        ledger, client = self.ledger, caller.name
        try:
            if ledger.dataset(client, add.name):
                raise ConflictError(
                    f"there already is a dataset @{add.name}; remove it, or choose another name"
                )
            if ledger.count_datasets(client) >= MAX_DATASETS:
                raise InputError(f"a login can have at most {MAX_DATASETS:,} datasets")
            terms.usable_pools(ledger, add.placement, terms.of_login(ledger, client))
            size = add.rows.size + (add.attachment.size if add.attachment else 0)
            terms.require_storage(ledger, client, size)
        except VericlustError:
            self.files.delete_after_commit(partial(self.staging.discard, client, caller.request))
            raise

    def _take_in(self, caller: Caller, add: AddDataset, dataset_id: str) -> DatasetEntry:
        """Move the arrays to the dataset's folder and validate them, or leave nothing of them."""
        store, count = self.files.of_dataset(dataset_id), len(add.rows.blobs)
        try:
            if add.rows.blobs.keys() != {shard_name(index, count) for index in range(count)}:
                raise InputError("a dataset's arrays are `rows`, or `rows_0`, `rows_1` and so on")
            store.link(self.staging.store(caller.name, caller.request), add.large_refs)
            rows = store.load(add.rows)
            shards = Shards.of(rows)
            if shards.dtype.kind != "f":
                raise InputError(f"a dataset holds float16, float32 or float64, not {shards.dtype}")
            contents = DatasetContents(
                tops=check_rows(shards).tolist(),
                rows=store.save(rows),
                attachment=add.attachment and store.save(store.load(add.attachment)),
            )
        except Exception:
            store.keep_only()
            self.staging.discard(caller.name, caller.request)
            raise
        status = DatasetStatus(
            name=add.name,
            id=dataset_id,
            client=caller.name,
            rows=len(shards),
            columns=shards.shape[1],
            dtype=shards.dtype.name,
            shards=count,
            size=shards.nbytes,
            added=time.time(),
            placement=add.placement,
        )
        return DatasetEntry(status, contents)

    def _enter(self, caller: Caller, add: AddDataset, entry: DatasetEntry) -> Datasets:
        try:
            self._require_allowed(caller, add)  # Another upload may have been quicker.
        except VericlustError:
            self.files.delete_dataset(entry.status.id)
            raise
        self.ledger.add_dataset(entry)
        self.ledger.remember_request(entry.status.id, 1, 2 * REQUEST_SECONDS)
        self.files.delete_after_commit(partial(self.staging.discard, caller.name, caller.request))
        return Datasets(datasets=[entry.status])

    def _list(self, caller: Caller, listing: ListDatasets) -> Datasets:
        client = None if caller.sees_all else caller.name
        page = self.ledger.dataset_page(client, listing.after, _DATASETS_A_PAGE)
        return Datasets(datasets=fitting(page))

    def _fetch(self, caller: Caller, fetch: FetchDataset) -> FetchedDataset:
        entry = find_dataset(self.ledger, caller.name, fetch.name)
        return FetchedDataset(status=entry.status, attachment=entry.contents.attachment)

    def _remove(self, caller: Caller, remove: RemoveDataset) -> Changed:
        client = remove.client or caller.name
        if client != caller.name and not caller.is_operator:
            raise ForbiddenError("this login can only remove its own datasets")
        dataset_id = find_dataset(self.ledger, client, remove.name).status.id
        if jobs := self.ledger.jobs_using(dataset_id):
            others = len(jobs) - _NAMED_JOBS
            named = ", ".join(jobs[:_NAMED_JOBS]) + (f" and {others:,} more" if others > 0 else "")
            raise ConflictError(
                f"the dataset @{remove.name} is in use by open jobs ({named}); "
                "wait for them, or cancel them"
            )
        self.ledger.remove_dataset(dataset_id)
        self.files.delete_dataset(dataset_id)
        return Changed(count=1)


def find_dataset(ledger: Ledger, client: str, name: str, dataset_id: str = "") -> DatasetEntry:
    """Raises NotFoundError, in the same words for a dataset that is another client's."""
    entry = ledger.dataset(client, name)
    if entry is None:
        raise NotFoundError(
            f"the login {client} has no dataset @{name[:80]}; see `vericlust dataset list`"
        )
    if dataset_id not in ("", entry.status.id):
        raise InputError(f"the dataset @{name} was removed and added again in the meantime")
    return entry
