"""The path check of one round of a sharded job, on this verifier's share of the shards."""

import numpy as np

from vericlust_common.kmeans.params import RoundClaim
from vericlust_common.plans import CheckOutput
from vericlust_common.protocol.findings import Figures, Finding, Scope
from vericlust_common.protocol.payloads import Payload
from vericlust_verifier.kmeans.cases import Rejection, result_scope
from vericlust_verifier.kmeans.follower import Follower, WrongRowError
from vericlust_verifier.kmeans.sampling import Sampling


def check(
    claim: Payload, params: RoundClaim, threads: int, rng: np.random.Generator
) -> CheckOutput:
    """Raises a Rejection whose figures name the attempt that gave a wrong label."""
    spec, ending, iteration = params.spec, params.ending, params.counter.passes + 1
    sampling = Sampling.of(spec, params.rows, reaches_fixed_point=spec.max_iter is None)
    follower = Follower(claim, claim.array("centers"), params.rows, params.first_row)
    if params.counter.passes:
        before, sizes = claim.array("labels_before"), claim.array("sizes")
        follower.start_from(before, with_sums=params.whole_sums and not ending, sizes=sizes)
    # Each pool's rows get a whole sample, so that a small pool cannot hide.
    picks = [
        sampling.draw(rng, each.begin, each.end, each.share, params.counter.passes)
        for each in params.segments
    ]
    try:
        follower.check_pass(claim.array("moves"), np.concatenate(picks), iteration)
        if ending and spec.check == "exact":
            follower.check_every_label(iteration, threads)
    except WrongRowError as error:
        (segment,) = (each for each in params.segments if each.begin <= error.row < each.end)
        raise Rejection(str(error), wrong_attempt=segment.attempt) from error
    if ending is None:
        statement = f"Iteration {iteration:,} passed."
        finding = Finding(
            accepted=True, check=spec.check, statement=statement, scope=Scope(interim=True)
        )
        clusters, sums = follower.sums.export()
        return CheckOutput(finding, Payload.of(None, clusters=clusters, sums=sums))

    own = claim.array("labels")[params.first_row :][: len(follower.labels)]
    if not np.array_equal(own, follower.labels):
        raise Rejection("The labels to release are not those that were checked.")
    figures: Figures = {
        "part_inertia": follower.inertia(),
        "part_rows": len(own),
        "iterations": ending.iterations,
        "converged": int(ending.converged),
        "path_digest": params.digest,
    }
    finding = Finding(
        accepted=True,
        check=spec.check,
        statement=sampling.statement(ending),
        caveat=sampling.caveat(ending),
        figures=figures | sampling.figures,
        scope=result_scope(spec, claim, part=params.part),
    )
    return CheckOutput(finding)
