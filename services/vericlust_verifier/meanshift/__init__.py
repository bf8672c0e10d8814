"""The verifier's side of encrypted mean-shift: a replay in plaintext. It needs no Pyfhel."""

from typing import Any

from vericlust_common.kinds import CheckContext
from vericlust_common.meanshift.params import Claim, LabelClaim
from vericlust_common.plans import CheckOutput
from vericlust_common.protocol.payloads import Payload
from vericlust_verifier.meanshift.labels import check_labels
from vericlust_verifier.meanshift.replay import check_shifts

__all__ = ["check"]


def check(claim: Payload, context: CheckContext) -> CheckOutput:
    either: Any = Claim
    params: Claim = claim.params_as(either)
    if isinstance(params, LabelClaim):
        return CheckOutput(check_labels(claim, params))
    return CheckOutput(check_shifts(claim, params))
