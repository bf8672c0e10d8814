"""Each start runs freely on one worker, which reports its path in batches as it goes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from vericlust_common.errors import MalformedError
from vericlust_common.kmeans.params import PathClaim
from vericlust_common.kmeans.paths import PassCounter, Path
from vericlust_common.plans import Check, CheckOutput, Plan, Receive, Send, TaskOutput
from vericlust_common.protocol.payloads import Blob, Payload
from vericlust_owner.kmeans.runs import OpenRun, Runs
from vericlust_owner.kmeans.tasks import RESULT_BLOBS, is_long, run_send


class _Batch(NamedTuple):
    """The passes of one run that are being checked."""

    start: int
    path: Path
    claim: Payload
    result: Payload | None


def plan(runs: Runs) -> Plan:
    """Raises MalformedError."""
    starts, rows = list(runs.open), runs.rows
    send: Send = run_send([_task(runs, run) for run in runs.open.values()], rows, runs.spec)
    outputs: list[TaskOutput] = yield send
    while True:
        by_start = defaultdict(list)
        for output in outputs:
            by_start[starts[output.task]].append(output)
        batches = [_batch(runs, start, parts) for start, parts in by_start.items()]
        more_to_come = is_long(rows, runs.spec) or any(each.result is None for each in batches)
        checked = yield Check(
            [each.claim for each in batches],
            cache_keys=[_first_shard(runs)] * len(batches) if more_to_come else (),
            cached_blobs=[*rows.blobs, "weights"] if more_to_come else (),
            in_receipt=False,
        )
        runs.attempts.add(outputs[0].attempt)
        counters = [_take_in(runs, *each) for each in zip(batches, checked, strict=True)]
        if not runs.open:
            return runs.done()
        *_, last_moves = batches[0].path
        yield runs.checkpoint(counters[0].passes, len(last_moves))
        outputs = yield Receive()


def _task(runs: Runs, run: OpenRun) -> Payload:
    params = runs.task_params(resumes=run.counter) if run.labels else runs.task_params()
    return Payload.of(
        params, **runs.rows.blobs, weights=runs.weights, start=run.centers, labels=run.labels
    )


def _batch(runs: Runs, start: int, parts: Sequence[TaskOutput]) -> _Batch:
    """Join the parts that have come for one run into one claim."""
    run, result = runs.open[start], parts[-1].payload if parts[-1].final else None
    reported = runs.result_params(result, RESULT_BLOBS) if result else None
    paths = [Path.read(part.payload, len(runs.rows), runs.spec.k) for part in parts]
    path = Path.of([moves for each in paths for moves in each]) if paths[1:] else paths[0]
    # A lone part's blobs are hashed already.
    blobs = dict(path.blobs) if paths[1:] else {n: parts[0].payload.blobs[n] for n in path.blobs}
    ending: dict[str, Blob] = {}
    if result:
        if missing := RESULT_BLOBS - result.blobs.keys():
            raise MalformedError(f"the array {min(missing)!r} is missing")
        ending = {
            "start": run.start,
            **{name: result.blobs[name] for name in ("labels", "centers")},
        }
    claim = Payload.of(
        PathClaim(spec=runs.spec, counter=run.counter, digest=run.digest, result=reported),
        **runs.rows.blobs,
        weights=runs.weights,
        tops=runs.tops,
        centers_before=run.centers,
        labels_before=run.labels,
        **blobs,
        **ending,
    )
    return _Batch(start, path, claim, result)


def _take_in(runs: Runs, batch: _Batch, checked: CheckOutput) -> PassCounter:
    """Move a run on by a batch that has passed, and return its count."""
    run = runs.open[batch.start]
    run.counter = checked.payload.params_as(PassCounter)
    if batch.result:
        assert checked.verdict
        run.labels, run.centers = batch.result.blobs["labels"], batch.result.blobs["centers"]
        runs.finish(batch.start, run, float(checked.finding.figures["inertia"]), [checked.verdict])
    else:
        before = run.labels.read() if run.labels else None
        run.labels = Blob(batch.path.applied_to(before, len(runs.rows)))
        run.centers = checked.payload.blobs["centers"]
        run.passed([batch.claim])
    return run.counter


def _first_shard(runs: Runs) -> str:
    return next(iter(runs.rows.blobs.values())).ref.sha256
