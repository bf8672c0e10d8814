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
from vericlust_verifier.kmeans.pass_kernel import find_repeat
from vericlust_verifier.kmeans.sampling import MOMENT_CELLS, Sampling


def check(claim: Payload, params: PathClaim, threads: int, rng: np.random.Generator) -> CheckOutput:
    """Raises Rejection or MalformedError."""
    spec, rows = params.spec, Shards.of(claim)
    path = Path.read(claim, len(rows), spec.k)
    if params.result is None:
        sampling = Sampling.of(spec, rows.shape, reaches_fixed_point=spec.runs_to_fixed_point)
        follower, counter = _follow(claim, params, path, sampling, rng, threads)
        if counter.ended:
            raise Rejection(
                f"The pool went on after the run had ended, in iteration {counter.passes:,}."
            )
        if _replays_cheaply(sampling, rows.size):
            _replay_batch(claim, Objective.of(claim, spec, threads), follower, len(path))
        statement = f"The path up to iteration {counter.passes:,} passed."
        finding = Finding(
            accepted=True, check=spec.check, statement=statement, scope=Scope(interim=True)
        )
        return CheckOutput(finding, Payload.of(counter, centers=follower.sums.centers))

    run = read_run(claim, params.result, (len(rows), spec.k, rows.shape[1]))
    case = Case(
        spec,
        Objective.of(claim, spec, threads),
        read_starts(claim, spec.metric)[0],
        run,
        rng,
        params.counter.tolerance,
    )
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
    spec, run, objective = case.spec, case.run, case.objective
    rows, whole_run = len(run.labels), not params.counter.passes
    exact, figures = spec.check == "exact", Figures()
    if exact and run.converged:
        figures = {"checked_rows": rows, "method": case.require_fixed_point()}
    # Earlier batches of a job with a cap had the full sample, in case it would end at the cap.
    fixed_point = spec.runs_to_fixed_point or (run.converged and whole_run)
    sampling = Sampling.of(spec, (rows, objective.rows.shape[1]), reaches_fixed_point=fixed_point)
    follower, ending = _follow(claim, params, path, sampling, case.rng, objective.threads)
    _require_same_ending(run, follower, ending)
    if whole_run and (reason := _reason_to_replay(case, sampling)):
        replayed = replay.decide(case, reason)
        return Finding(
            accepted=True,
            check=spec.check,
            statement=replayed.statement,
            caveat=replayed.caveat,
            figures=replayed.figures,
        ), ending
    if sampling.whole_last_pass(ending) and not (exact and run.converged):
        if _replays_cheaply(sampling, objective.rows.size):
            _replay_batch(claim, objective, follower, len(path))
        follower.check_every_label(ending.passes, objective.threads)
        figures = {"checked_rows": rows, "method": "brute"}
    return Finding(
        accepted=True,
        check=spec.check,
        statement=sampling.statement(ending),
        caveat=sampling.caveat(ending),
        figures=figures | sampling.figures,
    ), ending


def _follow(
    claim: Payload,
    params: PathClaim,
    path: Path,
    sampling: Sampling,
    rng: np.random.Generator,
    threads: int,
) -> tuple[Follower, PassCounter]:
    counter, rows = params.counter.copy(), sampling.rows
    follower = Follower(claim, params.spec.metric, claim.array("centers_before"), rows)
    if counter.passes:
        follower.start_from(claim.array("labels_before"), with_sums=True)
    _require_one_move_each(path, rows, counter.passes)
    for moves in path:
        if counter.ended:
            raise Rejection(
                f"The pool went on after the run had ended, in iteration {counter.passes:,}."
            )
        follower.check_pass(
            moves, sampling.draw(rng, 0, rows, 1, counter.passes), counter.passes + 1
        )
        if sampling.whole_first_pass and not counter.passes:
            follower.check_every_label(1, threads)
        counter.count(len(moves), follower.sums.centers, follower.sums.take_means)
    return follower, counter


def _require_one_move_each(path: Path, rows: int, passes_before: int) -> None:
    """Detours by way of far centers would crowd the wrong moves out of the costliest.

    The follower may also take a pass's moves in another order than the owner, who keeps the labels.
    """
    seen = np.zeros(rows, np.bool_)
    for iteration, moves in enumerate(path, passes_before + 1):
        if (row := find_repeat(moves, seen)) >= 0:
            raise Rejection(f"In iteration {iteration:,}, row {row:,} was moved twice.")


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


def _reason_to_replay(case: Case, sampling: Sampling) -> str | None:
    """Why to replay a run that came in one piece, if a sample has left room for doubt."""
    if case.spec.check != "exact" or sampling.size >= sampling.rows:
        return None
    if not case.run.converged:
        return "that costs little" if _replays_cheaply(sampling, case.objective.rows.size) else None
    return None if case.labelling.has_weight.all() else "a cluster is empty"


def _replays_cheaply(sampling: Sampling, values: int) -> bool:
    """Whether a replay up to the cap takes a moment, or hardly more than the samples did."""
    spec = sampling.spec
    if spec.check != "exact" or spec.max_iter is None or sampling.size >= sampling.rows:
        return False
    cells = values * spec.k * (spec.max_iter + 1)
    return cells <= MOMENT_CELLS or sampling.rows <= 2 * sampling.size


def _replay_batch(claim: Payload, objective: Objective, follower: Follower, passes: int) -> None:
    """Replay only the claim's own passes, since another pool may have made the earlier ones."""
    centers = claim.array("centers_before")
    honest = objective.fit(centers, passes - 1).labels if passes > 1 else objective.assign(centers)
    if differing := int(np.count_nonzero(honest != follower.labels)):
        raise Rejection(
            f"A replay of its last iterations labels {differing:,} of {len(honest):,} rows "
            "otherwise.",
            wrong_rows=differing,
        )
