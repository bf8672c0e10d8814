"""A deployment on a system that has no database of time zones."""

import numpy as np
import pytest

from tests.integration.support import running_stack, small_job
from vericlust import Job, MeanShiftSpec


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONTZPATH", "")
        with running_stack(tmp_path_factory.mktemp("deployment"), {"a": []}) as (_, client):
            yield client


def test_the_worker_and_the_verifier_run_without_the_systems_time_zones(client):
    assert client.result(client.submit(small_job())).accepted


def test_a_queued_job_has_the_plans_warnings_in_its_receipt(client):
    rows = np.repeat([[4.0], [8.0]], 4, axis=0)
    outcome = client.result(client.submit(Job(MeanShiftSpec(bandwidth=1, clusters=3), rows)))
    (warning,) = outcome.receipt.summary["warnings"]
    assert "hint at a number of clusters is not used" in warning
