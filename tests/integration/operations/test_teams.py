"""Several clients on one deployment, through the command and through Python."""

import json
import os

import numpy as np
import pytest

from tests.integration.support import eventually, history, running_stack, small_job
from vericlust import Client, InputError, JobOptions, KMeans, KMeansSpec, submit_each
from vericlust.cli import main


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with running_stack(tmp_path_factory.mktemp("teams"), {"eu": [], "us": [], "idle": None}) as up:
        yield up


@pytest.fixture
def command(deployment, capsys):
    def run(*arguments, status=0, login=deployment[0].layout.root):
        capsys.readouterr()
        ended = main([*map(str, arguments), "--deployment", str(login)])
        out, err = capsys.readouterr()
        assert ended == status, err
        return json.loads(out) if "--json" in arguments else out + err

    return run


def write_rows(path, seed):
    path.parent.mkdir(exist_ok=True)
    rows = np.random.default_rng(seed).random((50, 2))
    np.savetxt(path, rows, delimiter=",", header="x,y", comments="")
    return path


def test_a_login_a_dataset_and_a_job_each_narrow_the_pools(command, tmp_path):
    login, data = tmp_path / "legal.toml", write_rows(tmp_path / "data.csv", 0)
    command("client", "add", "legal", "--out", login, "--avoid-pool", "idle")
    command("dataset", "add", "cases", data, "--pool", "us", "--pool", "idle", login=login)
    job = ["kmeans", "@cases", "-k", 2]
    for widening in [], ["--pool", "eu", "--pool", "us"]:
        attempts = command(*job, *widening, "--json", login=login)["attempts"]
        assert [each["pool"] for each in attempts] == ["us"]
    assert (
        "no pool is left: the request says only eu, and the login legal says not idle, and the "
        "dataset @cases says only idle, us"
    ) in command(*job, "--pool", "eu", login=login, status=2)
    assert "no pool named 'US'" in command(*job, "--avoid-pool", "US", login=login, status=2)
    assert command("kmeans", data, "--each", "-k", 2, "--pool", "ue", login=login, status=2) == (
        "error: there is no pool named 'ue'; the choice is eu, us\n"
    )
    assert "only submit" in command("client", "set", "legal", "--any-pool", login=login, status=2)
    command("client", "set", "legal", "--any-pool", "--max-stored", "1.5 GiB", "--max-running", 2)
    (own,) = command("client", "list", "--json", login=login)["clients"]
    assert (own["terms"]["max_stored"], own["terms"]["avoid_pools"]) == (3 * 2**29, [])
    assert "0 of 2" in command("client", "list")


def test_status_says_why_a_job_waits_and_its_place(command, deployment):
    _, client = deployment
    first = client.submit(small_job(), JobOptions(pools=["idle"], name="=nightly"))
    urgent = client.submit(small_job(), JobOptions(pools=["idle"], priority="high"))
    assert command("status", first).splitlines()[1:] == [
        "Name: =nightly. Pools: only idle.",
        "Waiting: no pool that it may use (only idle) has a worker for kmeans yet. "
        "It is number 2 in the queue.",
    ]
    assert "=nightly" in command("jobs")
    assert [pool.slots_wanted for pool in client.pools()] == [0, 0, 2]
    for job in first, urgent:
        client.cancel(job)


def test_python_takes_the_same_options_and_refuses_an_empty_choice(deployment):
    stack, client = deployment
    rows = small_job().rows
    for pool in "eu", "us":
        model = KMeans(2, deployment=stack.layout.root, options=JobOptions(pools=[pool])).fit(rows)
        assert history(model.receipt_) == [(pool, "accepted")]
    with pytest.raises(InputError, match="pools is empty"):
        client.submit(small_job(), JobOptions(pools=[]))
    with pytest.raises(InputError, match="needs a deployment"):
        KMeans(2, options=JobOptions(pools=["eu"])).fit(rows)


def test_each_file_gets_one_job_however_often_the_command_runs(command, deployment, tmp_path):
    _, client = deployment
    login, folder = tmp_path / "batch.toml", tmp_path / "days"
    client.add_submitter("batch", login, max_queued=1, max_running=1)
    for day in range(1, 5):
        write_rows(folder / f"{day}.csv", day)
    (folder / "5.csv").write_text("x,y\n")

    def run(*options, status):
        lines = command(
            "kmeans", folder, "--each", "-k", 2, *options, "--json", login=login, status=status
        )
        return [(each["name"], each["new"], each["state"]) for each in lines["jobs"]]

    first = run("--out", tmp_path / "out", "--distances", status=2)
    assert first == [
        *((f"{day}.csv", True, "accepted") for day in range(1, 5)),
        ("5.csv", False, "unusable"),
    ]
    assert len((tmp_path / "out/4.csv/labels.csv").read_text().splitlines()) == 51
    folder = folder.rename(tmp_path / "moved")
    for day in 2, 5:
        write_rows(folder / f"{day}.csv", 10 + day)
    assert [name for name, new, _ in run(status=0) if new] == ["2.csv", "5.csv"]
    with Client(login) as own:
        assert len(list(own.jobs())) == 6


