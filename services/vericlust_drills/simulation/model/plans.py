"""The steps of k-means's three plans, with `Work` for their tasks and `Reached` for results."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any

from vericlust_common.plans import Check, Checkpoint, Receive, Reject, Send, Step
from vericlust_drills.simulation.model.jobs import Honesty, Job, Reached, Work
from vericlust_owner.kmeans.planning import goes_in_rounds
from vericlust_owner.kmeans.rounds import tasks_per_round

CHECKPOINT_SECONDS, MAX_CLAIMS = 2.0, 16
"""As in the real plan of a job in rounds."""
Plan = Generator[Step | float, Any, Honesty]
"""It yields a step, or the seconds of the owner's own work, and returns what it releases."""


@dataclass(frozen=True, slots=True)
class Context:
    """What a plan may ask the owner."""

    slots_for: Callable[[str], tuple[int, int]]
    now: Callable[[], float]


def plan(job: Job, context: Context) -> Plan:
    shape = job.shape
    if not shape.follows_path:
        return _exchange(job)
    if shape.spec.shards:
        divided = shape.spec.shards > 1
    else:
        divided = goes_in_rounds(shape.rows, shape.spec.k, context.slots_for(job.id)[0])
    return _rounds(job, context) if divided else _stream(job)


def _exchange(job: Job) -> Plan:
    """One task, and one check of its end."""
    shape = job.shape
    outputs = yield _send_run(job, 0)
    while not outputs[-1].final:
        outputs = yield Receive()
    honesty: Honesty = outputs[-1].payload.honesty
    rows = 0 if shape.spec.check == "traps" else shape.rows.nbytes
    seconds = shape.timings.check * job.length
    yield shape.timings.plan
    yield _check([Work(job, seconds, range(1), rows, "", shape.label_bytes, 0, honesty)])
    return honesty


def _stream(job: Job) -> Plan:
    """One task, whose parts are checked and kept as they come."""
    shape, timings, kept = job.shape, job.shape.timings, job.checkpoint
    outputs = yield _send_run(job, kept.passes)
    while True:
        reached: Reached = outputs[-1].payload
        final, passes = outputs[-1].final, range(kept.passes, reached.passes)
        key = job.id if shape.long or not final else ""
        seconds = timings.check * job.length / timings.passes
        rows, labels = shape.rows.nbytes, shape.label_bytes
        yield timings.plan * len(passes) / timings.passes
        yield _check([Work(job, seconds, passes, rows, key, labels, 0, reached.honesty)])
        if final:
            return reached.honesty
        kept = reached
        yield _checkpoint(kept)
        outputs = yield Receive()


def _rounds(job: Job, context: Context) -> Plan:
    """Each pass is divided among all pools, and its check among the verifiers."""
    timings, honesty, saved = job.shape.timings, job.checkpoint.honesty, context.now()
    for done in range(job.checkpoint.passes + 1, timings.passes + 1):
        honesty = max(honesty, (yield from _round(job, context)))
        if done < timings.passes and context.now() - saved >= CHECKPOINT_SECONDS:
            yield _checkpoint(Reached(done, honesty))
            saved = context.now()
    return honesty


def _round(job: Job, context: Context) -> Plan:
    shape, timings, rows = job.shape, job.shape.timings, job.shape.rows
    count = shape.spec.shards or tasks_per_round(rows, context.slots_for(job.id)[0])
    count, length = min(count, len(rows)), job.length / timings.passes
    seconds, size = timings.compute * length / count, rows.nbytes // count
    labelled: dict[int, Any] = {}
    while True:
        missing = [task for task in range(count) if task not in labelled]
        keys = [f"{job.id} {task}/{count}" for task in missing]
        tasks: list[Any] = [
            Work(job, seconds, range(1), size, key, shape.center_bytes, shape.label_bytes // count)
            for key in keys
        ]
        outputs = yield Send(tasks, shape.label_bytes, spread=True, cache_keys=keys)
        labelled.update(zip(missing, outputs, strict=True))
        parts = min(max(context.slots_for(job.id)[1], 1), len(rows.blobs), MAX_CLAIMS, count)
        worst = [
            max((labelled[task] for task in range(part, count, parts)), key=_honesty_of)
            for part in range(parts)
        ]
        yield timings.plan / timings.passes
        checked = yield _check(
            [
                Work(
                    job,
                    timings.check * length / parts,
                    range(1),
                    rows.nbytes // parts,
                    f"{job.id} {part}/{parts}",
                    shape.center_bytes + shape.label_bytes // parts,
                    0,
                    _honesty_of(output),
                )
                for part, output in enumerate(worst)
            ]
        )
        pairs = zip(worst, checked, strict=True)
        caught = sorted({output.attempt for output, check in pairs if not check.finding.accepted})
        if not caught:
            return max(map(_honesty_of, worst))
        for attempt in caught:
            yield Reject(attempt, "The check found a shard wrong.")
        labelled = {task: each for task, each in labelled.items() if each.attempt not in caught}


def _send_run(job: Job, first_pass: int) -> Send:
    shape, timings = job.shape, job.shape.timings
    key, seconds = job.id if shape.long else "", timings.compute * job.length / timings.passes
    others = shape.center_bytes + shape.label_bytes * bool(first_pass)
    passes = range(first_pass, timings.passes)
    task: Any = Work(job, seconds, passes, shape.rows.nbytes, key, others, shape.label_bytes)
    return Send(
        [task],
        shape.send.result_bytes,
        streams=True,
        cache_keys=[key] if key else (),
        silence_seconds=shape.send.silence_seconds,
    )


def _check(claims: Sequence[Any]) -> Check:
    keys = [claim.cache_key for claim in claims] if claims[0].cache_key else ()
    return Check(claims, keys, in_receipt=False)


def _checkpoint(reached: Any) -> Checkpoint:
    return Checkpoint(reached)


def _honesty_of(output: Any) -> Honesty:
    honesty: Honesty = output.payload.honesty
    return honesty
