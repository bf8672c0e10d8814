"""The verifier's side of encrypted mean-shift: a replay in plaintext. It needs no Pyfhel."""

from typing import Any

from vericlust_common.kinds import Context, Finding
from vericlust_common.meanshift.params import Claim, LabelClaim
from vericlust_common.protocol.payloads import Payload
from vericlust_verifier.meanshift.labels import check_labels
from vericlust_verifier.meanshift.replay import check_shifts

__all__ = ["check"]


def check(claim: Payload, context: Context) -> Finding:
    either: Any = Claim
    params: Claim = claim.params_as(either)
    if isinstance(params, LabelClaim):
        return check_labels(claim, params)
    return check_shifts(claim, params)
