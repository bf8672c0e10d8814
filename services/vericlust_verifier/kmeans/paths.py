"""The path check of a run on one worker, a batch of passes at a time."""

import msgspec
import numpy as np

from vericlust_common.kmeans.lloyd import Run
from vericlust_common.kmeans.params import PathClaim
from vericlust_common.kmeans.paths import PassCounter, Path
from vericlust_common.kmeans.problem import Objective, read_run, read_starts
from vericlust_common.plans import CheckOutput
from vericlust_common.protocol.findings import Figures, Finding, Scope
from vericlust_common.protocol.payloads import Payload
from vericlust_common.shards import Shards
from vericlust_verifier.kmeans import replay
from vericlust_verifier.kmeans.cases import Case, Rejection, result_scope
from vericlust_verifier.kmeans.follower import Follower
from vericlust_verifier.kmeans.sampling import Sampling

_REPLAYED_CELLS = 5e9
"""A capped run of up to this many rows x clusters x columns x passes replays in a moment."""


def check(claim: Payload, params: PathClaim, threads: int, rng: np.random.Generator) -> CheckOutput:
    """Raises Rejection or MalformedError."""
    spec, rows = params.spec, Shards.of(claim)
    path = Path.read(claim, len(rows), spec.k)
    if params.result is None:
        sampling = Sampling.of(spec, len(rows), reaches_fixed_point=spec.max_iter is None)
        follower, counter = _follow(claim, params, path, sampling, rng)
        if counter.ended:
            raise Rejection(
                f"The pool went on after the run had ended, in iteration {counter.passes:,}."
            )
        statement = f"The path up to iteration {counter.passes:,} passed."
        finding = Finding(
            accepted=True, check=spec.check, statement=statement, scope=Scope(interim=True)
        )
        return CheckOutput(finding, Payload.of(counter, centers=follower.sums.centers))

    run = read_run(claim, params.result, (len(rows), spec.k, rows.shape[1]))
    case = Case(spec, Objective.of(claim, "kmeans", threads), read_starts(claim)[0], run, rng)
    finding, ending = _check_ending(claim, params, path, case)
    figures: Figures = {
        "inertia": case.inertia,
        "iterations": run.iterations,
        "converged": int(run.converged),
        "path_digest": params.digest,
    }
    scope = result_scope(spec, claim)
    return CheckOutput(
        msgspec.structs.replace(finding, figures=finding.figures | figures, scope=scope),
        Payload.of(ending),
    )


def _check_ending(
    claim: Payload, params: PathClaim, path: Path, case: Case
) -> tuple[Finding, PassCounter]:
    spec, run, rows = case.spec, case.run, len(case.run.labels)
    exact, figures = spec.check == "exact", Figures()
    # Earlier batches of a job with a cap had the full sample, in case it would end at the cap.
    fixed_point = run.converged and (spec.max_iter is None or not params.counter.passes)
    sampling = Sampling.of(spec, rows, reaches_fixed_point=fixed_point)
    if exact and sampling.size >= rows and spec.method == "auto":
        exact, figures = False, {"checked_rows": rows, "method": "brute"}  # The sample is all rows.
    if exact and run.converged:
        figures = {"checked_rows": rows, "method": case.require_fixed_point()}
    follower, ending = _follow(claim, params, path, sampling, case.rng)
    _require_same_ending(run, follower, ending)
    if exact and not run.converged:
        if sampling.size < rows and _replays_cheaply(case, sampling):
            replayed = replay.decide(case, "that costs little")
            return Finding(
                accepted=True,
                check=spec.check,
                statement=replayed.statement,
                caveat=replayed.caveat,
                figures=replayed.figures,
            ), ending
        follower.check_every_label(ending.passes, case.objective.threads)
        figures = {"checked_rows": rows, "method": "brute"}
    return Finding(
        accepted=True,
        check=spec.check,
        statement=sampling.statement(ending),
        caveat=sampling.caveat(ending),
        figures=figures | sampling.figures,
    ), ending


def _follow(
    claim: Payload, params: PathClaim, path: Path, sampling: Sampling, rng: np.random.Generator
) -> tuple[Follower, PassCounter]:
    counter, rows = params.counter.copy(), sampling.rows
    follower = Follower(claim, claim.array("centers_before"), rows)
    if counter.passes:
        follower.start_from(claim.array("labels_before"), with_sums=True)
    for moves in path:
        if counter.ended:
            raise Rejection(
                f"The pool went on after the run had ended, in iteration {counter.passes:,}."
            )
        follower.check_pass(
            moves, sampling.draw(rng, 0, rows, 1, counter.passes), counter.passes + 1
        )
        if not counter.at_cap:
            follower.sums.take_means()
        counter.count(len(moves), follower.sums.centers)
    return follower, counter


def _require_same_ending(run: Run, follower: Follower, ending: PassCounter) -> None:
    if not ending.ended:
        raise Rejection(f"The pool stopped in iteration {ending.passes:,}, while rows still moved.")
    if (run.iterations, run.converged) != (ending.iterations, ending.converged):
        raise Rejection(
            f"The pool reports {run.iterations:,} iterations, {'' if run.converged else 'not '}"
            f"converged, and its moves show {ending.iterations:,}, "
            f"{'' if ending.converged else 'not '}converged."
        )
    if differing := int(np.count_nonzero(run.labels != follower.labels)):
        raise Rejection(
            f"{differing:,} of its labels are not those that its moves lead to.",
            wrong_rows=differing,
        )
    if not np.array_equal(run.centers, follower.sums.centers):
        raise Rejection("Its centers are not those that its moves lead to.")


def _replays_cheaply(case: Case, sampling: Sampling) -> bool:
    """Whether a replay takes a moment, or hardly more than the samples did."""
    cells = case.objective.rows.size * case.spec.k * (case.run.iterations + 1)
    return cells <= _REPLAYED_CELLS or sampling.rows <= 2 * sampling.size
