"""The path check of one round of a sharded job, on this verifier's share of the shards."""

from collections import OrderedDict

import numpy as np

from vericlust_common.kmeans.params import RoundClaim
from vericlust_common.kmeans.spec import Metric
from vericlust_common.plans import CheckOutput
from vericlust_common.protocol.findings import Figures, Finding, Scope
from vericlust_common.protocol.payloads import Blob, BlobRef, Payload
from vericlust_verifier.kmeans.cases import Rejection, result_scope
from vericlust_verifier.kmeans.follower import Costliest, Follower, WrongRowError
from vericlust_verifier.kmeans.sampling import Sampling

_Key = tuple[BlobRef | Metric | None, ...]
_REMEMBERED_CLAIMS = 256
_costliest: OrderedDict[_Key, Costliest] = OrderedDict()
"""What recent rounds found, by their rows and labels. A cache: it saves a pass over the rows."""


def check(
    claim: Payload, params: RoundClaim, threads: int, rng: np.random.Generator
) -> CheckOutput:
    """Raises a Rejection whose figures name the attempt that gave a wrong label."""
    spec, ending, iteration = params.spec, params.ending, params.counter.passes + 1
    follower = Follower(claim, spec.metric, claim.array("centers"), params.rows, params.first_row)
    follower.keeps_sums = params.sums != "none"
    shape = params.rows, follower.rows.shape[1]
    sampling = Sampling.of(spec, shape, reaches_fixed_point=spec.runs_to_fixed_point)
    if params.counter.passes:
        before, sizes = claim.array("labels_before"), claim.array("sizes")
        follower.start_from(before, with_sums=params.sums == "all", sizes=sizes)
        if known := _costliest.pop(_key(claim, follower, claim.blobs["labels_before"]), None):
            follower.costliest = known
        else:
            follower.find_costliest()
    # Each pool's rows get a whole sample, so that a small pool cannot hide.
    picks = [
        sampling.draw(rng, each.begin, each.end, each.share, params.counter.passes)
        for each in params.segments
    ]
    try:
        follower.check_pass(claim.array("moves"), np.concatenate(picks), iteration)
        whole_first = iteration == 1 and sampling.whole_first_pass
        if whole_first or (ending and sampling.whole_last_pass(ending)):
            follower.check_every_label(iteration, threads)
    except WrongRowError as error:
        (segment,) = (each for each in params.segments if each.begin <= error.row < each.end)
        raise Rejection(str(error), wrong_attempt=segment.attempt) from error
    if ending is None:
        _costliest[_key(claim, follower, Blob(follower.labels))] = follower.costliest
        if len(_costliest) > _REMEMBERED_CLAIMS:
            _costliest.popitem(last=False)
        statement = f"Iteration {iteration:,} passed."
        finding = Finding(
            accepted=True, check=spec.check, statement=statement, scope=Scope(interim=True)
        )
        if not follower.keeps_sums:
            return CheckOutput(finding)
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


def _key(claim: Payload, follower: Follower, labels: Blob) -> _Key:
    blobs = labels, claim.blobs.get("weights"), *follower.rows.blobs.values()
    return follower.rows.metric, *(blob.ref if blob else None for blob in blobs)
