"""The receipt of an audit, which has neither a pool nor a deployment."""

import time

import msgspec

from vericlust.auditing import AuditVerdict
from vericlust_common import keyspace, signing
from vericlust_common.parcels import Parcel
from vericlust_common.receipts import PublicKeys, Receipt, Verdict
from vericlust_common.records import Attempt, AttemptState

_POOL = "audit"


def audit_receipt(claim: Parcel, audited: AuditVerdict, started: float) -> Receipt:
    """Signed with keys made for it alone, so it binds files to a verdict but vouches for nobody."""
    ended, job = time.time(), keyspace.new_id()
    owner_key, verifier_key = signing.new_key(), signing.new_key()
    manifest = claim.manifest
    attempt = Attempt(
        number=1,
        pool=_POOL,
        state=AttemptState.ACCEPTED if audited.accepted else AttemptState.REJECTED,
        started=started,
        ended=ended,
        check_seconds=ended - started,
    )
    verdict = Verdict(
        job=job,
        attempt=attempt.number,
        pool=_POOL,
        finding=audited.finding,
        checked=manifest.blobs,
        claim_sha256=manifest.sha256,
    )
    released = Parcel.of(None, labels=audited.labels, centers=audited.centers)
    return Receipt(
        job=job,
        kind="kmeans",
        verdict="accepted" if audited.accepted else "rejected",
        isolated=False,
        parameters=msgspec.msgpack.decode(claim.terms),
        inputs=manifest.blobs,
        released=released.manifest.blobs if audited.accepted else {},
        summary={
            "inertia": float(audited.inertia),
            "inertia_drop": float(audited.inertia_drop),
            "wrong_rows": audited.wrong_rows,
            "stray_centers": len(audited.stray_centers),
            "cause": audited.cause,
        },
        attempts=[attempt],
        verdicts=[verdict.signed(verifier_key)],
        keys=PublicKeys(signing.public_key(owner_key), signing.public_key(verifier_key)),
    ).signed(owner_key)
