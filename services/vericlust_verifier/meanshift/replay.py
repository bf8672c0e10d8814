"""Replay every dust's rounds in plaintext, and compare with what the pool's results decrypted to.

1. Each climb must take the dusts from where the pool last had them to where it says they went.
2. Each task's sums must be those of its rows at the dusts' last position.

Findings give tolerances and never residuals, which would tell of the secret key.
"""

import numpy as np

from vericlust_common.kinds import Finding
from vericlust_common.meanshift.terms import ShiftClaim
from vericlust_common.parcels import Array, Parcel
from vericlust_verifier.meanshift.noise import MARGIN, Expected, expected_sums, stated

CHECK = "replay"


def check_shifts(claim: Parcel, terms: ShiftClaim) -> Finding:
    start, points = claim.array("dusts"), claim.array("points")
    weights = claim.array("weights") if "weights" in claim.blobs else None
    sums = claim.array("sums", shape=(len(terms.shares), len(start), start.shape[1] + 1))
    climbs = _Climbs(claim, terms) if "steps" in claim.blobs else None
    exact, allowed = np.zeros((2, *sums.shape[1:]))
    for task, (begin, end) in enumerate(terms.shares):
        dusts = start
        for climb in range(len(climbs.steps) if climbs else 0):
            assert climbs is not None
            if not climbs.holds(task, climb, dusts):  # 1
                return _rejection(f"the dusts are not where round {climb + 1} takes them")
            dusts = climbs.moved[task, climb]
        share = points[begin:end]
        expected = expected_sums(
            terms,
            dusts,
            share,
            None if weights is None else weights[begin:end],
            reuses=terms.layout.blocks(len(share)) * terms.layout.turns,
        )
        if not _agrees(sums[task], expected):  # 2
            return _rejection("the kernel sums are not those of the rows")
        exact += expected.sums
        allowed += expected.tolerances
    return _acceptance(terms, exact, allowed, climbs)


class _Climbs:
    def __init__(self, claim: Parcel, terms: ShiftClaim) -> None:
        self._terms = terms
        self._sample, self._weights = claim.array("sample"), claim.array("sample_weights")
        self.steps, self.moved = claim.array("steps"), claim.array("moved")
        self.tolerance = 0.0
        """The widest so far."""

    def holds(self, task: int, climb: int, dusts: Array) -> bool:
        terms, steps = self._terms, self.steps[climb][:, None]
        reuses = -(-len(self._sample) * terms.layout.dusts // terms.layout.slots)
        sums, tolerances = expected_sums(terms, dusts, self._sample, self._weights, reuses)
        # The step rides on the rows' weights, whose own noise it therefore does not scale.
        floor = MARGIN * terms.profile.noise / terms.kernel.stretch(terms.peak)
        floor *= 2 * np.sqrt(1 + np.abs(sums[:, -1:]) / self._weights.min() * terms.peak**2)
        expected = Expected(dusts + steps * sums[:, :-1], steps * tolerances[:, :-1] + floor)
        self.tolerance = max(self.tolerance, expected.tolerances.max())
        return _agrees(self.moved[task, climb], expected)


def _agrees(found: Array, expected: Expected) -> bool:
    """False for NaN too."""
    return bool((np.abs(found - expected.sums) <= expected.tolerances).all())


def _rejection(reason: str) -> Finding:
    return Finding(accepted=False, check=CHECK, statement=f"Replayed in plaintext, {reason}.")


def _acceptance(terms: ShiftClaim, sums: Array, allowed: Array, climbs: _Climbs | None) -> Finding:
    bandwidth, heaviest = terms.kernel.bandwidth, sums[:, -1].max()
    error = stated(max(allowed[:, -1].max(), allowed[:, 0].max() / bandwidth) / heaviest)
    figures: dict[str, int | float | str] = {"dusts": len(sums), "sum_tolerance": error}
    statement = (
        f"All {len(sums)} dusts were replayed in plaintext. Their decrypted kernel sums, with "
        f"distances in bandwidths, are right to within {error:g} of the largest weight"
    )
    if climbs:
        figures["position_tolerance"] = position = stated(climbs.tolerance / bandwidth)
        statement += f", and each round moved them rightly to within {position:g} bandwidths"
    return Finding(
        accepted=True,
        check=CHECK,
        statement=f"{statement}.",
        caveat=(
            "It does not show that every row was processed, only that the sums are as if it had "
            "been, nor that the bandwidth suits the data or the dusts found every mode."
        ),
        figures=figures,
    )
