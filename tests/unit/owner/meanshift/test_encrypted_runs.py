"""Jobs under real encryption, in embedded mode."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from benchmarks.encrypted_accuracy import encrypted, simulated
from benchmarks.encrypted_data import gaussians
from vericlust_common.kinds import CheckContext, PlanContext
from vericlust_common.meanshift.geometry import nearest_center
from vericlust_common.meanshift.kernel import Kernel
from vericlust_common.meanshift.params import ShiftClaim, ShiftTask
from vericlust_common.meanshift.profile import Profile
from vericlust_common.meanshift.spec import MeanShiftSpec
from vericlust_common.plans import Check, Send, TaskOutput
from vericlust_common.protocol.payloads import Blob, Payload
from vericlust_owner.meanshift import admit, plan, prepare, preview, workload
from vericlust_owner.meanshift.procedure import Circuit
from vericlust_verifier.meanshift import check
from vericlust_worker.meanshift import CHEATS, compute

CENTERS = np.array([[0, 0], [10, 10]])
SMALL = gaussians("one block", CENTERS, 40)
MEDIUM = gaussians("two blocks", CENTERS, 600)
BIG = gaussians("three blocks", CENTERS, 20_000)
WIDE_KERNEL = 4.0
ONE_SHOT = MeanShiftSpec(bandwidth=WIDE_KERNEL, labelling="worker")


def prepared(spec, rows):
    return prepare(admit(Payload.of(spec, rows=rows)).job, lambda: None)


def started(job):
    """A plan, and the tasks that it sends first."""
    steps = plan(job, PlanContext(bytes(32)))
    return steps, next(steps).tasks


def claim_about(steps, results):
    step = steps.send([TaskOutput(*each) for each in enumerate(results)])
    assert isinstance(step, Check)  # Nothing goes back to the pool unchecked.
    (claim,) = step.claims
    return claim


def checked(claim):
    return check(claim, CheckContext(bytes(32)))


@pytest.fixture(autouse=True)
def _one_block_a_task(monkeypatch):
    """So that it does not take a large job to make several tasks."""
    monkeypatch.setattr(workload, "_MOST_HELD", 1)


@pytest.mark.parametrize(
    ("rows", "spec"),
    [
        (np.vstack([[[0, 1e6]], MEDIUM.rows + 1e3]), MeanShiftSpec(labelling="worker")),
        (BIG.rows[:1100], MeanShiftSpec(bandwidth=WIDE_KERNEL, labelling="worker")),
        (BIG.rows, MeanShiftSpec(assisted=True, labelling="worker")),
        (SMALL.rows, MeanShiftSpec(assisted=True, kernel="paper")),
        # The middle of these rows' box is farther from them than they are from each other.
        (gaussians("", 90 * np.eye(14), 70).rows, MeanShiftSpec(assisted=True)),
        (np.tile(SMALL.rows, 5), MeanShiftSpec(assisted=True, components=2, labelling="worker")),
    ],
    ids=["outlier", "sampled", "assisted", "paper", "simplex", "components"],
)
def test_the_encrypted_run_gives_the_result_of_its_simulation_in_plaintext(rows, spec):
    outcome, expected = encrypted(rows, spec), simulated(rows, spec)
    assert outcome.accepted
    assert outcome.summary["settled"]
    centers = expected.array("centers")
    assert outcome.centers.shape == centers.shape
    # One step of the rounding, which is at most a hundredth of the bandwidth.
    error = outcome.centers[outcome.labels] - centers[expected.array("labels")]
    assert np.abs(error).max() <= 0.0101 * outcome.summary["bandwidth"]
    checks = [finding.check for finding in outcome.receipt.findings]
    assert (checks[-1] == "labels") == (spec.labelling == "worker")
    assert outcome.summary["exchanges"] == (len(checks) if spec.assisted else 1)


def test_two_repeated_values_are_two_clusters_after_one_exchange():
    rows = np.repeat([[4.0], [8.0]], 4, axis=0)
    outcome = encrypted(rows, MeanShiftSpec())
    assert outcome.centers[outcome.labels] == pytest.approx(rows, abs=0.01)
    assert (outcome.summary["clusters"], outcome.summary["exchanges"]) == (2, 1)


def test_equal_rows_are_one_cluster():
    outcome = encrypted(np.full((5, 2), 3.14159), MeanShiftSpec(labelling="worker"))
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
    return prepared(ONE_SHOT, MEDIUM.rows)


@pytest.fixture(scope="module")
def honest_exchange(one_shot_job):
    steps, tasks = started(one_shot_job)
    results = [compute(task) for task in tasks]
    return tasks, results, claim_about(steps, results)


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
    steps, tasks = started(one_shot_job)
    results = [CHEATS[cheat](task, np.random.default_rng(0)) for task in tasks]
    finding = checked(claim_about(steps, results)).finding
    assert not finding.accepted
    assert reason in finding.statement
    assert not finding.figures
    assert not any(map(str.isdigit, finding.statement.replace("round 1", "")))


def test_each_attempt_has_its_own_key_so_an_earlier_result_is_rejected(
    one_shot_job, honest_exchange
):
    _, results, claim = honest_exchange
    assert checked(claim).finding.accepted
    assert not checked(claim_about(started(one_shot_job)[0], results)).finding.accepted


@pytest.mark.parametrize("name", ["sums", "moved"])
def test_an_error_beyond_the_stated_tolerance_is_rejected_wherever_it_is(honest_exchange, name):
    claim = honest_exchange[2]
    figures, values = checked(claim).finding.figures, claim.array(name)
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
            assert not checked(altered).finding.accepted


def test_the_preview_foretells_the_upload_and_the_download(honest_exchange):
    foretold = preview(MEDIUM.rows, ONE_SHOT)
    tasks, results, _ = honest_exchange
    for payloads, size in (tasks, foretold.upload_bytes), (results, foretold.download_bytes):
        blobs = {id(blob): blob for payload in payloads for blob in payload.blobs.values()}
        moved = sum(blob.read().size for blob in blobs.values())
        assert moved <= size <= 1.3 * moved


def test_wrong_distances_beside_right_sums_are_rejected_without_another_exchange(one_shot_job):
    steps, tasks = started(one_shot_job)
    results = [CHEATS["mislabel"](task, np.random.default_rng(0)) for task in tasks]
    sums = checked(claim_about(steps, results))
    (claim,) = steps.send([sums]).claims
    labels = checked(claim).finding
    assert sums.finding.accepted
    assert (labels.check, labels.accepted, labels.figures) == ("labels", False, {})


def test_rows_near_a_border_get_their_nearest_center_from_dusts_that_rotate_past_them():
    rows = gaussians("bridged", np.array([[0], [12]]), 8500).rows
    rows[::100] = np.linspace(5.8, 6.2, 85)[:, None]
    kernel = Kernel.of("chebyshev", bandwidth=0.2, depth=3)
    circuit = Circuit(Profile.fitting(3, rounds=2), kernel, dusts=8, climbs=1, distances=True)
    params = {"spec": ONE_SHOT, "circuit": circuit, "warnings": []}
    steps = plan(Payload.of(params, rows=rows), PlanContext(bytes(32)))
    tasks = (sent := next(steps)).tasks
    assert len(tasks) > 1
    assert {"relinearize", "rows-0"} & set(sent.cached_blobs) == {"relinearize"}
    assert tasks[0].params_as(ShiftTask).layout.turns > 1
    (claim,) = steps.send([checked(claim_about(steps, map(compute, tasks)))]).claims
    finding = checked(claim).finding
    assert finding.accepted
    assert finding.figures["label_tolerance"] < 0.001
    nearest = nearest_center(claim.array("points"), claim.array("modes"))
    assert len(set(nearest)) == 2
    assert np.count_nonzero(claim.array("labels") != nearest) <= 1


def test_rows_spread_over_tasks_and_one_block_dropped_by_one_of_them_shows():
    steps, tasks = started(prepared(MeanShiftSpec(assisted=True), BIG.rows))
    while len(tasks) == 1:
        step = steps.send([checked(claim_about(steps, [compute(tasks[0])]))])
        assert isinstance(step, Send)
        assert {"relinearize", "rows-0"} <= set(step.cached_blobs)  # Later rounds need them.
        tasks = step.tasks
    *others, last = tasks
    results = [*map(compute, others), CHEATS["drop-blocks"](last, np.random.default_rng(0))]
    assert not checked(claim_about(steps, results)).finding.accepted


def test_a_job_that_the_first_release_admitted_gets_its_warnings_too():
    job = prepared(MeanShiftSpec(bandwidth=WIDE_KERNEL, clusters=5), SMALL.rows)
    params = msgspec.msgpack.decode(job.params)
    warnings = params.pop("warnings")
    steps, tasks = started(Payload.of(params, rows=SMALL.rows))
    with pytest.raises(StopIteration) as end:
        steps.send([checked(claim_about(steps, map(compute, tasks)))])
    done = end.value.value
    assert msgspec.msgpack.decode(done.result.params)["warnings"] == warnings != []
