"""The cosine metric and `tol`, from a request to its verdict."""

import numpy as np
import pytest
from sklearn.cluster import KMeans

from tests.unit.verifier.helpers import CHECKS, Attempt, cloud, run_job
from vericlust_common.errors import InputError
from vericlust_common.kmeans.points import as_points
from vericlust_common.protocol.payloads import Payload
from vericlust_worker.handler import handle_honestly
from vericlust_worker.kmeans import compute

RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.normal(size=(1500, 5)) * 10 ** RANDOM.uniform(-8, 8, (1500, 1))
NOT_TRAPS = [name for name in CHECKS if name != "traps"]
HONEST = {"honest": handle_honestly}


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("check", NOT_TRAPS)
def test_under_cosine_each_label_names_the_largest_inner_product(check):
    ending = Attempt(VECTORS, metric="cosine", **CHECKS[check]).run()
    assert np.allclose(np.linalg.norm(ending.centers, axis=1), 1, rtol=1e-15)
    assert np.array_equal(ending.labels, (VECTORS @ ending.centers.T).argmax(axis=1))
    cosines = (unit(VECTORS) * ending.centers[ending.labels]).sum(axis=1)
    assert ending.summary.inertia == pytest.approx(2 * (1 - cosines).sum())


def test_under_cosine_a_center_is_the_direction_of_its_rows_whatever_their_lengths():
    ending = Attempt(VECTORS, start=VECTORS[:8], metric="cosine").run()
    sums = np.array([unit(VECTORS)[ending.labels == each].sum(axis=0) for each in range(8)])
    assert np.allclose(ending.centers, unit(sums))
    assert "mean direction" in ending.finding.statement


@pytest.mark.parametrize("check", NOT_TRAPS)
@pytest.mark.parametrize("cheat", ["stop-early", "flip-labels", "forge-centers"])
def test_under_cosine_cheats_are_caught(check, cheat):
    assert not Attempt(VECTORS, metric="cosine", **CHECKS[check]).run(cheat).accepted


@pytest.mark.parametrize("check", NOT_TRAPS)
def test_a_pool_that_ignores_the_metric_is_caught(check):
    attempt = Attempt(unit(VECTORS), metric="cosine", **CHECKS[check])
    (task,) = attempt.send.tasks
    euclidean = Payload(task.params.replace(b"\xa6cosine", b"\xa9euclidean"), task.blobs)
    assert not attempt.settle([compute(euclidean)]).accepted


@pytest.mark.parametrize("check", NOT_TRAPS)
def test_a_center_whose_rows_cancel_out_stays(check):
    rows, start = np.array([[1.0, 0], [-3, 0]]), np.array([[0.0, 2]])
    ending = Attempt(rows, 1, start=start, metric="cosine", **CHECKS[check]).run()
    assert ending.centers.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": np.array([[1.0, 2], [0, 0], [3, 1]])}, "Row 1 of the data .* is all zeros"),
        ({"start": np.array([[1.0, 2], [0, 0]])}, "Row 1 of the start .* is all zeros"),
        ({"rows": np.array([[1.0, 2], [2, 4], [4, 8]])}, "only 1 distinct row"),
        ({"check": "traps"}, "no such place"),
        ({"algorithm": "kmedians"}, "a median has no unit length"),
    ],
)
def test_what_has_no_meaning_under_cosine_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Attempt(**{"rows": cloud(20), "k": 2, "metric": "cosine"} | options)


def test_every_float16_value_is_widened_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)[:-2].reshape(-1, 14)
    assert np.array_equal(as_points(halves), halves.astype(np.float32), equal_nan=True)


@pytest.mark.parametrize("options", [{}, {"check": "replay"}, {"check": "steps"}, {"shards": 3}])
def test_tol_stops_a_run_where_scikit_learns_does(options):
    rows = cloud(4000) * 50 + 1e4
    peer = KMeans(8, init=rows[:8], n_init=1, tol=1e-3).fit(rows)
    outcome = run_job(rows, HONEST, start=rows[:8], tol=1e-3, **options)
    assert not outcome.summary["converged"]
    assert outcome.summary["iterations"] == peer.n_iter_
    assert np.array_equal(outcome.labels, peer.labels_)


@pytest.mark.parametrize("check", NOT_TRAPS)
def test_a_pool_that_takes_a_looser_tol_is_caught(check):
    options = CHECKS[check] | {"max_iter": None}
    strict, loose = (Attempt(cloud(4000), tol=tol, **options) for tol in (1e-4, 1e-1))
    assert strict.run().accepted
    loose_result = compute(Payload(loose.send.tasks[0].params, strict.send.tasks[0].blobs))
    strict.send = loose.send  # Its ticket is then the one that is replaced.
    assert not strict.settle([loose_result]).accepted
