"""A job's result does not depend on its shards, its workers or its interruptions."""

from dataclasses import dataclass
from itertools import cycle, pairwise

import msgspec
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.unit.common.kmeans.reference import jobs
from vericlust import InputError, Job, JobOptions, KMeansSpec, run
from vericlust.embedded import Embedded
from vericlust_common.errors import MalformedError
from vericlust_common.kmeans import lloyd
from vericlust_common.kmeans.points import as_points
from vericlust_common.protocol.events import Action
from vericlust_common.protocol.payloads import Blob, BlobRef, Manifest, Payload
from vericlust_common.protocol.receipts import Receipt, sign_receipt
from vericlust_common.shards import Shards, shard_name
from vericlust_owner.kmeans import rounds
from vericlust_owner.kmeans.planning import goes_in_rounds
from vericlust_owner.scheduling import Scheduler
from vericlust_worker.handler import handle_honestly
from vericlust_worker.kmeans import tasks

ROWS = np.random.default_rng(0).normal(size=(3000, 3))


@dataclass
class StoredInShards:
    """A job as a client sends a large one."""

    job: Job
    count: int
    attachment = None

    def request(self):
        whole, count = self.job.request(), min(self.count, len(self.job.rows))
        parts = np.array_split(self.job.rows, count)
        shards = {shard_name(index, count): part for index, part in enumerate(parts)}
        others = {name: blob for name, blob in whole.blobs.items() if name != "rows"}
        return Payload(whole.params, Payload.of(None, **shards, **others).blobs)


class Preempted:
    """An honest worker that dies after so many reports, each time anew."""

    def __init__(self, lifetimes):
        self._lifetimes = cycle(lifetimes)
        self.deaths = 0

    def __call__(self, message, task, context):
        left = next(self._lifetimes)

        def report(part):
            nonlocal left
            context.report(part)
            if not (left := left - 1):
                self.deaths += 1
                raise SystemError("preempted")

        return handle_honestly(message, task, type(context)(context.threads, report))


def lose_some_rounds(patch, every):
    """Make the owner's plan crash after every few checkpoints, as a restart of it would."""
    plan = rounds.plan

    def crashing(runs):
        steps, reply, checkpoints = plan(runs), None, 0
        while checkpoints < every:
            try:
                step = steps.send(reply)
            except StopIteration as end:
                return end.value
            reply = yield step
            checkpoints += type(step).__name__ == "Checkpoint"
        raise MemoryError

    patch.setattr(rounds, "plan", crashing)


@pytest.fixture
def eager(monkeypatch):
    """Workers report, and the owner stores a checkpoint, after every pass."""
    report_every_pass(monkeypatch)


def report_every_pass(patch):
    patch.setattr(tasks, "_REPORT_SECONDS", 0)
    patch.setattr(tasks, "_REPORT_SECONDS_PER_VALUE", 0)
    patch.setattr(rounds, "_CHECKPOINT_SECONDS", 0)


def with_verifiers(patch, count):
    patch.setattr(Scheduler, "slots_for", lambda *_: (1, count))


@settings(max_examples=120)
@given(
    job=jobs(sizes=(7, 150, 700), widths=(1, 3, 17), ks=(1, 3, 21)),
    dtype=st.sampled_from([np.float64, np.float32, np.float16]),
    metric=st.sampled_from(["euclidean", "cosine"]),
    max_iter=st.sampled_from([None, 1, 5]),
    check=st.sampled_from(["exact", "steps"]),
    stored=st.integers(1, 4),
    shards=st.integers(1, 6),
    pools=st.integers(1, 3),
    verifiers=st.integers(1, 3),
    own_moves=st.sampled_from([0, 12]),
    lifetimes=st.lists(st.integers(1, 6), min_size=1, max_size=3),
)
def test_labels_and_centers_are_the_same_bit_for_bit(
    job, dtype, metric, max_iter, check, stored, shards, pools, verifiers, own_moves, lifetimes
):
    if not 1e-30 < np.abs(job.rows).max() < min(1e30, float(np.finfo(dtype).max)):
        dtype = np.float64
    rows = job.rows.astype(dtype)
    spec = KMeansSpec(
        k=len(job.start), metric=metric, max_iter=max_iter, check=check, shards=shards
    )
    embedded = Embedded({f"pool-{number}": Preempted(lifetimes) for number in range(pools)}, 1)
    with pytest.MonkeyPatch.context() as patch:
        report_every_pass(patch)
        with_verifiers(patch, verifiers)
        patch.setattr(rounds, "_OWN_MOVES_PER_SUM", own_moves)
        lose_some_rounds(patch, every=lifetimes[0])
        try:
            outcome = embedded.run(StoredInShards(Job(spec, rows, job.start, job.weights), stored))
        except InputError:
            assume(False)
    points, start = as_points(rows, metric), as_points(job.start, metric)
    plain = lloyd.fit(points, start, weights=job.weights, max_iter=max_iter, metric=metric)
    assert np.array_equal(outcome.labels, plain.labels)
    assert outcome.centers.tobytes() == plain.centers.tobytes()
    assert outcome.summary["iterations"] == plain.iterations
    assert all(outcome.receipt.verify(embedded.keys))
    assert "rejected" not in {attempt.state for attempt in outcome.receipt.attempts}


@pytest.mark.parametrize("shards", [1, 3])
def test_the_best_of_several_starts_survives_interruptions(eager, monkeypatch, shards):
    expected = run(Job(KMeansSpec(k=6, n_init=4, max_iter=30), ROWS))
    lose_some_rounds(monkeypatch, every=7)
    embedded = Embedded({"spot": Preempted([7])})
    outcome = embedded.run(Job(KMeansSpec(k=6, n_init=4, max_iter=30, shards=shards), ROWS))
    assert outcome.receipt.released == expected.receipt.released
    assert all(outcome.receipt.verify(embedded.keys))


