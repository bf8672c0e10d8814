"""Turning a client's request into a job, or refusing it."""

import time
from importlib import import_module

import msgspec

from vericlust_common.errors import InputError
from vericlust_common.kinds import Kind
from vericlust_common.protocol.payloads import Payload
from vericlust_common.protocol.records import JobOptions
from vericlust_owner.ledger import Submission


class _Tagged(msgspec.Struct):
    kind: Kind


def admit(
    job: str, client: str, request: Payload, options: JobOptions
) -> tuple[Submission, Payload]:
    """Return the ledger's entry and the payload that attempts start from. Raises InputError."""
    kind = request.params_as(_Tagged).kind
    if "rows" not in request.blobs:
        raise InputError("the request has no array named 'rows'")
    admitted: Payload = import_module(f"vericlust_owner.{kind}").admit(request)
    submission = Submission(
        job=job,
        client=client,
        kind=kind,
        time=time.time(),
        options=options,
        request=request.manifest,
    )
    return submission, admitted
