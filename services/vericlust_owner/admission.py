"""Turning a client's request into a job, or refusing it."""

import time
from importlib import import_module

import msgspec

from vericlust_common.errors import InputError
from vericlust_common.kinds import Kind
from vericlust_common.parcels import Parcel
from vericlust_common.records import JobOptions
from vericlust_owner.ledger import Submission


class _Tagged(msgspec.Struct):
    kind: Kind


def admit(job: str, client: str, request: Parcel, options: JobOptions) -> tuple[Submission, Parcel]:
    """Return the ledger's entry and the parcel that attempts start from. Raises InputError."""
    kind = request.terms_as(_Tagged).kind
    if "rows" not in request.blobs:
        raise InputError("the request has no array named 'rows'")
    admitted: Parcel = import_module(f"vericlust_owner.{kind}").admit(request)
    submission = Submission(
        job=job,
        client=client,
        kind=kind,
        time=time.time(),
        options=options,
        request=request.manifest,
    )
    return submission, admitted
