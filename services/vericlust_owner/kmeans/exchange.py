"""One attempt: a task for each start, one claim for all their results, and the best released."""

import os
from collections.abc import Mapping, Sequence

from vericlust_common.errors import MalformedError
from vericlust_common.kinds import PlanContext
from vericlust_common.kmeans.params import ClaimParams, ResultParams, TaskParams, run_blob
from vericlust_common.kmeans.problem import Objective, read_starts
from vericlust_common.kmeans.spec import KMeansSpec, KMeansSummary
from vericlust_common.kmeans.tickets import SEALED_BYTES
from vericlust_common.plans import Check, Done, Plan, Send
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.payloads import Blob, Payload
from vericlust_owner.kmeans.traps import Traps


def plan(job: Payload, context: PlanContext) -> Plan:
    """Raises InputError if traps cannot be laid in this data, and MalformedError."""
    exchange = Exchange(job, context.secret)
    results = [output.payload for output in (yield exchange.send)]
    (checked,) = yield Check([exchange.claim(results)])
    return Done(exchange.release(results, checked.finding))


class Exchange:
    """A task for each start, one claim for all their results, and the best of them to release."""

    def __init__(self, job: Payload, secret: bytes) -> None:
        self._job = job
        self._spec = spec = job.params_as(KMeansSpec)
        self._traps = traps = Traps.design(spec, job, secret) if spec.check == "traps" else None
        self._ticket = traps.ticket.seal(secret) if traps else os.urandom(SEALED_BYTES)
        given = traps.laid_in(job) if traps else job
        params = TaskParams(
            algorithm=spec.algorithm,
            max_iter=spec.max_iter,
            history=spec.check == "steps",
            ticket=self._ticket,
        )
        starts = read_starts(given)
        if spec.n_init == 1:
            tasks = [Payload.of(params, **given.blobs)]
        else:
            tasks = [Payload.of(params, **{**given.blobs, "start": start}) for start in starts]
        center_sets = 1 + (spec.max_iter or 0) * params.history
        result_bytes = 4 * given.blobs["rows"].ref.shape[0] + center_sets * starts[0].nbytes
        self.send = Send(tasks, result_bytes)

    def claim(self, results: Sequence[Payload]) -> Payload:
        """Raises MalformedError."""
        blobs = {} if self._traps else dict(self._job.blobs)
        names = ["labels"] if self._traps else ["labels", "centers"]
        if self._spec.check == "steps":
            names.append("history")
        for index, result in enumerate(results):
            blobs |= {run_blob(name, index): blob for name, blob in _take(result, names).items()}
        reported = [result.params_as(ResultParams) for result in results]
        if any(each.ticket != self._ticket for each in reported):
            raise MalformedError("it carries the ticket of another job")
        return Payload.of(ClaimParams(spec=self._spec, results=reported), **blobs)

    def release(self, results: Sequence[Payload], finding: Finding) -> Payload:
        """The result for the client, given an accepting finding. Raises MalformedError."""
        if self._traps:
            return self._traps.strip(Objective.of(self._job, self._spec.algorithm), results[0])
        figures = finding.figures
        summary = KMeansSummary(
            inertia=float(figures["inertia"]),
            iterations=int(figures["iterations"]),
            converged=bool(figures["converged"]),
            occupied=int(figures["occupied"]),
        )
        best = results[int(figures["best_start"])]
        return Payload.of(summary, **_take(best, ["labels", "centers"]))


def _take(result: Payload, names: Sequence[str]) -> Mapping[str, Blob]:
    for name in names:
        if name not in result.blobs:
            raise MalformedError(f"the array {name!r} is missing")
    return {name: result.blobs[name] for name in names}
