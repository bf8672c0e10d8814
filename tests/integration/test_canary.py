"""The canary, on one deployment with pools of every sort."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.integration.support import running_stack
from vericlust import Client
from vericlust.cli import main
from vericlust_common.errors import InputError
from vericlust_common.protocol.records import PoolState
from vericlust_drills.canary import run_canary

POOLS = {
    "honest": [],
    "lazy": ["--cheat", "stop-early"],
    "stuck": ["--cheat", "hang"],
    "empty": None,
    "barred": None,
}


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with running_stack(tmp_path_factory.mktemp("canary"), POOLS) as (stack, client):
        client.set_pool_state("barred", PoolState.QUARANTINED)
        yield stack.layout.root, client


def canary(capsys, folder, *options):
    status = main(["drill", "canary", "--deployment", str(folder), *options])
    return status, capsys.readouterr().out


def test_each_pool_gets_its_verdict_and_only_the_cheat_loses_its_place(deployment, capsys):
    folder, client = deployment
    chosen = [f"--pool={name}" for name in POOLS if name != "stuck"]
    status, out = canary(capsys, folder, "--jobs", "2", "--json", *chosen)
    pools = {each["pool"]: each for each in json.loads(out)["pools"]}
    assert status == 1
    assert {name: (each["verdict"], len(each["jobs"])) for name, each in pools.items()} == {
        "honest": ("right", 2),
        "lazy": ("wrong", 1),
        "empty": ("skipped", 0),
        "barred": ("skipped", 0),
    }
    assert 0 < pools["honest"]["compute"] < pools["honest"]["turnaround"]
    assert pools["honest"]["workers_tested"] == ["worker-honest"]
    assert {each.pool for each in client.pools() if each.state != "active"} == {"lazy", "barred"}


def test_a_silent_pool_is_not_blamed_and_keeps_no_job(deployment, capsys):
    folder, client = deployment
    status, out = canary(capsys, folder, "--pool", "stuck", "--timeout", "1")
    assert status == 3
    assert out.splitlines()[1].split()[:5] == ["stuck", "unanswered", "0", "of", "1"]
    (stuck,) = (each for each in client.pools() if each.pool == "stuck")
    assert (stuck.state, stuck.lost, stuck.resting) == ("active", 0, False)
    assert all(each.state.final and each.name == "canary" for each in client.jobs())


def test_an_interrupted_canary_cancels_its_job(deployment):
    folder, client = deployment

    def interrupt(right, planned):
        if not all(each.state.final for each in client.jobs()):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_canary(folder, pools=["stuck"], on_progress=interrupt)
    assert next(client.jobs()).state == "cancelled"


def test_an_accepted_result_that_is_not_the_known_answer_is_wrong(deployment, monkeypatch):
    submit = Client.submit
    monkeypatch.setattr(
        Client, "submit", lambda self, job, *rest: submit(self, replace(job, start=None), *rest)
    )
    (pool,) = run_canary(deployment[0], pools=["honest"]).pools
    assert pool.verdict == "wrong"
    assert "passed the verifier's check" in pool.detail


def test_your_own_rows_may_be_full_of_ties(deployment):
    rows = np.random.default_rng(0).integers(0, 5, (300, 2))
    assert run_canary(deployment[0], pools=["honest"], data=rows, jobs=3).passed


def test_it_needs_the_operators_login(deployment, tmp_path):
    deployment[1].add_submitter("team", tmp_path / "team.toml")
    with pytest.raises(InputError, match="needs the operator's login"):
        run_canary(tmp_path / "team.toml")


def test_a_run_that_tests_no_pool_does_not_pass(deployment, capsys):
    status, out = canary(capsys, deployment[0], "--pool", "empty")
    assert status == 3
    assert "empty: it has no workers\nNo pool could be tested." in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"pools": ["honets"]}, "no pool named 'honets'"),
        ({"jobs": 0}, "from 1 to"),
        ({"timeout": -1}, "deadline"),
        ({"data": np.ones((5, 2))}, "at least 100 rows"),
        ({"data": np.full((200, 2), np.nan)}, "missing or infinite"),
    ],
)
def test_a_bad_argument_is_named(deployment, arguments, cause):
    with pytest.raises(InputError, match=cause):
        run_canary(deployment[0], **arguments)
