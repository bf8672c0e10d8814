import numpy as np
import pytest

from tests.unit.verifier.helpers import CHECKS, Attempt, altered, cloud, column, ticket_of
from vericlust_common.errors import MalformedError
from vericlust_common.kmeans.params import sample_size
from vericlust_common.kmeans.paths import Path, moves_between

# These always alter the result. The others are tested with the path check.
ALTERING = [
    "stop-early",
    "flip-labels",
    "subsample",
    "forge-centers",
    "collapse",
    "find-traps",
    "fake-steps:share=0.9",
]
BLATANT = [
    "stop-early",
    "stop-early:iterations=3,after=update",
    "stop-early:iterations=3,after=update,claim=capped",
    "flip-labels:share=0.2",
    "collapse:into=one",
    "collapse:into=singletons",
]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("cheat", BLATANT)
def test_every_check_rejects_a_blatant_cheat(check, cheat):
    assert not Attempt(cloud(), **CHECKS[check]).run(cheat).accepted


@pytest.mark.parametrize("check", ["sample", "steps"])
def test_training_on_a_subsample_is_rejected(check):
    assert not Attempt(cloud(), **CHECKS[check]).run("subsample").accepted


def test_traps_are_likely_to_catch_training_on_a_subsample():
    attempts = [Attempt(cloud(), check="traps", secret=secret) for secret in range(40)]
    assert sum(each.run("subsample", seed).accepted for seed, each in enumerate(attempts)) <= 4


@pytest.mark.parametrize("check", ["exact", "replay"])
@pytest.mark.parametrize("cheat", ALTERING)
@pytest.mark.parametrize(
    "job",
    [
        {},
        {"max_iter": 6},
        {"n_init": 2},
        {"weights": np.arange(800.0) % 3},
        {"algorithm": "kmedians"},
        {"algorithm": "kmedoids"},
    ],
    ids=["plain", "capped", "n_init", "weights", "kmedians", "kmedoids"],
)
def test_the_full_checks_reject_every_cheat_on_every_sort_of_job(check, cheat, job):
    assert not Attempt(cloud(800), **CHECKS[check], **job).run(cheat).accepted


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("check", ["exact", "replay"])
def test_a_run_one_step_short_of_its_fixed_point_is_rejected(check, seed):
    attempt = Attempt(cloud(seed=seed), **CHECKS[check])
    last_change = attempt.run().summary.iterations - 1
    assert attempt.run(f"stop-early:iterations={last_change},after=update").accepted
    assert not attempt.run(f"stop-early:iterations={last_change},after=assign").accepted
    assert not attempt.run(f"stop-early:iterations={last_change - 1},after=update").accepted


def test_the_default_lazy_pool_is_lazy_even_where_one_iteration_is_enough():
    assert not Attempt(column(0, 1, 10, 11), 2).run("stop-early").accepted


@pytest.mark.parametrize("check", ["exact", "sample", "steps"])
def test_forged_centers_are_rejected(check):
    assert not Attempt(cloud(), **CHECKS[check]).run("forge-centers:scale=1e-9").accepted


@pytest.mark.parametrize("check", ["exact", "sample"])
@pytest.mark.parametrize("copies", [1, 5000])
def test_a_poor_fixed_point_that_the_start_never_leads_to_is_rejected(check, copies):
    rows = np.tile([[0.0, 0], [0, 1], [10, 0], [10, 1]], (copies, 1))
    attempt = Attempt(rows, 2, start=rows[[0, 2]], **CHECKS[check])
    labels, centers = np.tile(np.int32([0, 1]), 2 * copies), np.array([[5.0, 0], [5, 1]])
    path = Path.of([moves_between(None, labels), moves_between(labels, labels)])
    result = altered(attempt.compute()[0], labels=labels, centers=centers, **path.blobs)
    ending = attempt.settle([result])
    assert not ending.accepted
    assert (
        "inertia is above" if check == "sample" else "In iteration 1"
    ) in ending.finding.statement


def test_only_sample_takes_another_starts_local_optimum():
    other = Attempt(cloud(), seed=1).compute()[0]
    verdicts = {}
    for check in ("exact", "sample", "replay"):
        attempt = Attempt(cloud(), **CHECKS[check])
        verdicts[check] = attempt.settle(
            [altered(other, {"ticket": ticket_of(attempt.send)})]
        ).accepted
    assert verdicts == {"exact": False, "sample": True, "replay": False}


@pytest.mark.parametrize("computed", range(3))
def test_one_result_does_not_pass_for_several_starts(computed):
    attempt = Attempt(cloud(), n_init=3)
    assert not attempt.settle([attempt.compute()[computed]] * 3).accepted


