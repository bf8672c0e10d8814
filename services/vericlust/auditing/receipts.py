"""The receipt of an audit, which has neither a pool nor a deployment."""

import hashlib
import time
from dataclasses import replace

import msgspec

from vericlust.auditing import AuditVerdict
from vericlust.results.origins import Origin
from vericlust.results.result import Moves
from vericlust_common.protocol import keyspace, signing
from vericlust_common.protocol.findings import Scope
from vericlust_common.protocol.payloads import Payload
from vericlust_common.protocol.receipts import PublicKeys, Receipt, sign_receipt
from vericlust_common.protocol.records import Attempt, AttemptState
from vericlust_common.protocol.verdicts import Verdict

_POOL = "audit"


def audit_receipt(claim: Payload, audited: AuditVerdict, origin: Origin, started: float) -> Receipt:
    """Build an audit's receipt, signed with keys that are made for it alone.

    So it binds the files to the verdict, but vouches for nobody.
    """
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
    released = Payload.of(None, labels=audited.labels, centers=audited.centers).manifest
    scope = Scope(
        parameters=msgspec.msgpack.decode(claim.params),
        inputs=list(manifest.blobs),
        released={"labels": "labels", "centers": "recomputed_centers"},
    )
    verdict = Verdict(
        job=job,
        kind="kmeans",
        attempt=attempt.number,
        pool=_POOL,
        finding=msgspec.structs.replace(audited.finding, scope=scope),
        checked=manifest.blobs | {"recomputed_centers": released.blobs["centers"]},
        claim_sha256=manifest.sha256,
    )
    text = sign_receipt(
        owner_key,
        keys=PublicKeys(signing.public_key(owner_key), signing.public_key(verifier_key)),
        isolated=False,
        job=job,
        kind="kmeans",
        request=manifest,
        attachment=_with_wrong_rows(origin, audited).to_payload().manifest,
        result=released if audited.accepted else None,
        attempts=[attempt],
        verdicts=[verdict.signed(verifier_key)],
        summary={
            "inertia": float(audited.inertia),
            "inertia_drop": float(audited.inertia_drop),
            "wrong_rows": audited.wrong_rows,
            "stray_centers": len(audited.stray_centers),
            "cause": audited.cause,
        },
    )
    return Receipt.from_json(text)


def _with_wrong_rows(origin: Origin, audited: AuditVerdict) -> Origin:
    if not audited.wrong_rows:
        return origin
    from vericlust.results.outputs import wrong_rows_csv

    moves = Moves(audited.wrong_indices, audited.nearer_clusters)
    text = wrong_rows_csv(origin, audited.labels, audited.cluster_names, moves)
    return replace(origin, wrong_rows_sha256=hashlib.sha256(text).hexdigest())
