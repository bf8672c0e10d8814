"""Every check through Redis, where owner and verifier share nothing but a key."""

import dataclasses

import numpy as np
import pytest

from tests.integration.support import small_job
from vericlust.embedded import Embedded


@pytest.mark.parametrize(
    "parameters",
    [
        {"check": "replay"},
        {"check": "sample", "n_init": 3},
        {"check": "traps"},
        {"check": "steps", "max_iter": 9, "n_init": 2},
        {"algorithm": "kmedians"},
    ],
    ids=str,
)
def test_a_deployment_releases_what_embedded_mode_does(honest_deployment, parameters):
    _, client = honest_deployment
    job = small_job(rows=12_000, **parameters)
    job = dataclasses.replace(job, rows=job.rows.astype(np.float32), weights=np.arange(12_000) % 3)
    remote, local = client.result(client.submit(job), timeout=120), Embedded().run(job)
    assert [attempt.state for attempt in remote.receipt.attempts] == ["accepted"]
    assert np.array_equal(remote.labels, local.labels)
    assert np.array_equal(remote.centers, local.centers)
