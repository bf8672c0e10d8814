"""A job that is divided between an honest pool and one that cheats."""

import numpy as np
import pytest

from tests.integration.support import history, running_stack
from vericlust import Job, KMeansSpec, run

ROWS = np.random.default_rng(0).random((20_000, 4))
SPEC = {"k": 16, "max_iter": 5}


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    pools = {"honest": [], "cheater": ["--cheat", "flip-labels:share=0.1"]}
    with running_stack(tmp_path_factory.mktemp("d"), pools) as running:
        yield running


def test_only_the_cheater_is_named_and_the_result_is_that_of_one_honest_worker(deployment):
    _, client = deployment
    outcome = client.result(client.submit(Job(KMeansSpec(**SPEC, shards=4), ROWS)), timeout=60)
    assert sorted(history(outcome.receipt)) == [("cheater", "rejected"), ("honest", "accepted")]
    records = {pool.pool: (pool.state, pool.rejected, pool.lost) for pool in client.pools()}
    assert records == {"cheater": ("quarantined", 1, 0), "honest": ("active", 0, 0)}
    expected = run(Job(KMeansSpec(**SPEC), ROWS))
    assert outcome.labels.tobytes() == expected.labels.tobytes()
    assert outcome.centers.tobytes() == expected.centers.tobytes()
    assert min(outcome.receipt.spent) > 0