def test_a_file_that_finds_no_room_holds_up_no_other(command, deployment, tmp_path):
    _, client = deployment
    client.add_submitter("small", login := tmp_path / "small.toml", max_stored=30_000)
    folder, out = tmp_path / "days", tmp_path / "out"
    for day in 1, 3:
        write_rows(folder / f"{day}.csv", day)
    np.savetxt(folder / "2.csv", np.random.default_rng(0).random((9000, 2)), delimiter=",")
    job = ["kmeans", folder, "--each", "-k", 2, "--out", out, "--json"]
    lines = command(*job, login=login, status=3)["jobs"]
    assert [each["state"] for each in lines] == ["accepted", "refused", "accepted"]
    assert "may store 30,000 bytes" in lines[1]["reason"]
    assert sorted(path.name for path in out.iterdir()) == ["1.csv", "3.csv"]


def test_avoiding_one_more_pool_lets_no_other_back_in(command, deployment, tmp_path):
    _, client = deployment
    client.add_submitter("wary", tmp_path / "wary.toml", avoid_pools=["us"])

    def avoided(*options):
        (own,) = command("client", "set", "wary", *options, "--json")["clients"]
        return own["terms"]["avoid_pools"]

    assert avoided("--avoid-pool", "idle") == ["idle", "us"]
    assert avoided("--any-pool", "--avoid-pool", "eu") == ["eu"]


def test_a_rerun_replaces_only_the_jobs_that_gave_no_result(deployment, tmp_path):
    stack, client = deployment
    files = [write_rows(tmp_path / f"{name}.csv", 20) for name in "ab"]

    def submit():
        options = JobOptions(pools=["idle"], name="trial")
        return submit_each(files, KMeansSpec(k=2), stack.layout.root, options=options)

    cancelled, kept = submit()
    client.cancel(cancelled.job)
    again, third = submit(), submit()
    assert [each.new for each in again + third] == [True, False, False, False]
    assert [each.job for each in third] == [again[0].job, kept.job]
    assert [client.cancel(each.job).name for each in third] == ["trial/a.csv", "trial/b.csv"]


def test_usage_is_priced_private_and_outlasts_pruning(command, deployment, tmp_path):
    _, client = deployment
    client.add_submitter("payer", login := tmp_path / "payer.toml")
    command("pool", "set", "eu", "--price", 3600)
    with Client(login) as own:
        status = own.wait(own.submit(small_job(), JobOptions(pools=["eu"])))
    client.prune(0)
    (line,) = command("usage", "--since", "1h", "--json", login=login)["usage"]
    assert (line["pool"], line["client"], line["wasted_seconds"]) == ("eu", "payer", 0)
    assert 0 < line["accepted_seconds"] < status.ended - status.submitted
    assert line["accepted_cost"] == pytest.approx(line["accepted_seconds"])
    assert "payer" in command("usage", "--by", "client")
    assert command("usage", "--since", "2020-01-01", "--until", "1d", "--json")["usage"] == []
    assert "such as 2027-01-31" in command("usage", "--since", "31/01", status=2)


def test_a_worker_that_is_too_old_is_told_so_and_gets_no_work(command, deployment, tmp_path):
    stack, client = deployment
    (installed := tmp_path / "vericlust-0.1.9.dist-info").mkdir()
    (installed / "METADATA").write_text("Metadata-Version: 2.1\nName: vericlust\nVersion: 0.1.9\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        worker = stack.start_worker("idle", "--slots", "1", name="old")
    eventually(lambda: "worker.too_old" in worker.log.read_text() and client.pools()[2].workers)
    status = client.status(client.submit(small_job(), JobOptions(pools=["idle"])))
    assert (status.attempts, status.waiting.cause) == ([], "no_pool")
    line = command("pool", "list").splitlines()[3]
    assert line.split()[:3] == ["idle", "active", "0/0"]
    assert " ".join(line.split()[-8:]) == "0.1.9 old too old to get work: old"
