"""Replay every dust's rounds in plaintext, and compare with what the pool's results decrypted to.

1. Each climb must take the dusts from where the pool last had them to where it says they went.
2. Each task's sums must be those of its rows at the dusts' last position.

Findings give tolerances and never residuals, which would tell of the secret key.
"""

import numpy as np

from vericlust_common.meanshift.params import ShiftClaim
from vericlust_common.protocol.findings import Figures, Finding
from vericlust_common.protocol.payloads import Array, Payload
from vericlust_verifier.meanshift.noise import expected_climb, expected_sums, stated

CHECK = "replay"


def check_shifts(claim: Payload, params: ShiftClaim) -> Finding:
    """Accept if the pool's positions and sums match the replay, within the noise of CKKS."""
    start, points = claim.array("dusts"), claim.array("points")
    weights = claim.array("weights") if "weights" in claim.blobs else None
    sums = claim.array("sums", shape=(len(params.shares), len(start), start.shape[1] + 1))
    steps = claim.array("steps") if "steps" in claim.blobs else np.empty((0, len(start)))
    exact, allowed = np.zeros((2, *sums.shape[1:]))
    allowed_position = 0.0
    for task, (begin, end) in enumerate(params.shares):
        dusts = start
        for climb, sizes in enumerate(steps):
            expected = expected_climb(
                params, dusts, sizes, claim.array("sample"), claim.array("sample_weights")
            )
            dusts = claim.array("moved")[task, climb]
            if not expected.admits(dusts):  # 1
                return _rejection(f"round {climb + 1} of the search ends somewhere else")
            allowed_position = max(allowed_position, expected.tolerances.max())
        share = points[begin:end]
        expected = expected_sums(
            params,
            dusts,
            share,
            None if weights is None else weights[begin:end],
            reuses=params.layout.blocks(len(share)) * params.layout.turns,
        )
        if not expected.admits(sums[task]):  # 2
            return _rejection("the sums over the rows come out differently")
        exact += expected.values
        allowed += expected.tolerances
    return _acceptance(params, exact, allowed, allowed_position)


def _rejection(reason: str) -> Finding:
    statement = f"The pool's work does not match a repeat without encryption: {reason}."
    return Finding(accepted=False, check=CHECK, statement=statement)


def _acceptance(
    params: ShiftClaim, sums: Array, allowed: Array, allowed_position: float
) -> Finding:
    bandwidth, heaviest = params.kernel.bandwidth, sums[:, -1].max()
    error = stated(max(allowed[:, -1].max(), allowed[:, 0].max() / bandwidth) / heaviest)
    figures: Figures = {"dusts": len(sums), "sum_tolerance": error}
    statement = (
        "The verifier repeated the pool's encrypted work without encryption, and got the same "
        f"numbers. The search for cluster centers moves {len(sums)} point{'s' * (len(sums) > 1)} "
        "towards where the rows are densest. The sums that steer each move are right to within "
        f"{error:g} times the highest density found"
    )
    if allowed_position:
        figures["position_tolerance"] = position = stated(allowed_position / bandwidth)
        statement += f", and the positions after each round to within {position:g} bandwidths"
    return Finding(
        accepted=True,
        check=CHECK,
        statement=f"{statement}.",
        caveat=(
            "It shows that these sums are right, not that every row was processed. It does not "
            "show that the bandwidth (how far a row's influence reaches) suits the data, or that "
            "the search found every cluster."
        ),
        figures=figures,
    )