def test_a_capped_run_cannot_pass_as_converged():
    attempt = Attempt(cloud(), max_iter=4)
    assert not attempt.run().summary.converged
    assert not attempt.settle([altered(attempt.compute()[0], {"converged": True})]).accepted


def test_a_replay_releases_its_own_iteration_count():
    attempt = Attempt(cloud(), check="replay")
    lie = altered(attempt.compute()[0], {"iterations": 999, "converged": False})
    assert attempt.settle([lie]).summary == attempt.run().summary


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(
    "spoil",
    [
        lambda labels, centers: {"labels": None},
        lambda labels, centers: {"centers": None},
        lambda labels, centers: {"labels": labels[:-1]},
        lambda labels, centers: {"labels": labels[:, None]},
        lambda labels, centers: {"labels": labels.astype(np.int64)},
        lambda labels, centers: {"labels": np.int32([-1, *labels[1:]])},
        lambda labels, centers: {"labels": np.int32([len(centers), *labels[1:]])},
        lambda labels, centers: {"centers": centers[1:]},
        lambda labels, centers: {"centers": centers * np.nan},
        lambda labels, centers: {"centers": centers * 1e300},
        lambda labels, centers: {"params": {"iterations": 0}},
        lambda labels, centers: {"params": {"ticket": b"of another job"}},
    ],
)
def test_a_malformed_result_is_never_released(check, spoil):
    attempt = Attempt(cloud(3000), **CHECKS[check])
    result = attempt.compute()[0]
    with pytest.raises(MalformedError):
        attempt.settle([altered(result, **spoil(result.array("labels"), result.array("centers")))])


class TestSample:
    def test_its_size_reaches_alpha_where_one_row_fewer_would_not(self):
        assert sample_size(0.95, 0.95) == 59
        assert Attempt(cloud(9000), check="sample").run().finding.figures["checked_rows"] == 4603

    def test_it_catches_flips_as_often_as_promised_and_not_always(self):
        rows = cloud(2000, 1) + 100 * (np.arange(2000) % 2)[:, None]
        attempt = Attempt(rows, 2, check="sample", alpha=0.7, beta=0.9)
        results = attempt.compute("flip-labels:share=0.1")
        findings = [attempt.settle(results, seed).finding for seed in range(400)]
        by_sample = np.mean(["sampled rows" in finding.statement for finding in findings])
        assert by_sample == pytest.approx(1 - 0.9**12, abs=0.07)

    def test_outside_experiments_each_sample_is_fresh(self):
        attempt = Attempt(cloud(), **CHECKS["sample"])
        results = attempt.compute("flip-labels:share=0.3")
        counts = {attempt.settle(results, None).finding.figures["wrong_rows"] for _ in range(20)}
        assert len(counts) > 1


class TestSteps:
    def test_it_releases_what_a_replay_does(self):
        steps, replay = (
            Attempt(cloud(), max_iter=12, check=name).run() for name in ("steps", "replay")
        )
        assert steps.summary == replay.summary
        assert np.array_equal(steps.labels, replay.labels)
        assert steps.finding.figures["sampled_rows"] == 1500

    def test_a_true_but_short_path_is_rejected(self):
        attempt, short = (Attempt(cloud(), check="steps", max_iter=cap) for cap in (12, 6))
        result = altered(attempt.compute()[0], {"iterations": 6}, **short.compute()[0].blobs)
        assert "while rows still moved" in attempt.settle([result]).finding.statement

    def test_the_released_labels_are_those_of_the_path(self):
        attempt = Attempt(cloud(), **CHECKS["steps"])
        result = attempt.compute()[0]
        labels = result.array("labels").copy()
        labels[0] ^= 1
        assert not attempt.settle([altered(result, labels=labels)]).accepted

    def test_a_path_is_required(self):
        attempt = Attempt(cloud(), **CHECKS["steps"])
        with pytest.raises(MalformedError, match="which rows moved"):
            attempt.settle([altered(attempt.compute()[0], moves=None, pass_ends=None)])


def test_repeats_of_a_finished_run_do_not_count_as_iterations():
    attempt = Attempt(cloud(), check="steps", max_iter=5000)
    (result,) = attempt.compute()
    ends = result.array("pass_ends")
    ends = np.pad(ends, (0, 5000 - len(ends)), mode="edge")
    ending = attempt.settle([altered(result, {"iterations": 5000}, pass_ends=ends)])
    assert "went on after the run had ended" in ending.finding.statement
