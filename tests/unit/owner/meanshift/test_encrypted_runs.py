"""Jobs under real encryption, in embedded mode."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from benchmarks.encrypted_accuracy import encrypted, twin
from benchmarks.encrypted_data import gaussians
from vericlust_common.kinds import Context
from vericlust_common.meanshift.params import ShiftClaim
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.plans import Check, Done, Send
from vericlust_common.protocol.payloads import Blob, Payload
from vericlust_owner.meanshift import admit, advance, plan, preview, workload
from vericlust_verifier.meanshift import check
from vericlust_worker.meanshift import CHEATS, compute

CONTEXT = Context(bytes(32))
CENTERS = np.array([[0, 0], [10, 10]])
SMALL = gaussians("one block", CENTERS, 40)
MEDIUM = gaussians("two blocks", CENTERS, 600)
BIG = gaussians("three blocks", CENTERS, 20_000)
WIDE_KERNEL = 4.0


@pytest.fixture(autouse=True)
def _one_block_a_task(monkeypatch):
    """So that it does not take a large job to make several tasks."""
    monkeypatch.setattr(workload, "_MOST_HELD", 1)


@pytest.mark.parametrize(
    ("rows", "spec"),
    [
        (np.vstack([[[0, 1e6]], MEDIUM.rows + 1e3]), MeanShiftSpec(labelling="worker")),
        (BIG.rows[:1100], MeanShiftSpec(bandwidth=WIDE_KERNEL)),
        (BIG.rows, MeanShiftSpec(assisted=True, labelling="worker")),
        (SMALL.rows, MeanShiftSpec(assisted=True, kernel="paper")),
        # The middle of these rows' box is farther from them than they are from each other.
        (gaussians("", 90 * np.eye(14), 70).rows, MeanShiftSpec(assisted=True)),
        (np.tile(SMALL.rows, 5), MeanShiftSpec(assisted=True, components=2, labelling="worker")),
    ],
    ids=["outlier", "sampled", "assisted", "paper", "simplex", "components"],
)
def test_the_encrypted_run_gives_the_result_of_its_plaintext_twin(rows, spec):
    outcome, expected = encrypted(rows, spec), twin(rows, spec)
    assert outcome.accepted
    assert outcome.summary["settled"]
    centers = expected.array("centers")
    assert outcome.centers.shape == centers.shape
    # One step of the rounding, which is at most a hundredth of the bandwidth.
    error = outcome.centers[outcome.labels] - centers[expected.array("labels")]
    assert np.abs(error).max() <= 0.0101 * outcome.summary["bandwidth"]
    checks = [finding.check for finding in outcome.receipt.findings]
    assert len(checks) == outcome.summary["exchanges"]
    assert (checks[-1] == "labels") == (spec.labelling == "worker")


def test_two_repeated_values_are_two_clusters_after_one_exchange():
    rows = np.repeat([[4.0], [8.0]], 4, axis=0)
    outcome = encrypted(rows, MeanShiftSpec())
    assert outcome.centers[outcome.labels] == pytest.approx(rows, abs=0.01)
    assert (outcome.summary["clusters"], outcome.summary["exchanges"]) == (2, 1)


def test_equal_rows_are_one_cluster():
    outcome = encrypted(np.full((5, 2), 3.14159), MeanShiftSpec())
    assert outcome.centers.tolist() == [[3.14159, 3.14159]]
    assert outcome.labels.tolist() == [0] * 5


@pytest.mark.parametrize("cheat", [*CHEATS, "malformed", "oversized", "replay"])
def test_every_cheat_is_rejected_in_assisted_mode(cheat):
    spec = MeanShiftSpec(bandwidth=WIDE_KERNEL, assisted=True, labelling="worker")
    outcome = encrypted(MEDIUM.rows, spec, cheat)
    assert not outcome.accepted
    assert outcome.result is None


@pytest.fixture(scope="module")
def one_shot_job():
    return admit(Payload.of(MeanShiftSpec(bandwidth=WIDE_KERNEL), rows=MEDIUM.rows))


@pytest.fixture(scope="module")
def honest_exchange(one_shot_job):
    send = plan(one_shot_job, CONTEXT)
    results = [compute(task) for task in send.tasks]
    return send, results, advance(send.state, results).claim


@pytest.mark.parametrize(
    ("cheat", "reason"),
    [
        ("skip-rounds", "round 1"),
        ("unmoved-dusts", "round 1"),
        ("noise", "round 1"),
        ("drop-blocks", "sums"),
        ("double-blocks", "sums"),
    ],
)
def test_every_cheat_is_rejected_in_one_shot_mode_with_no_figure(one_shot_job, cheat, reason):
    send = plan(one_shot_job, CONTEXT)
    results = [CHEATS[cheat](task, np.random.default_rng(0)) for task in send.tasks]
    finding = check(advance(send.state, results).claim, CONTEXT)
    assert not finding.accepted
    assert reason in finding.statement
    assert not finding.figures
    assert not any(map(str.isdigit, finding.statement.replace("round 1", "")))


def test_each_attempt_has_its_own_key_so_an_earlier_result_is_rejected(
    one_shot_job, honest_exchange
):
    _, results, claim = honest_exchange
    assert check(claim, CONTEXT).accepted
    assert not check(advance(plan(one_shot_job, CONTEXT).state, results).claim, CONTEXT).accepted


@pytest.mark.parametrize("name", ["sums", "moved"])
def test_an_error_beyond_the_stated_tolerance_is_rejected_wherever_it_is(honest_exchange, name):
    claim = honest_exchange[2]
    figures, values = check(claim, CONTEXT).figures, claim.array(name)
    bandwidth = claim.params_as(ShiftClaim).kernel.bandwidth
    if name == "sums":
        sizes = (
            figures["sum_tolerance"] * values[..., -1].max() * np.array([bandwidth, bandwidth, 1])
        )
    else:
        sizes = figures["position_tolerance"] * np.array([bandwidth, bandwidth])
    assert figures["sum_tolerance"] < 1e-3
    assert figures["position_tolerance"] < 0.02
    for place in np.ndindex(values.shape):
        for error in 1.3 * sizes[place[-1]], np.nan:
            wrong = values.copy()
            wrong[place] += error
            altered = replace(claim, blobs={**claim.blobs, name: Blob(wrong)})
            assert not check(altered, CONTEXT).accepted


def test_the_preview_foretells_the_upload(honest_exchange):
    blobs = {id(blob): blob for task in honest_exchange[0].tasks for blob in task.blobs.values()}
    uploaded = sum(blob.read().size for blob in blobs.values())
    foretold = preview(MEDIUM.rows, MeanShiftSpec(bandwidth=WIDE_KERNEL)).upload_bytes
    assert uploaded <= foretold <= 1.3 * uploaded


def test_rows_spread_over_tasks_and_one_block_dropped_by_one_of_them_shows():
    step = plan(admit(Payload.of(MeanShiftSpec(assisted=True), rows=BIG.rows)), CONTEXT)
    while len(step.tasks) == 1:
        step = advance(step.state, [compute(step.tasks[0])])
        assert isinstance(step, Check)  # Nothing goes back to the pool unchecked.
        step = advance(step.state, check(step.claim, CONTEXT))
        assert isinstance(step, Send)
    *others, last = step.tasks
    results = [*map(compute, others), CHEATS["drop-blocks"](last, np.random.default_rng(0))]
    assert not check(advance(step.state, results).claim, CONTEXT).accepted


def test_a_job_that_the_first_release_admitted_gets_its_warnings_too():
    job = admit(Payload.of(MeanShiftSpec(bandwidth=WIDE_KERNEL, clusters=5), rows=SMALL.rows))
    params = msgspec.msgpack.decode(job.params)
    warnings = params.pop("warnings")
    step = plan(Payload.of(params, rows=SMALL.rows), CONTEXT)
    step = advance(step.state, [compute(task) for task in step.tasks])
    done = advance(step.state, check(step.claim, CONTEXT))
    assert isinstance(done, Done)
    assert msgspec.msgpack.decode(done.result.params)["warnings"] == warnings != []
