"""The built-in cheats must fail for what they fake, and not for the form of their result."""

import msgspec
import numpy as np
import pytest

from tests.unit.verifier.helpers import Attempt, cloud
from vericlust_common.kmeans.params import ResultParams, TaskParams
from vericlust_common.kmeans.paths import PassCounter, Path
from vericlust_common.protocol.payloads import Payload
from vericlust_worker.cheating import Cheater
from vericlust_worker.kmeans import CHEATS, Task, compute
from vericlust_worker.kmeans.cheats.forgery import Forgery

ROWS, K = cloud(600), 5
LIE_OUTRIGHT = {
    "stop-early",
    "forge-centers",
    "collapse",
    "toggle",
    "inflate-iterations",
    "deny-convergence",
}
COVERED = [
    *sorted(CHEATS.keys() - LIE_OUTRIGHT),
    "stop-early:iterations=4,after=update",
    "collapse:into=singletons",
    "few-labels:by=omitting",
    "ignore-start:choose=spiteful,first=faked",
]


def with_params(task, blobs=None, **fields):
    params = msgspec.structs.replace(task.params_as(TaskParams), **fields)
    return Payload.of(params, **{**task.blobs, **(blobs or {})})


def resumed(task):
    opened = Task.open(task)
    labels = opened.objective.assign(opened.start)
    blobs = {"labels": labels, "start": opened.objective.update(labels, opened.start)}
    counter = PassCounter(max_iter=opened.terms.max_iter, passes=1, iterations=1)
    return with_params(task, blobs, resumes=counter)


@pytest.mark.parametrize("max_iter", [None, 6])
@pytest.mark.parametrize("resumes", [False, True])
@pytest.mark.parametrize("cheat", COVERED)
def test_a_cheats_moves_are_nearer_and_lead_to_its_result(cheat, resumes, max_iter):
    pool = Cheater([cheat])
    for task in Attempt(ROWS, K, n_init=2, max_iter=max_iter).send.tasks:
        opened = Task.open(given := resumed(task) if resumes else task)
        result, centers = pool.compute("kmeans", given), opened.start
        labels = opened.labels.copy() if resumes else np.zeros(len(ROWS), np.int32)
        counter = opened.terms.resumes or PassCounter(max_iter=max_iter)
        for moves in Path.read(result, len(ROWS), K):
            assert not counter.ended
            rows, targets = moves.T
            new, old = (
                np.linalg.norm(ROWS[rows] - centers[each], axis=1)
                for each in (targets, labels[rows])
            )
            assert not counter.passes or (new <= old).all()
            labels[rows] = targets
            centers = centers if counter.at_cap else opened.objective.update(labels, centers)
            counter.count(len(moves), centers, lambda: None)
        said = result.params_as(ResultParams)
        assert (counter.ended, counter.iterations, counter.converged) == (
            True,
            said.iterations,
            said.converged,
        )
        assert np.array_equal(result.array("labels"), labels)
        assert np.allclose(result.array("centers"), centers, rtol=0, atol=1e-12)


@pytest.mark.parametrize("max_iter", [None, 1, 6])
def test_a_forgery_of_only_honest_passes_is_accepted_as_the_honest_result(max_iter):
    attempt = Attempt(ROWS, K, weights=np.arange(600.0) % 7, max_iter=max_iter)
    forgery = Forgery(attempt.send.tasks[0])
    forgery.go_on(until=3)
    forgery.go_on()
    assert np.array_equal(attempt.settle([forgery.answer()]).centers, attempt.run().centers)


@pytest.mark.parametrize("cheat", CHEATS)
def test_every_cheat_answers_a_round_with_labels_alone(cheat):
    pool, (task,) = Cheater([cheat]), Attempt(ROWS, K).send.tasks
    for number in (2, 3, 1):
        result = pool.compute("kmeans", with_params(task, round=number))
        assert list(result.blobs) == ["labels"]
        assert set(result.array("labels", "int32", (600,))) <= set(range(K))


def test_a_lazy_pool_returns_its_own_earlier_labels_in_a_round():
    pool, (task,) = Cheater(["stop-early"]), Attempt(ROWS, K).send.tasks
    second = with_params(task, {"start": resumed(task).array("start")}, round=2)
    first, lazy = (pool.compute("kmeans", each) for each in (with_params(task, round=1), second))
    assert np.array_equal(lazy.array("labels"), first.array("labels"))
    assert not np.array_equal(lazy.array("labels"), compute(second).array("labels"))
