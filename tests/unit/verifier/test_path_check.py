"""The path check against the cheats that it exists for, on one worker and in rounds."""

from collections import OrderedDict

import numpy as np
import pytest

from tests.unit.verifier.helpers import Attempt, altered, cloud, column, run_job
from vericlust_common.kmeans.lloyd import assign
from vericlust_common.kmeans.paths import Path
from vericlust_common.protocol.payloads import Payload
from vericlust_verifier.kmeans import follower, paths, rounds
from vericlust_worker.handler import handle_honestly
from vericlust_worker.kmeans import Task
from vericlust_worker.kmeans.cheats.forgery import Forgery

SMALL_SAMPLE = {"alpha": 0.5, "beta": 0.5}
"""The least that is ever drawn: 256 rows."""
SHARDS = pytest.mark.parametrize("shards", [1, 3], ids=["one worker", "rounds"])


def rejection(outcome):
    assert not outcome.accepted
    return outcome.receipt.attempts[0].reason


@SHARDS
@pytest.mark.parametrize(
    ("cheat", "reason"),
    [
        ("fake-starts", "not with its nearest"),
        ("fake-starts:scale=0", "not with its nearest"),
        ("ignore-start", "not with its nearest"),
        ("ignore-start:choose=spiteful,first=faked", "In iteration 1,"),
        ("toggle", "no nearer"),
        ("skip-iteration", "In iteration 3,"),
        ("skip-shard", "In iteration 3,"),
    ],
)
def test_the_default_catches_a_cheat_that_ends_at_a_true_optimum(cheat, reason, shards):
    for draw in range(3):
        outcome = run_job(
            cloud(20_000),
            {"bad": cheat},
            20,
            n_init=2,
            shards=shards,
            draw=draw,
            max_iter=None if shards == 1 else 6,
        )
        assert reason in rejection(outcome)


@pytest.mark.parametrize("cheat", ["inflate-iterations", "deny-convergence"])
def test_a_false_word_on_the_run_is_rejected_or_in_rounds_ignored(cheat):
    assert "its moves show" in rejection(run_job(cloud(300), {"bad": cheat}))
    honest = run_job(cloud(300), {"good": handle_honestly})
    sharded = run_job(cloud(300), {"bad": cheat}, shards=2)
    assert sharded.summary["iterations"] == honest.summary["iterations"]
    assert sharded.summary["converged"]


@SHARDS
@pytest.mark.parametrize("check", ["exact", "steps"])
def test_four_labels_that_cost_a_tiny_cluster_its_center_are_caught(check, shards):
    middles = np.array(
        [[20.0 * blob, 0] for blob in range(5)] + [[0, 600.0 * n] for n in range(1, 6)]
    )
    rows = middles.repeat([20_000] * 5 + [3] * 5, axis=0) + cloud(100_015)
    rows = np.random.default_rng(0).permutation(rows)
    for draw in range(3):
        outcome = run_job(
            rows, {"bad": "few-labels"}, 10, start=middles, check=check, shards=shards, draw=draw
        )
        assert "In iteration 1," in rejection(outcome)


def holding_back(row, iteration):
    """A pool that keeps one row, known by its value, from moving in one pass."""

    def pool(message, task, context):
        forgery = Forgery(task)
        forgery.go_on(until=iteration - 1)
        if forgery.number == iteration and not forgery.ended:
            held = (forgery.objective.rows == row).all(axis=1)
            forgery.step(np.where(held, forgery.labels, forgery.nearest()))
        forgery.go_on()
        return forgery.answer()

    return pool


@SHARDS
@pytest.mark.parametrize("remembers", [True, False])
@pytest.mark.parametrize("kind", ["far", "heavy"])
def test_a_move_left_out_is_caught_on_a_row_that_matters(kind, remembers, shards, monkeypatch):
    monkeypatch.setattr(rounds, "_costliest", OrderedDict())
    monkeypatch.setattr(rounds, "_REMEMBERED_CLAIMS", 256 * remembers)
    rows, weights = cloud(30_000), np.ones(30_000)
    start = np.array([[-1.0, -1], [1, 0.5]])
    weights[0] = 50 if kind == "heavy" else 1
    # Put row 0 where the second pass moves it: just across the first boundary.
    second = run_job(rows, {"good": handle_honestly}, 2, start=start, weights=weights, max_iter=1)
    candidates = cloud(4000, seed=1) if kind == "heavy" else 30 * cloud(4000, seed=1)
    movers = candidates[assign(candidates, start) != assign(candidates, second.centers)]
    norms = np.linalg.norm(movers, axis=1)
    rows[0] = movers[np.abs(norms - 0.5).argmin() if kind == "heavy" else norms.argmax()]
    job = {"start": start, "weights": weights, "check": "steps", "max_iter": 3, **SMALL_SAMPLE}
    outcome = run_job(rows, {"bad": holding_back(rows[0], 2)}, 2, shards=shards, **job)
    assert "In iteration 2, row 0 " in rejection(outcome)


def test_detours_cannot_crowd_out_the_costliest_moves():
    attempt = Attempt(cloud(20_000), check="steps", max_iter=2)
    (result,) = attempt.compute()
    first, *later = Path.read(result, 20_000, 8)
    detour = np.uint32([[first[0, 0], (first[0, 1] + 1) % 8]])
    path = Path.of([np.concatenate([detour, first]), *later])
    assert "moved twice" in attempt.settle([altered(result, **path.blobs)]).finding.statement


