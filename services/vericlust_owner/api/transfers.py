"""Blobs that pass through Redis in pieces, so that its memory limits nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from vericlust_common.errors import InputError, UnfinishedError
from vericlust_common.protocol.client_messages import Changed, FetchPiece, Stage, Staged
from vericlust_common.protocol.payloads import CHUNK_BYTES, Blob, BlobRef
from vericlust_common.storage import DiskStore
from vericlust_owner.api import terms
from vericlust_owner.api.datasets import find_dataset
from vericlust_owner.api.jobs import find_job
from vericlust_owner.api.requests import Caller, RequestHandler, Route
from vericlust_owner.api.studies import find_study, public_key_of
from vericlust_owner.files import JobFiles
from vericlust_owner.ledger import Ledger
from vericlust_owner.staging import Staging


@dataclass(kw_only=True)
class TransferApi:
    """Stages the pieces of uploads, and hands out those of results and attachments."""

    requests: RequestHandler
    ledger: Ledger
    files: JobFiles
    staging: Staging
    has_room: Callable[[int], bool]
    """Whether the disk could take so many more bytes."""

    def routes(self) -> dict[type, Route]:
        return {Stage: self._stage, FetchPiece: self._fetch_piece}

    def _stage(self, caller: Caller, stage: Stage) -> Staged | None:
        piece = min(stage.blob.size, stage.chunks * CHUNK_BYTES) if stage.blob else 0
        try:
            self._require_room(caller.name, max(stage.remaining, piece))
        except UnfinishedError:
            self.staging.discard(caller.name, stage.upload)
            raise
        self.staging.keep(caller.name, stage.upload)
        if stage.blob is None:
            return Staged(chunks=0)
        take_in = partial(self._take_in, caller, stage, stage.blob)
        self.requests.respond_after(caller, take_in, lambda reply: reply, slow=True)
        return None

    def _require_room(self, client: str, needed: int) -> None:
        if not self.has_room(needed):
            raise UnfinishedError(
                f"the owner's disk is too full for {needed / 1e6:,.0f} MB more; free space, "
                "run `vericlust prune`, or remove a dataset"
            )
        if self.ledger.client_terms(client).max_stored is not None:
            # Pieces on their way count both as staged and as remaining, so these are not added.
            terms.require_storage(self.ledger, client, max(needed, self.staging.size(client)))

    def _take_in(self, caller: Caller, stage: Stage, ref: BlobRef) -> Staged:
        piece = caller.uploads().piece(stage.first_chunk, stage.chunks)
        try:
            chunks = self.staging.append(
                caller.name, stage.upload, ref, stage.first_chunk, piece.chunks(ref)
            )
        except OSError:
            self.staging.discard(caller.name, stage.upload)
            raise
        finally:
            piece.delete([ref])
        return Staged(chunks=chunks)

    def _fetch_piece(self, caller: Caller, fetch: FetchPiece) -> None:
        if fetch.dataset:
            dataset = find_dataset(self.ledger, caller.name, fetch.dataset)
            store, saved = self.files.of_dataset(dataset.status.id), [dataset.contents.attachment]
        elif fetch.study:
            study = find_study(self.ledger, caller, fetch.study)
            store, saved = self.files.of_study(study.keys.folder), [public_key_of(study)]
        else:
            ending = find_job(self.ledger, caller, fetch.job).ending
            store, saved = self.files.of_job(fetch.job), [ending.result, ending.attachment]
        refs = {ref.sha256: ref for each in filter(None, saved) for ref in each.large_refs}
        if fetch.sha256 not in refs:
            raise InputError(f"there is no array {fetch.sha256} to fetch")
        hand_out = partial(self._hand_out, caller, fetch, store, refs[fetch.sha256])
        self.requests.respond_after(caller, hand_out, lambda _: Changed(count=0), slow=True)

    def _hand_out(self, caller: Caller, fetch: FetchPiece, store: DiskStore, ref: BlobRef) -> None:
        piece = caller.downloads().piece(fetch.first_chunk, fetch.chunks)
        try:
            piece.put(Blob(store.get(ref).read(), ref))
        except Exception:
            piece.delete([ref])
            raise
