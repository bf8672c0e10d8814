"""The verifier's side of encrypted mean-shift: a replay in plaintext. It needs no Pyfhel."""

from typing import Any

from vericlust_common.kinds import Context, Finding
from vericlust_common.meanshift.terms import Claim, LabelClaim
from vericlust_common.parcels import Parcel
from vericlust_verifier.meanshift.labels import check_labels
from vericlust_verifier.meanshift.replay import check_shifts

__all__ = ["check"]


def check(claim: Parcel, context: Context) -> Finding:
    either: Any = Claim
    terms: Claim = claim.terms_as(either)
    if isinstance(terms, LabelClaim):
        return check_labels(claim, terms)
    return check_shifts(claim, terms)
