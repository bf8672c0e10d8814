"""Turns a client's request into a job, or refuses it."""

import time

import msgspec

from vericlust_common.kinds import find_kind
from vericlust_common.protocol.payloads import Payload, WirePayload
from vericlust_common.protocol.records import JobOptions
from vericlust_common.storage import BlobStore
from vericlust_owner.ledger import Inputs, Submission


class _Tagged(msgspec.Struct):
    kind: str


def admit(
    job: str,
    client: str,
    request: Payload,
    options: JobOptions,
    store: BlobStore,
    attachment: WirePayload | None = None,
) -> tuple[Submission, Inputs]:
    """Validate and store a request, and return what the ledger is to hold. Raises InputError."""
    kind = find_kind(request.params_as(_Tagged).kind)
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
    )
    inputs = Inputs(store.save(payload), attachment, prepared=admitted.quick, quick=admitted.quick)
    return submission, inputs