def test_a_row_cannot_end_a_pass_at_a_center_that_was_not_checked(monkeypatch):
    """Moves to many centers are checked in the order of their targets, and applied as listed."""
    monkeypatch.setattr(follower, "_CACHED_CENTER_VALUES", 0)
    attempt = Attempt(cloud(200))
    (result,) = attempt.compute()
    first, *later = Path.read(result, 200, 8)
    row = first[first[:, 1] > 0][0, 0]
    path = Path.of([np.concatenate([first, np.uint32([[row, 0]])]), *later])
    assert "moved twice" in attempt.settle([altered(result, **path.blobs)]).finding.statement


def planting(iteration, *, then_fails=False):
    """A pool that gives one ordinary row a wrong label: of those that it can, the least costly."""

    def pool(message, task, context):
        forgery = Forgery(task)
        forgery.go_on(until=iteration - 1)
        if forgery.number == iteration and not forgery.ended:
            labels = forgery.nearest()
            distances = np.linalg.norm(forgery.objective.rows[:, None] - forgery.centers, axis=2)
            row = np.sort(distances)[:, 1].argmin()
            labels[row] = distances[row].argsort()[1]
            forgery.step(labels)
        if then_fails and not forgery.is_round:
            context.report(Payload.of(None, **Path.of(forgery.passes).blobs))
            raise RuntimeError("taken away")
        forgery.go_on()
        return forgery.answer()

    return pool


@SHARDS
def test_one_wrong_label_in_the_first_pass_is_caught_by_default(shards):
    outcome = run_job(cloud(60_000), {"bad": planting(1)}, shards=shards)
    assert "In iteration 1," in rejection(outcome)


@SHARDS
@pytest.mark.parametrize(
    "job",
    [{}, {"max_iter": 5}, {"check": "steps", "max_iter": 5}],
    ids=["exact", "capped", "steps"],
)
def test_no_pool_is_blamed_for_an_earlier_pools_unnoticed_label(job, shards):
    def bad(message, task, context):
        forgery = Forgery(task)
        if forgery.number > 2:
            raise RuntimeError("taken away")
        forgery.go_on(until=1)
        if not forgery.ended:
            labels = forgery.nearest()
            if forgery.labels is not None:
                held = np.flatnonzero(labels != forgery.labels)
                costs = forgery.objective.distances(labels, forgery.centers)[held]
                held = held[np.argsort(costs)[:3]]
                labels[held] = forgery.labels[held]
            forgery.step(labels)
        if forgery.is_round:
            return forgery.answer()
        context.report(Payload.of(None, **Path.of(forgery.passes).blobs))
        raise RuntimeError("taken away")

    pools, noticed = {"bad": bad, "good": handle_honestly}, []
    for draw in range(4):
        outcome = run_job(cloud(20_000), pools, shards=shards, draw=draw, **job, **SMALL_SAMPLE)
        states = {each.pool: each.state for each in outcome.receipt.attempts}
        assert states["good"] == "accepted"
        noticed.append(states["bad"] == "rejected")
    # Only the replay of a small capped run on one worker is sure to notice.
    assert all(noticed) == (job == {"max_iter": 5} and shards == 1)


def test_a_resumed_capped_run_is_replayed_only_from_where_it_resumed(monkeypatch):
    def good(message, task, context):
        monkeypatch.undo()
        assert Task.open(task).terms.resumes
        return handle_honestly(message, task, context)

    monkeypatch.setattr(paths, "_replay_batch", lambda *arguments: None)
    monkeypatch.setattr(paths.Follower, "check_every_label", lambda *arguments: None)
    pools = {"bad": planting(1, then_fails=True), "good": good}
    outcome = run_job(cloud(60_000), pools, max_iter=2, **SMALL_SAMPLE)
    honest = run_job(cloud(60_000), {"good": handle_honestly}, max_iter=2)
    assert not np.array_equal(outcome.centers, honest.centers)


def test_an_empty_cluster_calls_for_a_replay():
    rows = cloud(20_000, 1)
    assert "a cluster is empty" in Attempt(rows, 3, start=column(-1, 1, 99)).run().finding.statement


def test_a_skipped_shard_is_caught_as_often_as_the_receipt_states():
    rows, job = (
        cloud(8000),
        {"check": "steps", "max_iter": 3, "shards": 4, "alpha": 0.7, "beta": 0.99},
    )
    stated = run_job(rows, {"good": handle_honestly}, **job).receipt.findings[0].figures
    before, after = (
        run_job(rows, {"good": handle_honestly}, max_iter=cap).labels for cap in (1, 2)
    )
    assert np.count_nonzero(before[:2000] != after[:2000]) / 8000 >= stated["wrong_share"]
    caught = [
        not run_job(rows, {"bad": "skip-shard"}, draw=draw, **job).accepted for draw in range(40)
    ]
    assert np.mean(caught) >= stated["alpha"]


@SHARDS
def test_steps_catches_a_stop_just_short_of_convergence(shards):
    rows, job = cloud(20_000), {"check": "steps", **SMALL_SAMPLE}
    stop = run_job(rows, {"good": handle_honestly}, 3, **job).summary["iterations"] - 2
    cheat = f"stop-early:iterations={stop},after=update"
    assert not run_job(rows, {"bad": cheat}, 3, shards=shards, **job).accepted
