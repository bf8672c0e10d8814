"""One attempt: a task for each start, one claim for all their results, and the best released."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from vericlust_common.errors import MalformedError
from vericlust_common.kinds import Check, Context, Done, Finding, Send, Step
from vericlust_common.kmeans.params import ClaimParams, ResultParams, TaskParams, run_blob
from vericlust_common.kmeans.problem import Objective, read_starts
from vericlust_common.kmeans.spec import KMeansSpec, KMeansSummary
from vericlust_common.kmeans.tickets import SEALED_BYTES
from vericlust_common.protocol.payloads import Blob, Payload
from vericlust_owner.kmeans.traps import Traps


@dataclass(frozen=True)
class _State:
    job: Payload
    spec: KMeansSpec
    traps: Traps | None
    ticket: bytes
    results: Sequence[Payload] = ()


def plan(job: Payload, context: Context) -> Send:
    """Raises InputError if traps cannot be laid in this data."""
    spec = job.params_as(KMeansSpec)
    traps = Traps.design(spec, job, context) if spec.check == "traps" else None
    given = traps.laid_in(job) if traps else job
    params = TaskParams(
        algorithm=spec.algorithm,
        max_iter=spec.max_iter,
        history=spec.check == "steps",
        ticket=traps.ticket.seal(context.secret) if traps else os.urandom(SEALED_BYTES),
    )
    starts = read_starts(given)
    if spec.n_init == 1:
        tasks = [Payload.of(params, **given.blobs)]
    else:
        tasks = [Payload.of(params, **{**given.blobs, "start": start}) for start in starts]
    center_sets = 1 + (spec.max_iter or 0) * params.history
    result_bytes = 4 * given.blobs["rows"].ref.shape[0] + center_sets * starts[0].nbytes
    return Send(_State(job, spec, traps, params.ticket), tasks, result_bytes)


def advance(state: _State, reply: Sequence[Payload] | Finding) -> Step:
    """Raises MalformedError."""
    if not isinstance(reply, Finding):
        return Check(replace(state, results=reply), _claim(state, reply))
    if state.traps:
        objective = Objective.of(state.job, state.spec.algorithm)
        return Done(state.traps.strip(objective, state.results[0]))
    figures = reply.figures
    summary = KMeansSummary(
        inertia=float(figures["inertia"]),
        iterations=int(figures["iterations"]),
        converged=bool(figures["converged"]),
        occupied=int(figures["occupied"]),
    )
    best = state.results[int(figures["best_start"])]
    return Done(Payload.of(summary, **_take(best, ["labels", "centers"])))


def _claim(state: _State, results: Sequence[Payload]) -> Payload:
    blobs = {} if state.traps else dict(state.job.blobs)
    names = ["labels"] if state.traps else ["labels", "centers"]
    if state.spec.check == "steps":
        names.append("history")
    for index, result in enumerate(results):
        blobs |= {run_blob(name, index): blob for name, blob in _take(result, names).items()}
    reported = [result.params_as(ResultParams) for result in results]
    if any(each.ticket != state.ticket for each in reported):
        raise MalformedError("it carries the ticket of another job")
    return Payload.of(ClaimParams(spec=state.spec, results=reported), **blobs)


def _take(result: Payload, names: Sequence[str]) -> Mapping[str, Blob]:
    for name in names:
        if name not in result.blobs:
            raise MalformedError(f"the array {name!r} is missing")
    return {name: result.blobs[name] for name in names}
