import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.integration.support import eventually, small_job
from vericlust import Client, InputError, Job, JobOptions, KMeansSpec, UnfinishedError, run
from vericlust.cli import main


@pytest.fixture
def client(honest_deployment):
    return honest_deployment[1]


@pytest.fixture
def cli(honest_deployment, capsys):
    def call(*arguments, status=0):
        where = ["--deployment", str(honest_deployment[0].layout.root)]
        assert main([*map(str, arguments), *where, "--json"]) == status
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return call


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_job_of_many_chunks_gives_the_embedded_result(client, dtype):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(400_000, 3)) + 9 * rng.integers(2, size=(400_000, 1))).astype(dtype)
    job = Job(KMeansSpec(k=2), np.asfortranarray(rows))
    outcome = client.result(client.submit(job))
    assert outcome.receipt.inputs["rows"].dtype == dtype
    assert outcome.receipt.released == run(job).receipt.released


@pytest.mark.parametrize(
    "spec",
    [
        {"check": "sample"},
        {"check": "traps", "theta": 5},
        {"check": "steps", "max_iter": 4},
        {"n_init": 3},
    ],
)
def test_every_check_works_through_redis(client, spec):
    job = small_job(**spec)
    assert np.array_equal(client.result(client.submit(job)).labels, run(job).labels)


def test_a_detached_job_can_be_followed_to_its_files(cli, tmp_path):
    np.save(tmp_path / "rows.npy", small_job().rows)
    job = cli("kmeans", tmp_path / "rows.npy", "-k", 4, "--detach")[0]["job"]
    assert cli("events", job, "--follow")[-1]["action"] == "job.accepted"
    assert cli("result", job, "--wait", "--out", tmp_path / "out")[0]["clusters"] == 4
    assert (tmp_path / "out/report.html").exists()
    assert cli("status", job.upper())[0]["state"] == "accepted"
    assert cli("cancel", job)[0]["state"] == "accepted"
    assert cli("jobs", "--limit", 1)[0]["jobs"][0]["job"] == job
    assert cli("status", "nonsense", status=2) == []


def test_an_idempotency_key_gives_one_job_even_in_a_race(client):
    options = JobOptions(idempotency_key="nightly")
    with ThreadPoolExecutor(6) as threads:
        jobs = set(threads.map(lambda _: client.submit(small_job(), options), range(6)))
    assert jobs == {client.submit(small_job(), options)}
    with pytest.raises(InputError, match="used before"):
        client.submit(small_job(1), options)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (Job(KMeansSpec(k=2), np.array([[1.0], [np.nan], [2.0]])), "NaN"),
        (Job(KMeansSpec(k=3), np.array([[5.0], [5.0], [9.0]])), "distinct"),
        (Job(KMeansSpec(k=2), np.eye(3), start=np.eye(2)), "start"),
    ],
)
def test_bad_input_makes_no_job(honest_deployment, client, job, message):
    folder = honest_deployment[0].layout.root / "state/jobs"
    before = [each.job for each in client.jobs()]
    with pytest.raises(InputError, match=message):
        client.submit(job)
    assert [each.job for each in client.jobs()] == before
    assert {path.name for path in folder.iterdir()} <= set(before)


def test_a_bad_argument_is_refused_and_does_not_hang(client):
    for call in (
        lambda: client.prune(-1),
        lambda: list(client.events(after=-1)),
        lambda: list(client.jobs("done")),
        lambda: client.submit(Job(KMeansSpec(k=2), np.eye(3), weights=1.0)),
    ):
        with pytest.raises(InputError):
            call()


def test_a_submitter_sees_only_its_own_jobs_and_cannot_manage(client, tmp_path):
    others = client.submit(small_job())
    client.add_submitter("robot", tmp_path / "robot.toml")
    with Client(tmp_path / "robot.toml", patience=0) as robot:
        own = robot.submit(small_job())
        assert robot.result(own).accepted
        assert [each.job for each in robot.jobs()] == [own]
        assert {event.job for event in robot.events()} == {own}
        for forbidden in (
            lambda: robot.result(others),
            lambda: robot.cancel(others),
            lambda: robot.prune(0),
            lambda: robot.add_pool("mine", tmp_path / "mine.toml"),
        ):
            with pytest.raises(InputError):
                forbidden()
        assert not (tmp_path / "mine.toml").exists()
        client.remove_submitter("robot")
        with pytest.raises(UnfinishedError):
            robot.status(own)


def test_finished_jobs_leave_only_the_stream_and_pruning_leaves_nothing(
    honest_deployment, client, cli
):
    stack, _ = honest_deployment
    for job in [client.submit(small_job(seed, rows=20_000)) for seed in range(4)]:
        assert client.result(job).accepted
    redis = stack.credential.connect()
    lasting = {b"events", b"owner:alive", b"owner:claim", b"owner:scopes"}
    eventually(lambda: set(redis.scan_iter()) == lasting, seconds=20)
    assert cli("prune", "--older-than", "1h") == [{"pruned": 0}]
    count = len(list(client.jobs()))
    assert cli("prune", "--older-than", "0s") == [{"pruned": count}]
    assert list(client.jobs()) == []
    eventually(lambda: not any((stack.layout.root / "state/jobs").iterdir()))
