"""Turns a client's request into a job, or refuses it."""

import time

import msgspec
import numpy as np

from vericlust_common.kinds import find_kind
from vericlust_common.protocol.payloads import Payload, WirePayload
from vericlust_common.protocol.records import ANYWHERE, JobOptions
from vericlust_common.storage import BlobStore
from vericlust_owner.ledger import DatasetEntry, Inputs, Submission


class _Tagged(msgspec.Struct):
    kind: str


def admit(
    job: str,
    client: str,
    request: Payload,
    options: JobOptions,
    store: BlobStore,
    attachment: WirePayload | None = None,
    dataset: DatasetEntry | None = None,
) -> tuple[Submission, Inputs]:
    """Validate and store a request, and return what the ledger is to hold. Raises InputError.

    With a `dataset`, the request's blobs include its shards.
    """
    began = time.perf_counter()
    kind = find_kind(request.params_as(_Tagged).kind)
    if dataset and (admit_dataset := getattr(kind.owner, "admit_dataset", None)):
        admitted = admit_dataset(request, np.array(dataset.contents.tops))
    else:
        admitted = kind.owner.admit(request)
    # Preparing a quick job now saves writing its inputs twice.
    payload = kind.owner.prepare(admitted.job, lambda: None) if admitted.quick else admitted.job
    submission = Submission(
        job=job,
        client=client,
        kind=kind.name,
        time=time.time(),
        options=options,
        request=request.manifest,
        rows=admitted.rows,
        dataset=dataset.status.name if dataset else "",
        inherited=dataset.status.placement if dataset else ANYWHERE,
    )
    inputs = Inputs(
        store.save(payload),
        attachment,
        prepared=admitted.quick,
        quick=admitted.quick,
        dataset=dataset.status.id if dataset else "",
        owner_seconds=time.perf_counter() - began,
    )
    return submission, inputs