def test_a_loss_after_progress_uses_up_no_attempt_and_repeats_no_iteration(eager):
    worker, events = Preempted([2]), []
    job, options = Job(KMeansSpec(k=6), ROWS), JobOptions(max_attempts=1)
    outcome = Embedded({"spot": worker}).run(job, options, events.append)
    assert worker.deaths > 5
    assert len(outcome.receipt.attempts) == 1
    progress = [each for each in events if each.action is Action.JOB_PROGRESS]
    assert [each.iteration for each in progress] == list(range(1, outcome.summary["iterations"]))
    assert progress[0].moving == 1 > progress[1].moving > 0
    assert progress[-1].seconds_left is not None


@pytest.mark.parametrize("shards", [1, 4])
def test_a_pool_that_is_caught_late_is_named_and_its_checked_work_stands(eager, shards):
    sent = []

    def turns_bad(message, task, context):
        def report(part):
            sent.append(part)
            context.report(part if len(sent) < 5 else Payload.of(None))

        result = handle_honestly(message, task, type(context)(context.threads, report))
        sent.append(result)
        labels = np.zeros_like(result.array("labels"))
        return (
            result
            if len(sent) < 5
            else Payload(result.params, Payload.of(None, labels=labels).blobs)
        )

    embedded = Embedded({"bad": turns_bad, "good": handle_honestly})
    outcome = embedded.run(Job(KMeansSpec(k=6, shards=shards), ROWS))
    assert outcome.receipt.released == run(Job(KMeansSpec(k=6), ROWS)).receipt.released
    states = {each.pool: each.state for each in outcome.receipt.attempts}
    assert states == {"bad": "rejected", "good": "accepted"}
    assert "bad was caught" in outcome.summary["warnings"][0]


def test_a_pool_gets_only_the_rows_that_it_is_to_label():
    seen = {"a": [], "b": []}

    def watching(message, task, context):
        seen[message.pool].append(len(Shards.of(task)))
        return handle_honestly(message, task, context)

    Embedded(dict.fromkeys(seen, watching)).run(Job(KMeansSpec(k=6, shards=2, max_iter=3), ROWS))
    assert seen == {"a": [1500] * 4, "b": [1500] * 4}


def test_a_receipt_without_one_verifiers_part_is_not_valid(monkeypatch):
    with_verifiers(monkeypatch, 3)
    embedded = Embedded()
    receipt = embedded.run(StoredInShards(Job(KMeansSpec(k=3, shards=3), ROWS), 3)).receipt
    assert (len(receipt.verdicts), len(receipt.findings)) == (3, 1)
    forged = resigned(embedded, receipt, verdicts=receipt.verdicts[:2])
    with pytest.raises(MalformedError, match="lacks the verdict"):
        forged.verify(embedded.keys)


def resigned(embedded, receipt, **changes):
    fields = {
        "attempts": receipt.attempts,
        "verdicts": receipt.verdicts,
        "summary": receipt.summary,
    }
    text = sign_receipt(
        embedded._owner_key,
        keys=embedded.keys,
        isolated=False,
        job=receipt.job,
        kind=receipt.kind,
        request=Manifest(msgspec.msgpack.encode(receipt.parameters), receipt.inputs),
        attachment=None,
        result=Manifest(b"", receipt.released),
        **fields | changes,
    )
    return Receipt.from_json(text)


@pytest.mark.parametrize(
    "spec", [{"check": "traps"}, {"check": "sample"}, {"algorithm": "kmedians"}]
)
def test_a_job_that_cannot_be_divided_refuses_shards(spec):
    with pytest.raises(InputError, match="one task on one worker"):
        run(Job(KMeansSpec(k=3, shards=2, **spec), ROWS))


@pytest.mark.parametrize(
    ("shards", "shape", "k", "slots", "expected"),
    [
        (1, (500_000, 3), 1000, 8, 1),
        (4, (2_000_000, 4), 100, 8, 1),
        (48, (21_845, 384), 4096, 1, 6),
        (1, (200_000, 384), 4096, 1, 1),
        (1, (400_000, 384), 4096, 8, 32),
    ],
)
def test_only_a_large_job_goes_in_rounds(shards, shape, k, slots, expected):
    blob = Blob(b"", BlobRef("0" * 64, "float32", shape))
    rows = Shards({shard_name(index, shards): blob for index in range(shards)})
    assert (
        rounds.tasks_per_round(rows, slots) if goes_in_rounds(rows, k, slots) else 1
    ) == expected


@given(st.lists(st.integers(1, 5), min_size=1, max_size=5), st.data())
def test_any_range_of_a_table_in_shards_is_that_range_of_the_whole(sizes, data):
    edges, whole = np.cumsum([0, *sizes]), np.arange(2.0 * sum(sizes)).reshape(-1, 2)
    parts = {shard_name(at, len(sizes)): whole[a:b] for at, (a, b) in enumerate(pairwise(edges))}
    rows = Shards.of(Payload.of(None, **parts))
    begin = data.draw(st.integers(0, len(whole) - 1))
    end = data.draw(st.integers(begin + 1, len(whole)))
    assert np.array_equal(rows[begin:end], whole[begin:end])
    assert np.array_equal(
        np.vstack([each.read() for each in rows.between(begin, end)]), whole[begin:end]
    )
