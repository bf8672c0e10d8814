"""A job kind from another package runs through a real deployment."""

import os

import numpy as np
import pytest

from tests.integration.support import history, running_stack, small_job
from tests.packages import install, job
from tests.paths import ROOT
from vericlust import InputError
from vericlust_common.protocol.records import PoolState

NUMBERS = np.random.default_rng(0).permutation(400_000)  # More than one chunk.


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Every service knows the kind `sort`. The honest worker alone offers `other` too."""
    everyone, one = tmp_path_factory.mktemp("everyone"), tmp_path_factory.mktemp("one")
    (one / "other.py").write_text(
        "import dataclasses, tests.integration.toy_kind as toy\n"
        "KIND = dataclasses.replace(toy.KIND, name='other')\n"
    )
    pools = {"lazy": ["--cheat", "unsorted"], "honest": None}
    with pytest.MonkeyPatch.context() as patch:
        for path in (str(ROOT), install(everyone, "sort", "tests.integration.toy_kind:KIND")):
            patch.setenv("PYTHONPATH", path, prepend=os.pathsep)
        with running_stack(tmp_path_factory.mktemp("deployment"), pools) as (stack, client):
            patch.setenv("PYTHONPATH", install(one, "other", "other:KIND"), prepend=os.pathsep)
            stack.start_worker("honest", "--slots", "1")
            stack.wait_until_ready()
            yield client


def test_a_cheat_is_caught_and_the_honest_result_has_a_valid_receipt(client):
    client.set_pool_state("lazy", PoolState.ACTIVE)
    outcome = client.result(name := client.submit(job(NUMBERS)), timeout=60)
    assert np.array_equal(outcome.result.array("ordered"), np.arange(len(NUMBERS)))
    assert history(outcome.receipt) == [("lazy", "rejected"), ("honest", "accepted")]
    vouched = outcome.receipt.verify(outcome.receipt.keys)  # `result` has checked whose they are.
    assert (vouched.inputs, vouched.released) == (True, True)
    assert (client.status(name).kind, client.status(name).rows) == ("sort", len(NUMBERS))


def test_the_kinds_own_refusal_reaches_the_client(client):
    with pytest.raises(InputError, match="flat list"):
        client.submit(job(NUMBERS.reshape(2, -1)))


def test_a_worker_that_offers_an_unknown_kind_still_gets_the_known_ones(client):
    client.set_pool_state("lazy", PoolState.QUARANTINED)
    with pytest.raises(InputError, match="no job kind 'other'"):
        client.submit(job(NUMBERS[:9], "other"))
    status = client.wait(client.submit(small_job()), timeout=60)
    assert history(status) == [("honest", "accepted")]
