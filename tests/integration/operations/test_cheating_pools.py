import json

import numpy as np
import pytest

from tests.integration.support import history, running_stack, small_job
from vericlust import UnfinishedError, run
from vericlust.cli import main
from vericlust_common.protocol.records import PoolState

LAZY = ["--cheat", "stop-early:iterations=2,after=update"]


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with running_stack(tmp_path_factory.mktemp("d"), {"lazy": LAZY, "honest": []}) as running:
        yield running


@pytest.fixture
def command(deployment, tmp_path):
    stack, client = deployment
    for name in ("lazy", "honest"):
        client.set_pool_state(name, PoolState.ACTIVE)
    np.save(tmp_path / "rows.npy", small_job().rows)
    where = ["--deployment", str(stack.layout.root), "--out", str(tmp_path / "out")]
    return ["kmeans", str(tmp_path / "rows.npy"), "-k", "6", "--n-init", "1", *where, "--json"]


def test_a_lazy_pool_is_quarantined_and_the_user_gets_the_right_labels(
    deployment, command, tmp_path
):
    stack, client = deployment
    assert main(command) == 0
    labels = np.loadtxt(tmp_path / "out/labels.csv", delimiter=",", skiprows=1)[:, 1]
    assert np.array_equal(labels, run(small_job()).labels)
    assert history(next(client.jobs())) == [("lazy", "rejected"), ("honest", "accepted")]
    receipt = json.loads((tmp_path / "out/receipt.json").read_text())
    assert [each["finding"]["accepted"] for each in receipt["verdicts"]] == [False, True]
    assert [pool.state for pool in client.pools()] == ["quarantined", "active"]
    keys = stack.layout.root / "public-keys.json"
    assert main(["receipt", str(tmp_path / "out"), "--keys", str(keys)]) == 0


def test_with_only_lazy_pools_nothing_is_released(deployment, command, tmp_path, capsys):
    _, client = deployment
    client.set_pool_state("honest", PoolState.QUARANTINED)
    assert main(command) == 1
    assert json.loads(capsys.readouterr().out)["verdict"] == "rejected"
    assert not (tmp_path / "out/labels.csv").exists()
    assert client.result(next(client.jobs()).job).result is None
    with pytest.raises(UnfinishedError, match="every pool is quarantined"):
        client.submit(small_job())


@pytest.mark.parametrize("cheat", ["malformed", "oversized"])
def test_a_result_of_the_wrong_form_is_rejected(deployment, command, cheat):
    stack, client = deployment
    stack.services["worker-lazy"].terminate()
    stack.services["worker-lazy"].wait(60)
    stack.start_worker("lazy", "--slots", "1", "--cheat", cheat)
    stack.wait_until_ready()
    outcome = client.result(client.submit(small_job()))
    assert history(outcome.receipt) == [("lazy", "rejected"), ("honest", "accepted")]
