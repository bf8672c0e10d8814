"""A job whose check looks only at finished runs: one claim on them all, and the best released."""

import os
from collections.abc import Mapping, Sequence

from vericlust_common.errors import MalformedError
from vericlust_common.kinds import PlanContext
from vericlust_common.kmeans.params import ResultClaim, ResultParams, run_blob
from vericlust_common.kmeans.paths import Path
from vericlust_common.kmeans.problem import Objective, read_starts
from vericlust_common.kmeans.spec import KMeansSpec, KMeansSummary
from vericlust_common.kmeans.tickets import SEALED_BYTES
from vericlust_common.plans import Check, Done, Plan, Receive, TaskOutput
from vericlust_common.protocol.findings import Finding
from vericlust_common.protocol.payloads import Array, Blob, Payload
from vericlust_common.shards import Shards
from vericlust_owner.kmeans.tasks import RESULT_BLOBS, first_centers, run_send, task_params
from vericlust_owner.kmeans.traps import Traps


def plan(job: Payload, context: PlanContext) -> Plan:
    """Raises InputError if traps cannot be laid in this data, and MalformedError."""
    exchange = Exchange(job, context.secret)
    outputs = yield exchange.send
    while not exchange.take_in(outputs):
        outputs = yield Receive()
    results = exchange.results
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
        params = task_params(job, spec, self._ticket)
        rows = Shards.of(given)
        starts = [given.blobs["start"]] if spec.n_init == 1 else map(Blob, read_starts(given))
        weights = given.blobs.get("weights")
        tasks = [
            Payload.of(params, **rows.blobs, weights=weights, start=first_centers(each, spec))
            for each in starts
        ]
        self.send = run_send(tasks, rows, spec)
        self._results: dict[int, Payload] = {}
        self._earlier_labels: Array | None = None
        """Under traps: the labels before the last pass, whose means a capped run's centers are."""

    @property
    def results(self) -> list[Payload]:
        return [self._results[task] for task in sorted(self._results)]

    def take_in(self, outputs: Sequence[TaskOutput]) -> bool:
        """Keep the final results, and return whether all have come. Raises MalformedError."""
        for output in outputs:
            if output.final:
                self._results[output.task] = output.payload
            if self._traps and self._spec.max_iter and "moves" in output.payload.blobs:
                rows, k = self._traps.ticket.rows, self._traps.ticket.clusters
                path = Path.read(output.payload, rows, k)
                passes = len(path) - output.final
                self._earlier_labels = path.applied_to(self._earlier_labels, rows, passes)
        return len(self._results) == len(self.send.tasks)

    def claim(self, results: Sequence[Payload]) -> Payload:
        """Raises MalformedError."""
        blobs = {} if self._traps else dict(self._job.blobs)
        names = ["labels"] if self._traps else ["labels", "centers"]
        for index, result in enumerate(results):
            if extra := result.blobs.keys() - RESULT_BLOBS:
                raise MalformedError(f"it has an array {min(extra)!r}, which was not asked for")
            blobs |= {run_blob(name, index): blob for name, blob in _take(result, names).items()}
        reported = [result.params_as(ResultParams) for result in results]
        if any(each.ticket != self._ticket for each in reported):
            raise MalformedError("it carries the ticket of another job")
        return Payload.of(ResultClaim(spec=self._spec, results=reported), **blobs)

    def release(self, results: Sequence[Payload], finding: Finding) -> Payload:
        """The result for the client, given an accepting finding. Raises MalformedError."""
        if self._traps:
            return self._traps.strip(
                Objective.of(self._job, self._spec), results[0], self._earlier_labels
            )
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
